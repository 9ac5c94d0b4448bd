package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

const (
	visibilityPath = "/apis/visibility.muster.dev/v1alpha1"
	gangsResource  = "gangs.visibility.muster.dev"
)

// Line returns the names of the queue's pending gangs, and checks that their positions count from 1.
func (c *testCluster) Line(queue string) (names []string) {
	c.t.Helper()
	for _, gang := range c.Gangs() {
		if gang.Status.Queue == queue && gang.Status.Phase == visibilityv1alpha1.Pending {
			if names = append(names, gang.Name); int(gang.Status.Position) != len(names) {
				c.t.Fatalf("%s has position %d in the line %q", gang.Name, gang.Status.Position, names)
			}
		}
	}
	return names
}

func TestVisibilityThroughKubectl(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)), queue("q", limit(gpus(8))))
	c.Runs(c.Deploy("llm", gangOf(2), gpus(4), in("q"), priority(5)), 2)
	c.Waits(c.Job("late", gangOf(2), gpus(4), in("q")), WaitingForQuota)
	c.Waits(c.Job("urgent", gangOf(2), gpus(4), in("q"), priority(5)), WaitingForQuota)
	admin := c.AdminShell()

	for _, paging := range []string{"--chunk-size=500", "--chunk-size=1"} {
		admin.Shows("get gangs -A "+paging, "NAMESPACE NAME QUEUE POSITION PHASE BOUND REASON AGE",
			"job-urgent q 1 Pending 0/2 WaitingForQuota", "job-late q 2 Pending", "deployment-llm q <none> Running 2/2")
	}
	admin.Shows("get gang job-late -o wide", "nvidia.com/gpu=8", "limit")
	admin.Omits(admin.Shows("get gangs --field-selector status.queue=q,status.phase=Pending", "job-urgent", "job-late"), "llm")
	admin.Omits(admin.Shows("get gang deployment-llm -o yaml", "kind: Gang", "phase: Running"), "position")
	admin.Shows("api-resources --api-group visibility.muster.dev", "gangs visibility.muster.dev/v1alpha1 true Gang")
	admin.Shows("explain gangs.status.positionInNamespace", "same namespace")

	late := printedJSON[visibilityv1alpha1.Gang](admin, "get gang job-late -o json").Status
	if late.Queue != "q" || late.Position != 2 || late.PositionInNamespace != 2 || late.MinMember != 2 || late.Members != 2 || late.Bound != 0 {
		t.Errorf("job-late = %+v", late)
	}
	c.Must(hasAmounts("status.requests", late.Requests, []amount{gpus(8)}))

	admin.Fails("get gang job-unknown", "NotFound", "job-unknown")
	admin.Fails("delete gang job-late", "MethodNotAllowed")
	for _, query := range []string{"fieldSelector=status.colour=red", "labelSelector=a=b=c", "limit=many", "limit=-1", "continue=nonsense"} {
		admin.Fails("get --raw "+visibilityPath+"/gangs?"+query, "BadRequest")
	}
}

func TestVisibilityTellsATenantNoOtherNamespacesNames(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)),
		queue("strict", limit(gpus(8)), strictFIFO()), queue("q", limit(gpus(8))))
	other := inNamespace(c.NewNamespace("secret"))

	// Another namespace has the quota, the head of the line, and the victim.
	c.Runs(c.Job("secret-runner", other, gpus(6), in("strict")), 1)
	c.Waits(c.Job("secret-head", other, gpus(8), in("strict")), WaitingForQuota)
	c.Runs(c.Pod("secret-victim", other, gpus(8), in("q"), neverExits()), 1)
	c.NextSecond()
	behind := c.Job("behind", gpus(1), in("strict"))
	c.Waits(behind, BehindQueueHead)
	c.Waits(c.Job("preemptor", gpus(8), in("q"), priority(10)), WaitingForVictims)
	if status := c.Gang(behind); status.Position != 2 || status.PositionInNamespace != 1 {
		t.Errorf("behind = %+v, want it second, and first in its namespace", status)
	}

	tenant := c.TenantShell(gangsResource, "pods", "events", "jobs.batch")
	for _, seen := range []transcript{
		tenant.Shows("get gangs -o yaml", "job-preemptor", "job-behind"),
		tenant.Shows("get pods,events -o yaml", "BehindQueueHead"),
		tenant.Shows("muster gangs -o wide", "job-preemptor", "job-behind"),
		tenant.Shows("muster why job/behind", "position 2", "1 gang in other namespaces", "BehindQueueHead"),
		tenant.Shows("muster why job/preemptor", "WaitingForVictims", "the exit of 1 pod in other namespaces"),
		tenant.Fails("get gangs -A", "Forbidden"),
		tenant.Fails("muster gangs -A", "forbidden"),
		tenant.Fails("get gangs -n default", "Forbidden"),
	} {
		tenant.Omits(seen, "secret")
	}
	c.AdminShell().Shows("muster why job/behind", "position 2 of 2", "/job-secret-head")
}

// On its own port the scheduler has no API server in front of it to do the checking.
func TestVisibilityOnItsOwnPortChecksTheCaller(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1))
	c.Runs(c.Pod("mine"), 1)
	direct := " --insecure-skip-tls-verify --server " + c.Scheduler.VisibilityURL()

	tenant := c.TenantShell(gangsResource)
	tenant.Shows("get gangs"+direct, "pod-mine")
	tenant.Fails("get gangs -A"+direct, "Forbidden")
	tenant.Fails("get gangs -n default"+direct, "Forbidden")
	c.AdminShell().Fails("get --raw "+visibilityPath+"/gangs --token expired"+direct, "logged in")
}

func TestVisibilityFromAFollower(t *testing.T) {
	options := harness.SchedulerOptions{LeaderElect: true}
	c := cluster(t, schedulerOptions(options), nodes(1, gpus(8)))
	c.Waits(c.Job("large", gangOf(2), gpus(8)), WaitingForNodes)

	options.APIService = true
	follower, err := c.Cluster.StartScheduler(c.ctx, options)
	c.Must(err)
	c.AdminShell().Shows("get gangs", "job-large default 1 Pending")
	metrics, err := c.Fetch(follower.URL() + "/metrics")
	c.Must(errors.Join(err, mentions(string(metrics), "\nmuster_leader 0\n")))
}

func TestVisibilityPositionsAreStableAndAreTheOrderOfStarting(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q", limit(gpus(16))))
	running := c.Job("first", gangOf(2), gpus(8), in("q"))
	c.Runs(running, 2)

	c.NextSecond()
	jobs := map[string]*workload{}
	for _, name := range []string{"d", "b", "e", "a", "c"} {
		job := c.Job(name, gangOf(2), gpus(8), in("q"))
		jobs[job.Gang] = job
	}
	for _, job := range jobs {
		c.Waits(job, WaitingForQuota)
	}
	line := c.Line("q")
	unchanged := func() error {
		if now := c.Line("q"); !slices.Equal(now, line) {
			return fmt.Errorf("the line is %q, want %q", now, line)
		}
		return nil
	}
	c.Consistently(aWhile, unchanged)
	c.RestartScheduler()
	c.Eventually(unchanged)

	for range jobs {
		c.Finish(c.PodsOf(running, isBound)...)
		running, line = jobs[line[0]], line[1:]
		c.Runs(running, 2)
		c.Eventually(unchanged)
	}
}

// tally is one source's count of a queue's gangs.
type tally struct{ pending, running int }

// Tallies asks the API, the Queue's status and the metrics.
func (c *testCluster) Tallies(queue string) map[string]tally {
	c.t.Helper()
	var api, metrics tally
	for _, gang := range c.Gangs() {
		switch {
		case gang.Status.Queue != queue:
		case gang.Status.Phase == visibilityv1alpha1.Pending:
			api.pending++
		case gang.Status.Phase == visibilityv1alpha1.Running:
			api.running++
		}
	}
	scraped := c.Scrape()
	for series, value := range scraped {
		if strings.HasPrefix(series, `muster_pending_gangs{queue="`+queue+`"`) {
			metrics.pending += int(value)
		}
	}
	metrics.running = int(scraped[`muster_running_gangs{queue="`+queue+`"}`])
	status := c.Queue(queue).Status
	return map[string]tally{"API": api, "metrics": metrics, "status": {int(status.PendingGangs), int(status.RunningGangs)}}
}

func (c *testCluster) allTally(queue string, want tally) func() error {
	return func() (err error) {
		for source, got := range c.Tallies(queue) {
			if got != want {
				err = errors.Join(err, fmt.Errorf("the %s has %+v, want %+v", source, got, want))
			}
		}
		return err
	}
}

func TestVisibilityNeverLosesAGangOnItsWayToStarting(t *testing.T) {
	const size = 60
	c := cluster(t, nodes(8, gpus(8)), queue("q", limit(gpus(size)), strictFIFO()), queue("busy"))
	c.Runs(c.Pod("first", gpus(1), in("q")), 1)
	head := c.Deploy("head", gangOf(size), gpus(1), in("q"))
	c.Waits(head, WaitingForQuota)
	c.NextSecond()
	c.Waits(c.Pod("behind", gpus(1), in("q")), BehindQueueHead)
	blocked := c.allTally("q", tally{pending: 2, running: 1})
	c.Eventually(blocked)

	c.Deploy("traffic", replicas(20), in("busy"))
	c.Consistently(aWhile, blocked)

	c.Update(queue("q", limit(gpus(64)), strictFIFO()))
	for started, deadline := 0, time.Now().Add(patience); started < 3; {
		tallies := c.Tallies("q")
		// Read afterwards, so it is at least what any source can have seen.
		bound := len(c.PodsOf(head, isBound))
		started = 0
		for source, got := range tallies {
			if got.pending+got.running != 3 || got.pending == 0 && bound < size || time.Now().After(deadline) {
				t.Fatalf("with %d of %d pods bound, the %s has %+v of 3 gangs", bound, size, source, got)
			}
			if got.pending == 0 {
				started++
			}
		}
	}
}

func TestVisibilityCountsTheGangBeingPlacedAsPending(t *testing.T) {
	// Nothing provisions this claim, which keeps the gang between its placement and its bind.
	c := cluster(t, nodes(1), queue("q"), manifest(`
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: slow}
provisioner: slow.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: slow, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
`))
	placed := c.Deploy("placed", gangOf(2), in("q"), withPod(func(p *corev1.PodSpec) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
		p.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	}))
	c.Gang(placed, atPosition(1), func(s visibilityv1alpha1.GangStatus) bool { return s.Reason == Starting })

	pending := c.allTally("q", tally{pending: 1})
	c.Eventually(pending)
	c.Consistently(aWhile, pending)
}
