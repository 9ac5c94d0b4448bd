package promises

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coschedulingv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
)

// verdicts has stories and a part of the one violation that each must lead to, or "" for none.
type verdicts map[string]struct {
	want string
	tell func(s *story)
}

func (v verdicts) check(t *testing.T, promise Promise) {
	for name, c := range v {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			c.tell(s)
			broken, open := s.history.judge(s.now + time.Hour)
			if len(open) > 0 {
				t.Errorf("still open an hour later: %v", open)
			}
			if c.want == "" && len(broken) > 0 {
				t.Errorf("false alarm: %v", broken)
			}
			if c.want != "" && (len(broken) != 1 || broken[0].Promise != promise || !strings.Contains(broken[0].Message, c.want)) {
				t.Errorf("got %v, want one violation of %q with %q", broken, promise, c.want)
			}
		})
	}
}

func TestWholeOrNothing(t *testing.T) {
	verdicts{
		"half a gang": {"only 1 of its gang's minimum of 2", func(s *story) {
			s.create("a b", inGang("g", 2))
			s.bind("a")
		}},
		"the rest comes too late": {"only 1 of", func(s *story) {
			s.create("a b", inGang("g", 2))
			s.bind("a")
			s.wait(2 * patience)
			s.bind("b")
		}},
		"bound before the last member exists": {"had 1 members, with a minimum of 2", func(s *story) {
			s.run("a", inGang("g", 2))
			s.run("b", inGang("g", 2))
		}},
		"quota for the rest comes only later": {"whole minimum would take queue q to 3", func(s *story) {
			s.queue("q", "", gpus(2))
			s.run("other")
			s.create("a b", inGang("g", 2))
			s.bind("a")
			s.remove("other")
			s.bind("b")
		}},
		"a gated member is counted": {"had 1 members", func(s *story) {
			s.create("b", inGang("g", 2), func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{}} })
			s.run("a", inGang("g", 2))
		}},
		"a percentage rounded down": {"only 1 of its gang's minimum of 2", func(s *story) {
			s.job("j", " 50% ", 3, 3, 0)
			s.create("a b c", ownedBy("j"))
			s.bind("a")
		}},
		"half a PodGroup": {"only 1 of", func(s *story) {
			s.write(&podGroup{ObjectMeta: metav1.ObjectMeta{Name: "g"}, Spec: podGroupSpec{MinMember: "2"}})()
			s.create("a b", func(p *corev1.Pod) { p.Labels[coschedulingv1alpha1.PodGroupLabel] = "g" })
			s.bind("a")
		}},
		"half a Deployment, delivered after its pods": {"only 1 of", func(s *story) {
			s.create("a b", ownedBy("rs"))
			s.revision = 100
			s.bind("a")
			s.revision = 0
			s.deployment("d", 2, "rs")
		}},
		"OrderedReady with no room for the second": {"only 1 of", func(s *story) {
			s.orderedReady("set", 2)
			s.run("a", ownedBy("set"))
			s.wait(5 * patience)
			s.create("b", ownedBy("set"))
		}},
		"slow binds, and surplus that waits": {"", func(s *story) {
			s.create("a b c", inGang("g", 2))
			s.bind("a")
			s.wait(patience / 2)
			s.bind("b")
		}},
		"a large member and a small one, which fill the queue": {"", func(s *story) {
			s.queue("q", "", gpus(3))
			s.create("a", inGang("g", 2), func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = gpus(2) })
			s.create("b", inGang("g", 2))
			s.bind("a b")
		}},
		"OrderedReady with a slow first pod": {"", func(s *story) {
			s.orderedReady("set", 3)
			s.run("a", ownedBy("set"))
			s.wait(5 * patience)
			s.run("b", ownedBy("set"))
		}},
		"OrderedReady past the repair timeout": {"", func(s *story) {
			q := queue("q", "", nil)
			q.Spec.RepairTimeout = &metav1.Duration{Duration: patience}
			s.write(q)()
			s.orderedReady("set", 2)
			s.run("a", ownedBy("set"))
			s.wait(2 * patience)
			s.create("b", ownedBy("set"))
		}},
		"a rollout away from a revision that never fitted": {"", func(s *story) {
			s.deployment("d", 3, "old", "new")
			s.create("a b c", ownedBy("old"))
			s.run("d", ownedBy("new"))
		}},
		"the tail of a Job": {"", func(s *story) {
			s.job("j", "2", 2, 3, 0)
			s.run("a b", ownedBy("j"))
			s.change("a b", succeeded)
			s.wait(2 * patience)
			s.run("c", ownedBy("j"))
		}},
		"the tail of a Job whose first pods were never seen": {"", func(s *story) {
			s.job("j", "2", 2, 3, 2)
			s.run("c", ownedBy("j"))
		}},
		"a member deleted at the barrier": {"", func(s *story) {
			s.create("a b c", inGang("g", 3))
			s.remove("b")
			s.bind("a")
		}},
		"a node cordoned between two binds": {"", func(s *story) {
			s.create("a b", inGang("g", 2))
			s.bind("a")
			s.cordon()
		}},
		"a lowered minimum, delivered late": {"", func(s *story) {
			s.job("j", "2", 2, 2, 0)
			s.create("a b", ownedBy("j"))
			s.revision = 100
			s.bind("a")
			s.wait(lag / 2)
			s.revision = 50
			s.job("j", "1", 2, 2, 0)
		}},
		"a member created on its node": {"", func(s *story) {
			s.create("a", inGang("g", 2), boundIn("q"))
			s.create("b", inGang("g", 2))
		}},
	}.check(t, WholeOrNothing)
}

func TestLimitIsALimit(t *testing.T) {
	verdicts{
		"one too many": {"queue q to 2 of nvidia.com/gpu, with a limit of 1", func(s *story) {
			s.queue("q", "", gpus(1))
			s.run("a b")
		}},
		"a parent's limit": {"queue org to 2", func(s *story) {
			s.queue("org", "", gpus(1))
			s.queue("q", "org", nil)
			s.queue("sibling", "org", nil)
			s.run("a")
			s.create("b")
			s.change("b", boundIn("sibling"))
		}},
		"a terminating pod is still charged": {"to 2", func(s *story) {
			s.queue("q", "", gpus(1))
			s.run("a")
			s.change("a", terminating)
			s.run("b")
			s.remove("a")
		}},
		"the limit is raised just afterwards": {"to 2", func(s *story) {
			s.queue("q", "", gpus(1))
			s.run("a b")
			s.queue("q", "", gpus(2))
		}},
		"a limit that was lowered long ago": {"to 2", func(s *story) {
			s.queue("q", "", gpus(2))
			s.run("a")
			s.queue("q", "", gpus(1))
			s.wait(2 * lag)
			s.run("b")
		}},
		"a pod created on its node is charged": {"to 2", func(s *story) {
			s.queue("q", "", gpus(1))
			s.create("a", boundIn("q"))
			s.wait(2 * lag)
			s.run("b")
		}},
		"editing the annotation moves no charge": {"to 2", func(s *story) {
			s.queue("q", "", gpus(1))
			s.run("a")
			s.change("a", boundIn("elsewhere"))
			s.run("b")
		}},
		"charges come back pod by pod": {"", func(s *story) {
			s.queue("q", "", gpus(2))
			s.run("a b")
			s.change("a", succeeded)
			s.run("c")
			s.remove("a b")
			s.run("d")
		}},
		"a limit lowered under running pods, and under a bind in flight": {"", func(s *story) {
			s.queue("q", "", gpus(3))
			s.run("a b")
			s.queue("q", "", gpus(1))
			s.run("c")
		}},
		"a raised limit, delivered after the bind": {"", func(s *story) {
			s.queue("q", "", gpus(1))
			deliver := s.write(queue("q", "", gpus(2)))
			s.run("a b")
			s.wait(lag / 2)
			deliver()
		}},
		"a queue moved under a full parent": {"", func(s *story) {
			s.queue("org", "", gpus(1))
			s.queue("q", "", nil)
			s.run("a b")
			s.queue("q", "org", nil)
			s.run("c")
		}},
		"pods created on their node past the limit": {"", func(s *story) {
			s.queue("q", "", gpus(1))
			s.create("a b", boundIn("q"))
			s.run("c")
		}},
		"a pod that does not ask for what is over the limit": {"", func(s *story) {
			s.queue("q", "", gpus(0))
			s.create("a", boundIn("q"))
			s.wait(2 * lag)
			s.run("b", func(p *corev1.Pod) { p.Spec.Containers = nil })
		}},
		"an end and a bind missed by the watch": {"", func(s *story) {
			s.queue("q", "", gpus(1))
			s.run("a")
			s.create("b")
			delete(s.pods, "a")
			boundIn("q")(s.pods["b"])
			s.relist()
		}},
	}.check(t, LimitIsALimit)
}

func TestNoEvictionInVain(t *testing.T) {
	nominated := func(p *corev1.Pod) { p.Status.NominatedNodeName = "node" }
	contest := func(s *story, minimum int) {
		s.run("a b", inGang("low", minimum))
		s.wait(2 * patience)
		s.create("x", priority(1))
	}
	verdicts{
		"the preemptor never starts": {"no gang that could evict it started", func(s *story) {
			contest(s, 2)
			s.evict("a b")
			s.remove("a b")
		}},
		"a gang with no right takes the room": {"no gang that could evict it started", func(s *story) {
			contest(s, 2)
			s.evict("a b")
			s.remove("a b")
			s.run("c")
		}},
		"a replacement slips back in": {"replacement c took the room", func(s *story) {
			contest(s, 1)
			s.evict("a")
			s.remove("a")
			s.run("c", inGang("low", 1))
			s.wait(2 * time.Second)
			s.evict("c")
			s.remove("c")
			s.bind("x")
		}},
		"part of a minimum": {"left 1 of its gang's minimum of 2", func(s *story) {
			contest(s, 2)
			s.evict("a")
			s.remove("a")
			s.bind("x")
		}},
		"another scheduler's pod": {"another scheduler's", func(s *story) {
			s.run("a", foreign)
			s.evict("a")
		}},
		"a whole gang, which is slow to exit": {"", func(s *story) {
			contest(s, 2)
			s.evict("a b")
			s.remove("a")
			s.wait(5 * patience)
			s.remove("b")
			s.bind("x")
		}},
		"a surplus pod": {"", func(s *story) {
			contest(s, 1)
			s.evict("a")
			s.remove("a")
			s.bind("x")
		}},
		"the preemptor's bind overtakes the marks": {"", func(s *story) {
			contest(s, 2)
			s.change("x", nominated)
			s.bind("x")
			s.wait(time.Second / 2)
			s.evict("a b")
			s.remove("a b")
		}},
		"the preemptor has long started": {"no gang that could evict it started", func(s *story) {
			contest(s, 2)
			s.change("x", nominated)
			s.bind("x")
			s.wait(2 * time.Second)
			s.evict("a b")
			s.remove("a b")
		}},
		"a gang that has just started without preempting": {"no gang that could evict it started", func(s *story) {
			contest(s, 2)
			s.bind("x")
			s.wait(time.Second / 2)
			s.evict("a b")
			s.remove("a b")
		}},
		"a victim that is stuck": {"", func(s *story) {
			contest(s, 2)
			s.evict("a b")
		}},
		"the preemptor is deleted": {"", func(s *story) {
			contest(s, 2)
			s.evict("a b")
			s.remove("x a b")
		}},
		"the preemptor's node is cordoned": {"", func(s *story) {
			contest(s, 2)
			s.evict("a b")
			s.cordon()
			s.remove("a b")
		}},
		"the rest of a gang that is short": {"", func(s *story) {
			s.run("a b c", inGang("g", 3))
			s.remove("a")
			s.wait(2 * patience)
			s.evict("b c")
			s.remove("b c")
		}},
		"kube-scheduler evicts one member": {"", func(s *story) {
			contest(s, 2)
			s.change("a", preempted("default-scheduler: preempting to accommodate a higher priority pod"))
			s.remove("a")
		}},
	}.check(t, NoEvictionInVain)
}

func TestEveryWaitExplained(t *testing.T) {
	verdicts{
		"no condition":            {"no PodScheduled condition", func(s *story) { s.create("a", unexplained) }},
		"a reason of no gang's":   {`"SchedulerError"`, func(s *story) { s.create("a", explained("SchedulerError", "1 failure")) }},
		"a shortage of no amount": {`"no room"`, func(s *story) { s.create("a", explained("Unschedulable", "no room")) }},
		"explained too late": {"no PodScheduled condition", func(s *story) {
			s.create("a", unexplained)
			s.wait(2 * patience)
			s.bind("a")
		}},
		"explained in time": {"", func(s *story) {
			s.create("a", unexplained)
			s.wait(patience / 2)
			s.change("a", explained("QueueSuspended", "queue q is suspended"))
		}},
		"not Muster's to explain": {"", func(s *story) {
			s.create("a", unexplained, foreign)
			s.create("b", unexplained, terminating)
			s.create("c", unexplained, func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{}} })
		}},
	}.check(t, EveryWaitExplained)
}

func TestCrashLosesNothing(t *testing.T) {
	verdicts{
		"a bind with no queue": {"no record of the queue", func(s *story) {
			s.create("a")
			s.change("a", boundIn(""))
		}},
		"a pod created on its node": {"", func(s *story) { s.create("a", boundIn("")) }},
	}.check(t, CrashLosesNothing)
}

func TestSuspicionIsOpenUntilItIsDue(t *testing.T) {
	s := newStory()
	s.create("a b", inGang("g", 2))
	s.bind("a")
	if broken, open := s.history.judge(s.now + patience/2); len(broken) != 0 || len(open) != 1 {
		t.Errorf("got %v broken and %v open, want one open", broken, open)
	}
}

func TestClockStandsWhileAnyPauseLasts(t *testing.T) {
	o := &Observer{clock: clock{since: time.Now()}}
	first, second := o.Pause(), o.Pause()
	paused := o.clock.now()
	first()
	first()
	time.Sleep(time.Millisecond)
	if now := o.clock.now(); now != paused {
		t.Errorf("the clock went from %s to %s during a pause", paused, now)
	}
	second()
	time.Sleep(time.Millisecond)
	if now := o.clock.now(); now <= paused {
		t.Errorf("the clock stays at %s after the pause", now)
	}
}

func BenchmarkJudge(b *testing.B) {
	s := newStory()
	s.queue(v1alpha1.DefaultQueue, "", nil)
	s.queue("q", v1alpha1.DefaultQueue, gpus(20_000))
	for i := range 2_500 {
		var names string
		for member := range 8 {
			names += fmt.Sprintf(" g%d-%d", i, member)
		}
		s.run(names, inGang(fmt.Sprint("g", i), 8))
	}
	for b.Loop() {
		if broken, open := s.history.judge(s.now); len(broken)+len(open) > 0 {
			b.Fatal(broken, open)
		}
	}
}
