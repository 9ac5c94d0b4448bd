package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

func TestKubectlShowsTheTreeTheLineAndTheEstimate(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)),
		queue("org", limit(gpus(32))),
		queue("batch", parent("org")),
		queue("research", parent("org"), guaranteed(gpus(4)), limit(gpus(16))))
	hour := annotation(v1alpha1.ExpectedRuntimeAnnotation, "1h")
	c.Runs(c.Job("train", gangOf(3), gpus(4), in("research"), hour), 3)
	c.Waits(c.Job("next", gangOf(2), gpus(8), in("research"), hour), WaitingForQuota)
	c.NextSecond()
	c.Waits(c.Deploy("llm", gangOf(2), gpus(4), in("research")), WaitingForQuota)
	c.Runs(c.Pod("notebook"), 1)
	admin := c.AdminShell()

	admin.Shows("muster queues",
		"org nvidia.com/gpu ▓▓▓▓▓▓·········· 12 0 - 32 0 0 Open", "├─ batch",
		"└─ research nvidia.com/gpu ████▓▓▓▓▓▓▓▓···· 12 0 4 16 2 1 Open", "default - - - - - 0 1 Open, no Queue object")
	admin.Omits(admin.Shows("muster queues research -o wide", "research", "BestEffortFIFO"), "org", "batch")
	admin.Shows("muster queues -o yaml", "name: research", "pendingGangs: 2", "kind: QueueList")
	admin.Fails("muster queues reserch", `no queue "reserch"`)

	admin.Shows("muster gangs", "QUEUE POSITION GANG PHASE BOUND PRIORITY REASON START AGE",
		"research 1 job-next Pending 0/2 0 WaitingForQuota in 5", "research 2 deployment-llm", "research - job-train Running 3/3")
	admin.Omits(admin.Shows("muster gangs -A --queue research --phase running -o wide", c.Namespace, "job-train", "12 nvidia.com/gpu"), "next", "notebook")
	admin.Shows("muster gangs -n default", "No gangs found in namespace default")
	if gangs := printedJSON[visibilityv1alpha1.GangList](admin, "muster gangs job-next -o json").Items; len(gangs) != 1 || gangs[0].Status.EstimatedStart == nil {
		t.Errorf("gangs = %+v, want job-next with an estimate", gangs)
	}

	admin.Shows("muster why deployment/llm", "deployment/llm is waiting, at position 2 in queue research.",
		"Ahead: 1. "+c.Namespace+"/job-next", "Reason: WaitingForQuota",
		"Short of: 4 nvidia.com/gpu under the limit of queue research", "limit 16, used 12", "Start: estimated in 1",
		"What you can do:", "With a minimum of 1 pod in place of 2, it would start now.", "Wait: it can start as it is")
	admin.Shows("muster why job next", "Start: estimated in 5")
	admin.Shows("muster why train -o json", `"summary": "job/train is running."`)
	admin.Fails("muster why deployment/nothing", `"nothing" not found`)
	admin.Fails("muster why nothing", `no workload, pod or gang named "nothing"`)
	admin.Fails("muster why widget/llm", `no kind "widget"`)
	c.TenantShell(gangsResource).Shows("muster why deployment/llm", "position 2", "/job-next")

	admin.Shows("__complete muster wh", "why")
	admin.Shows("__complete muster why dep", "deployment/")
	admin.Shows("__complete muster why job/n", "job/next")
	admin.Shows("__complete muster why gang/job-t", "gang/job-train")
	admin.Omits(admin.Shows("__complete muster suspend re", "research"), "batch")
	admin.Shows("__complete muster gangs -n kube-s", "kube-system")
}

func TestKubectlWhyNamesConstraintsAndVictims(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)), nodes(2, gpus(8), tainted("maintenance")), nodes(1))
	admin := c.AdminShell()
	wide := c.StatefulSet("wide", gangOf(2), gpus(8))
	c.Waits(wide, WaitingForNodes)
	for _, ref := range []string{"statefulset/wide", "sts/wide", "pod/wide-0", "gang/statefulset-wide"} {
		got := admin.Shows("muster why "+ref, "waiting will not help", "position 1", "WaitingForNodes", "room for 1 pod", "8 nvidia.com/gpu", "Ruled out:", "With a minimum of 1 pod")
		c.Must(mentions(got.stdout, "2 nodes had untolerated taint", "2 nodes: a taint that", "2 nodes: too little free nvidia.com/gpu"))
	}
	c.Delete(wide)

	c.Runs(c.Pod("victim", gpus(8), neverExits()), 1)
	c.Job("urgent", gpus(8), priority(10))
	admin.Shows("muster why job/urgent", "WaitingForVictims", "Awaits: the exit of 1 pod: victim")
	admin.Shows("muster why pod/victim", "is terminating")
}

func TestKubectlWhyExplainsSlips(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)), queue("research"))
	admin := c.AdminShell()

	c.Has(c.Deploy("forgot", gangOf(2), scheduledBy("")), 2)
	admin.Shows("muster why deployment/forgot", "is not scheduled by Muster", "no schedulerName", "schedulerName: muster")

	typo := c.Runs(c.Deploy("typo", annotation("muster.dev/min-members", "2")), 1)
	for _, ref := range []string{"deployment/typo", "pod/" + typo[0].Name} {
		admin.Shows("muster why "+ref, `annotation "muster.dev/min-members" on deployment/typo`, "did you mean muster.dev/min-member?")
	}

	c.Runs(c.Job("labelled", label(v1alpha1.QueueAnnotation, "research")), 1)
	admin.Shows("muster why job/labelled", `label "muster.dev/queue"`, "has to be an annotation", "Queue: default")

	c.Job("lost", in("researh"))
	admin.Shows("muster why job/lost", "QueueNotFound", `Did you mean the queue "research"?`)

	c.Job("paused", withJob(func(j *batchv1.Job) { j.Spec.Suspend = new(true) }))
	admin.Shows("muster why job/paused", "is suspended")

	c.Pods("gated", gangOf(2), withPod(func(p *corev1.PodSpec) { p.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/data"}} }))
	admin.Shows("muster why gang/gang-gated", `gate "example.com/data" holds 2 pods`)

	c.Deploy("refused", withPod(func(p *corev1.PodSpec) { p.PriorityClassName = "absent" }))
	admin.Shows("muster why deployment/refused", "could not create a pod", "no PriorityClass with name absent")

	const controls = "\x1b[2J\u009b\u202e"
	c.Waits(c.Job("noisy", minMember("x"+controls), in("q"+controls)), InvalidSpec)
	for _, line := range []string{"get gangs -o wide", "muster gangs -o wide", "muster gangs -o json", "muster gangs -o yaml", "muster why job/noisy"} {
		admin.Omits(admin.Shows(line, "noisy", "[2J"), "\x1b", "\u009b", "\u202e")
	}
}

func TestKubectlSuspendsResumesAndWatches(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1), queue("org"), queue("team", parent("org")))
	admin := c.AdminShell()
	admin.Shows("muster suspend org queue/team", "queue.muster.dev/org suspended", "queue.muster.dev/team suspended")
	admin.Shows("muster resume team", "team resumed", "org above it is suspended")
	admin.Shows("muster queues", "Suspended", "team", "Suspended by org")
	job := c.Job("work", in("team"))
	c.Waits(job, QueueSuspended)

	output, err := os.Create(filepath.Join(t.TempDir(), "watch"))
	c.Must(err)
	defer output.Close()
	watch := c.AdminShell().command("muster why job/work --watch --interval 100ms")
	watch.Stdout = output
	c.Must(watch.Start())
	defer func() { _ = watch.Process.Kill() }()
	watchShows := func(phrase string) func() error {
		return func() error {
			text, err := os.ReadFile(output.Name())
			c.Must(err)
			return mentions(string(text), phrase)
		}
	}
	c.Eventually(watchShows("kubectl muster resume org"))
	admin.Shows("muster resume org", "org resumed")
	c.Eventually(watchShows("job/work is running."))
	c.Must(watch.Process.Signal(os.Interrupt))
	c.Must(watch.Wait())

	admin.Fails("muster suspend absent", `"absent" not found`)
	c.TenantShell(gangsResource).Fails("muster suspend org", "forbidden")
	admin.Shows("muster suspend default", "default suspended")
	c.Waits(c.Pod("notebook"), QueueSuspended)
}

// The plugin names gangs by itself when it falls back, so this has every way of forming one.
func TestKubectlFallsBackWhenTheAPIIsDownOrOff(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)), queue("q", limit(gpus(8))))
	c.Runs(c.Deploy("llm", gangOf(2), gpus(4), in("q")), 2)
	c.Waits(c.Job("train", gangOf(2), gpus(4), in("q")), WaitingForQuota)
	c.Waits(c.StatefulSet("db", gangOf(2), gpus(8)), WaitingForNodes)
	c.Runs(c.Pods("ring", gangOf(2)), 2)
	c.Runs(c.Pod("notebook"), 1)
	c.Runs(c.Pod("leader", label("leaderworkerset.sigs.k8s.io/name", "serve"), label("leaderworkerset.sigs.k8s.io/group-index", "3"),
		label("leaderworkerset.sigs.k8s.io/group-key", "k"), annotation("leaderworkerset.sigs.k8s.io/size", "1")), 1)
	c.Pod("foreign", scheduledBy("another"))
	admin := c.AdminShell()
	admin.Shows("muster queues", "q nvidia.com/gpu", "8 0 - 8 1 1")
	want := essentials(c.Gangs())

	fallsBack := func(outage string) {
		admin.Shows("muster gangs", "q - job-train Pending 0/? 0 WaitingForQuota", "q - deployment-llm Running 2/?", outage)
		admin.Shows("muster why job/train", "is waiting", "WaitingForQuota", "nvidia.com/gpu", outage)
		admin.Shows("muster queues", "q nvidia.com/gpu", "8 0 - 8 1 1", outage)
		if got := essentials(printedJSON[visibilityv1alpha1.GangList](admin, "muster gangs -A -o json").Items); !slices.Equal(got, want) {
			t.Errorf("the pods tell:\n%s\nthe API told:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
	c.KillScheduler()
	fallsBack("the visibility API is down")
	unseen := c.Pod("unseen")
	admin.Shows("muster why pod/unseen", "check that muster-scheduler is running")
	c.Delete(unseen)

	c.Must(c.UnregisterVisibility(c.ctx))
	c.StartScheduler()
	fallsBack("the visibility API is off")
}

func essentials(gangs []visibilityv1alpha1.Gang) (lines []string) {
	for _, gang := range gangs {
		s := gang.Status
		lines = append(lines, fmt.Sprintln(gang.Namespace, gang.Name, s.Queue, s.Phase, s.Reason, s.Members, s.Bound))
	}
	slices.Sort(lines)
	return lines
}

func TestKubectlWhyFindsThePodsOfAnyOwner(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)), manifest(`
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "@yearly"
  suspend: true
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}}
`))
	cronJob, err := c.Client.BatchV1().CronJobs(c.Namespace).Get(c.ctx, "nightly", metav1.GetOptions{})
	c.Must(err)
	owned := withJob(func(j *batchv1.Job) {
		j.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(cronJob, batchv1.SchemeGroupVersion.WithKind("CronJob"))}
	})
	c.Runs(c.Job("monday", gpus(8), owned), 1)
	c.Waits(c.Job("tuesday", gpus(8), owned), WaitingForNodes)
	c.Runs(c.Job("unrelated"), 1)

	admin := c.AdminShell()
	admin.Omits(admin.Shows("muster why cj/nightly", "has 2 gangs, 1 of them pending", "job-tuesday, Pending", "job-monday, Running"), "unrelated")
}
