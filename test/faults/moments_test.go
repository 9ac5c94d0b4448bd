package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// start is a gang for which there is just enough room and quota.
type start struct {
	*scene
	w, rival *workload
}

func (s *scene) start(spec v1alpha1.QueueSpec, kinds ...kind) *start {
	s.addNodes(s.size)
	s.addQueues(spec, v1alpha1.QueueSpec{}, s.size, 0)
	return &start{scene: s, w: s.gang("gang", s.size, s.home, middle, kinds...)}
}

// pauseBetweenBinds returns when some of the gang is bound, the next bind is held, and a rival wants the rest.
func (s *start) pauseBetweenBinds() *gate {
	bound := 1 + s.rand.IntN(s.size-1)
	g := s.proxy.holdAfter(bound, s.w, bind)
	s.t.Cleanup(g.open)
	s.submit(s.w)
	s.has(s.w, bound, "running", isRunning)
	s.awaitHeld(g)
	s.rival = s.submitRival()
	return g
}

func (s *scene) awaitHeld(g *gate) {
	s.eventually(s.t, "the scheduler makes its next write", func(context.Context) error {
		if len(g.holding()) == 0 {
			return errors.New("none has come")
		}
		return nil
	})
}

func (s *start) completesFirst() {
	s.t.Helper()
	s.runs(s.w)
	s.waits(s.rival, 1, corev1.PodReasonUnschedulable)
}

// preemption is a gang that has to evict all of a victim gang, by one of the rights.
type preemption struct {
	*scene
	preemptor, victim, bystander *workload
	victims, bystanders          []corev1.Pod
}

type right string

const (
	byPriority      right = "its priority"
	byGuarantee     right = "its queue's guarantee"
	byQueuePriority right = "its queue's priority"
	byMaxRuntime    right = "the victim's maxRuntime"
)

// lastingRights also put the preemptor before the victim's replacements, should its plan be spoilt.
var lastingRights = []right{byPriority, byGuarantee, byQueuePriority}

// preemption starts the victim, which exits when told to. The preemptor needs the room of some of its pods.
func (s *scene) preemption(needs int, by right) *preemption {
	s.addNodes(s.size)
	var home, away v1alpha1.QueueSpec
	victimQueue, guaranteed := s.away, 0
	switch by {
	case byPriority:
		victimQueue = s.home
	case byGuarantee:
		guaranteed = s.size + 1
	case byQueuePriority:
		home.Priority = 1
	case byMaxRuntime:
		away.MaxRuntime = &metav1.Duration{Duration: 100 * time.Millisecond}
	}
	s.t.Logf("the preemptor's right is %s", by)
	s.addQueues(home, away, s.size+1, guaranteed)
	p := &preemption{
		scene:     s,
		preemptor: s.gang("preemptor", needs, s.home, high, barePods, job, deployment, statefulSet, orderedReady),
		victim:    s.gang("victim", s.size, victimQueue, low, barePods, job, deployment, statefulSet),
	}
	p.victim.exitAfter = "1h"
	p.victims = s.runs(s.submit(p.victim))
	return p
}

// preemptionWithBystander adds a gang that the preemptor may evict, but has no need to.
func (s *scene) preemptionWithBystander() *preemption {
	by := pick(s.rand, byPriority, byGuarantee, byQueuePriority, byMaxRuntime)
	p := s.preemption(1+s.rand.IntN(s.size), by)
	s.addNodes(1)
	p.bystander = s.gang("bystander", 1, p.victim.queue, middle, barePods)
	// Left to the scheduler, it would rightly preempt the victim if it were heard of before its node.
	node := fmt.Sprintf("%s-node%d", s.area, s.nodes)
	p.bystander.customize = func(_ int, spec *corev1.PodSpec) {
		if spec.NodeSelector[corev1.LabelHostname] = node; s.fleet.class == "" {
			spec.NodeName = node
		}
	}
	if by == byMaxRuntime {
		// In the victim's queue it would be as good a victim, since a new leader knows starts only to the second.
		p.bystander.queue = s.home
	}
	p.bystanders = s.runs(s.submit(p.bystander))
	return p
}

// pauseWhileVictimsTerminate returns when the preemptor waits for them.
func (p *preemption) pauseWhileVictimsTerminate() {
	p.submit(p.preemptor)
	p.has(p.victim, p.size, "terminating", isTerminating)
}

// exit ends victims one by one, so that a replacement would have its chance at the first one's room.
func (p *preemption) exit(victims ...corev1.Pod) {
	for i := range victims {
		must(p.t, p.cluster.RemovePod(p.t.Context(), &victims[i]))
	}
}

// finishes checks that the whole victim goes, that the preemptor gets the room, and that nobody else is evicted.
func (p *preemption) finishes() {
	p.t.Helper()
	p.has(p.victim, p.size, "terminating", isTerminating)
	var slippedIn atomic.Bool
	p.proxy.setRule(func(request write) http.HandlerFunc {
		if request.verb == bind && p.victim.owns(request.pod) {
			slippedIn.Store(true)
		}
		return nil
	})
	p.exit(p.victims...)
	p.runs(p.preemptor)
	p.untouched(p.bystander, p.bystanders)
	if slippedIn.Load() {
		p.t.Errorf("a replacement of %s was bound, with no room for its minimum\n%s", p.victim, p.describe(p.t.Context()))
	}
}
