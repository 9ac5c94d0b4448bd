package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

func TestTryTellsOfAStartAWaitAndNever(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8), model("h100")), queue("small", limit(gpus(8))), queue("strict", strictFIFO()))
	admin := c.AdminShell()
	admin.Exits(wouldStart, c.TryJob("train", gangOf(2), gpus(8)), "job-train would start now, on 2 nodes.",
		"2 of 2 would get a node", "1 pod on node-1, in pool h100", "1 pod on node-2")
	admin.Exits(wouldStart, c.TryJob("sweep", replicas(3), minMember(1), gpus(8)), "would start now", "1 more pod would wait")
	admin.Omits(admin.Exits(wouldNever, c.TryJob("huge", gpus(16)), "would never start", "too little free nvidia.com/gpu", "more than 8 nvidia.com/gpu"), "Wait:")
	admin.Exits(wouldNever, c.TryJob("greedy", gangOf(2), gpus(8), in("small")), "ExceedsQueueLimit", "limit of 8", "at least 8 nvidia.com/gpu more")
	admin.Exits(wouldNever, c.TryJob("lost", in("nowhere")), "QueueNotFound")

	c.Runs(c.Job("running", gpus(8), expectedToRun(time.Hour)), 1)
	c.Waits(c.Job("head", gangOf(2), gpus(8), in("strict"), expectedToRun(time.Hour)), WaitingForNodes)
	c.NextSecond()
	admin.Exits(wouldWait, c.TryJob("behind", gpus(1), in("strict")), "would wait, at position 2 in queue strict", "BehindQueueHead")
	admin.Exits(wouldNever, c.TryJob("huge", gpus(16), in("strict")), "would never start")
	pair := c.TryJob("pair", gangOf(2), gpus(8))
	admin.Exits(wouldWait, pair, "would wait, at position 1 in queue default, and should start in ", "1 of 2 pods fit", "With a minimum of 1 pod")

	var forecast struct {
		Outcome visibilityv1alpha1.Outcome
		Gangs   []visibilityv1alpha1.TrialGang
	}
	c.Must(json.Unmarshal([]byte(admin.Exits(wouldWait, pair+" -o json").stdout), &forecast))
	if forecast.Outcome != visibilityv1alpha1.Waits || len(forecast.Gangs) != 1 || forecast.Gangs[0].Status.EstimatedStart == nil {
		t.Errorf("forecast = %+v, want one gang that waits, with an estimate", forecast)
	}
}

func TestTryNamesOnlyItsOwnVictimsAndChangesNothing(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)), queue("q"))
	c.Runs(c.Job("mine", gpus(8), in("q")), 1)
	c.Runs(c.Job("secret-paper", gpus(8), in("q"), inNamespace(c.NewNamespace("secret"))), 1)
	waiter := c.Job("waiter", gpus(8), in("q"))
	c.Waits(waiter, WaitingForNodes)
	tenant, urgent := c.SubmitterShell(trialsResource, "jobs.batch"), c.TryJob("urgent", gangOf(2), gpus(8), in("q"), priority(10))

	got := tenant.Exits(wouldPreempt, urgent, "would start after evicting 2 pods of 2 gangs")
	c.Must(mentions(got.stdout, c.Namespace+"/job-mine, in queue q: it has a lower priority", "of a gang in another namespace, in queue q"))
	tenant.Omits(got, "secret")
	tenant.Omits(tenant.Exits(wouldPreempt, urgent+" -o yaml", "outcome: Preempts"), "secret")

	c.NothingHappens()
	c.Reserves("q", gpus(0))
	c.Gang(waiter, atPosition(1))
	admin := c.AdminShell()
	admin.Omits(admin.Shows("get jobs,gangs,ganghistories,events -o yaml -n "+c.Namespace, "job-waiter"), "urgent", "Preempted")
}

func TestTryTakesTheRightToCreateTheWorkload(t *testing.T) {
	options := harness.SchedulerOptions{LeaderElect: true}
	c := cluster(t, schedulerOptions(options), nodes(1, gpus(8)))
	c.Runs(c.Pod("running", gpus(1)), 1)
	// All of this goes through a replica that does not lead.
	options.APIService = true
	follower, err := c.Cluster.StartScheduler(c.ctx, options)
	c.Must(err)
	train := c.TryJob("train", gpus(4))
	raw := "create --raw " + visibilityPath + "/namespaces/" + c.Namespace + "/trials -f " + c.File(trialOf(c.JobText("train", gpus(4))))

	submitter := c.SubmitterShell(trialsResource, "jobs.batch", nodeUsagesResource, queueViewsResource)
	submitter.Exits(wouldStart, train, "would start now")
	submitter.Shows(raw, `"outcome":"Starts"`)
	submitter.Shows("muster nodes", "nvidia.com/gpu 8 1 0 7 0")
	submitter.Shows("muster queues", "default nvidia.com/gpu")
	submitter.Exits(noAnswer, "muster try --drain node-1", "you may not try a drain")
	c.AdminShell().Exits(wouldNever, "muster try --drain node-1", "pod-running")
	c.Add(manifest(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drain-trials}
rules: [{apiGroups: [visibility.muster.dev], resources: [draintrials], verbs: [create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: drain-trials}
roleRef: {kind: ClusterRole, name: drain-trials}
subjects: [{kind: User, name: drainer}]
`))
	c.AdminShell().Exits(noAnswer, "muster try --drain node-1 --as drainer", "may not list gangs", "in all namespaces")

	reader := c.SubmitterShell(trialsResource)
	reader.Exits(noAnswer, train, `Job "train"`, "would refuse it", "cannot create resource")
	reader.Fails(raw, "Forbidden", "may not create jobs.batch")
	c.SubmitterShell("jobs.batch").Exits(noAnswer, train, "you may not try workloads", "trials")
	metrics, err := c.Fetch(follower.URL() + "/metrics")
	c.Must(errors.Join(err, mentions(string(metrics), "\nmuster_leader 0\n")))
}

func trialOf(object string) string {
	return fmt.Sprintf(`{"apiVersion": %q, "kind": "Trial", "spec": {"objects": [%s]}}`, visibilityv1alpha1.SchemeGroupVersion, object)
}

func TestTryReadsManifestsAsApplyWould(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)))
	admin := c.AdminShell()
	c.Runs(c.Job("train", gpus(8)), 1)
	admin.Exits(wouldStart, c.TryJob("train", gpus(8)), "would start now", `Job "train" exists already`)

	bundle := c.File("\ufeff" + strings.ReplaceAll(`
# A comment, and an empty document.
---
apiVersion: v1
kind: Secret
metadata: {name: token}
stringData: {token: hunter2}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: new-class}
value: 100
---
apiVersion: v1
kind: Namespace
metadata: {name: not-yet}
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  annotations: {muster.dev/qeueu: research}
spec: {schedulerName: muster, priorityClassName: new-class, containers: [{name: main, image: none}]}
`, "\n", "\r\n"))
	admin.Exits(wouldStart, c.TryJob("second", inNamespace("not-yet"))+" -f "+bundle, "job-second in namespace not-yet", "pod-notebook", "priority 100",
		`Namespace "not-yet" does not exist yet`, `PriorityClass "new-class" does not exist yet`, `not sent to the scheduler`, `Secret "token"`, "did you mean muster.dev/queue?")
	if _, err := c.Client.SchedulingV1().PriorityClasses().Get(c.ctx, "new-class", metav1.GetOptions{}); err == nil {
		t.Error("the PriorityClass was created")
	}

	piped := admin.command("muster try -f -")
	piped.Stdin = strings.NewReader(c.JobText("piped"))
	output, err := piped.CombinedOutput()
	c.Must(errors.Join(err, mentions(string(output), "job-piped would start now")))

	admin.Exits(wouldNever, c.TryJob("bad", minMember("two\x1b[2J")), "InvalidSpec", v1alpha1.MinMemberAnnotation, `two\x1b[2J`)
	admin.Exits(noAnswer, c.TryJob("Train"), "document 1", `Job "Train"`, "metadata.name")
	admin.Exits(noAnswer, "muster try -f "+c.File(strings.Replace(c.JobText("typo"), "parallelism", "paralelism", 1)), "unknown field", "paralelism")
	admin.Exits(noAnswer, c.TryJob("elsewhere")+" -n default", "metadata.namespace", `--namespace is "default"`)
	admin.Exits(noAnswer, "muster try -f "+c.File("{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}"), "no kind Widget")
	admin.Exits(noAnswer, "muster try -f "+c.File("{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}"), "no workload", `ConfigMap "m"`)
}

func TestTryTakesWhatKubectlGetHasSaved(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(4, gpus(8)))
	admin := c.AdminShell()
	train := c.Job("train", gangOf(2), gpus(4))
	c.Runs(train, 2)
	c.Runs(c.Deploy("serve", gpus(8)), 1)
	list, err := admin.command("get deployments,jobs -o yaml --show-managed-fields").Output()
	c.Must(errors.Join(err, mentions(string(list), "controller-uid")))
	saved := "muster try -f " + c.File(string(list))
	admin.Exits(wouldStart, saved, "deployment-serve-", "job-train-", "2 of 2 would get a node", "was saved from a cluster", "exists already")
	c.Delete(train)
	admin.Exits(wouldStart, saved, "job-train would start now")
}

func TestTryKnowsTheTolerationsThatAdmissionAdds(t *testing.T) {
	c := cluster(t, withAPIService(), ownControlPlane(harness.Options{APIServerArgs: []string{"--enable-admission-plugins=ExtendedResourceToleration"}}),
		nodes(2, gpus(8), tainted(string(harness.GPU))))
	train, admin := c.TryJob("train", gangOf(2), gpus(8)), c.AdminShell()
	admin.Omits(admin.Exits(wouldStart, train, "would start now, on 2 nodes"), "toleration")
	admin.Omits(admin.Exits(wouldNever, c.TryJob("huge", gpus(16))), "ExtendedResourceToleration")
	// Who may not create pods cannot find out.
	c.SubmitterShell(trialsResource, "jobs.batch").Exits(wouldNever, train, "without a toleration of the taint nvidia.com/gpu", "ExtendedResourceToleration")
	c.Runs(c.Job("train", gangOf(2), gpus(8)), 2)
}

// What a dry run returns has all that the API server and the operators' webhooks add.
func TestTryTakesEachExampleThroughItsDryRun(t *testing.T) {
	c := cluster(t, withAPIService(), realOperators(), operatorCRD(), block("a", 4, 4), devicesOn("node-1", 2))
	admin := c.AdminShell()
	for _, file := range append(slices.Sorted(maps.Keys(exampleTests)), "cronjob.yaml", "daemonset.yaml") {
		admin.Exits(wouldStart, "muster try -f "+filepath.Join(examplesDir, file), "would start now")
	}
}

func TestTryRefusesTooMuchAndTooOften(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)))
	admin := c.AdminShell()
	admin.Exits(noAnswer, c.TryJob("many", replicas(5001)), "cannot try that", "5000")
	var gangs, padded strings.Builder
	for i := range 65 {
		gangs.WriteString(c.JobText(fmt.Sprint("job-", i)))
	}
	admin.Exits(noAnswer, "muster try -f "+c.File(gangs.String()), "65 gangs", "at most 64")
	for i := range 6 {
		padded.WriteString(c.JobText(fmt.Sprint("job-", i), annotation("padding", strings.Repeat("x", 200_000))))
	}
	admin.Exits(noAnswer, "muster try -f "+c.File(padded.String()), "too much for one trial")

	heavy := c.TryJob("heavy", gangOf(5000), cpus("10m"))
	c.Within(10*patience, func() error {
		return mentions(admin.Run(heavy).String(), "takes no more trials for now", "ask again in", "your part")
	})
	c.SubmitterShell(trialsResource, "jobs.batch").Exits(wouldStart, c.TryJob("other", gpus(8)), "would start now")
	c.Runs(c.Job("real", gangOf(2), gpus(8)), 2)
}

func TestTryADrain(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)))
	admin := c.AdminShell()
	admin.Exits(wouldStart, "muster try --drain node-1", "would take no pod from any gang")
	llm := c.Deploy("llm", gangOf(2), gpus(8), priority(10))
	c.Runs(llm, 2)
	admin.Exits(wouldNever, "muster try --drain node-1", "would take 1 pod from 1 gang, and 0 of 1 would find room",
		"deployment-llm", "below its minimum of 2", "would be drained")

	c.Add(nodes(1, gpus(8)))
	admin.Exits(wouldStart, "muster try --drain node/node-1 node-1", "Draining node-1 would", "1 of 1 would find room at once", "1 pod on node-3")
	low := c.Job("low", gpus(8))
	c.Runs(low, 1)
	admin.Exits(wouldPreempt, "muster try --drain node-1", "after evicting 1 pod", c.Namespace+"/job-low")
	admin.Exits(wouldWait, "muster try --drain node-3 -o json", `"name": "job-low"`, `"outcome": "Waits"`)
	admin.Exits(noAnswer, "muster try --drain node-1 node-9", `node "node-9" does not exist`)
	admin.Shows("__complete muster try --drain node-", "node-1", "node-3")
	c.NothingHappens()

	c.Delete(low)
	admin.Exits(wouldStart, "muster try --drain node-1", "1 pod on node-3")
	admin.Shows("drain node-1 --timeout 1m")
	if got := strings.Join(nodesOf(c.Runs(llm, 2)), " "); got != "node-2 node-3" {
		t.Errorf("after the drain it runs on %s", got)
	}
}
