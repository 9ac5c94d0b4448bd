package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	jobsetv1alpha2 "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

// TriesAndSubmits compares what becomes of an example with its trial, and deletes it again.
func (c *testCluster) TriesAndSubmits(file string) (outcomes []visibilityv1alpha1.Outcome) {
	c.t.Helper()
	path := filepath.Join(examplesDir, file)
	trial := c.Foresees(readPage(c.t, path))
	c.Add(exampleManifest(file))
	for _, tried := range trial.Gangs {
		c.t.Logf("%s: %s %s %s %q", file, tried.Name, tried.Outcome, tried.Status.Reason, trial.Warnings)
		w := &workload{Namespace: c.Namespace, Gang: tried.Name}
		if file == "cronjob.yaml" {
			w = c.TriggerCronJob("nightly", time.Now().Add(-time.Minute))
		}
		c.Eventually(func() error { return c.AsForeseen(w, tried) })
		outcomes = append(outcomes, tried.Outcome)
	}
	c.AdminShell().Shows("delete --wait=false -f " + path)
	c.Eventually(func() error {
		if pods, gangs := c.everyPod(), c.Gangs(); len(pods)+len(gangs) > 0 {
			return fmt.Errorf("%d pods and %d gangs of %s are left", len(pods), len(gangs), file)
		}
		return nil
	})
	return outcomes
}

func TestTheExamplesDoWhatTheirTrialsSay(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob(examplesDir + "/*.yaml")
	if err != nil {
		t.Fatal(err)
	}
	compare := func(t *testing.T, usual visibilityv1alpha1.Outcome, room ...setting) {
		t.Helper()
		c := cluster(t, append(room, withAPIService(), realOperators(), operatorCRD())...)
		var outcomes []visibilityv1alpha1.Outcome
		for _, path := range paths {
			// The demo's have Queues, which a trial leaves out.
			if file := filepath.Base(path); !strings.HasPrefix(file, "demo") && file != "native-podgroup.yaml" {
				outcomes = append(outcomes, c.TriesAndSubmits(file)...)
			}
		}
		if others := slices.DeleteFunc(slices.Clone(outcomes), func(o visibilityv1alpha1.Outcome) bool { return o == usual }); 2*len(others) >= len(outcomes) {
			t.Errorf("the outcomes are %v, but most should be %s", outcomes, usual)
		}
	}
	t.Run("with room", func(t *testing.T) {
		compare(t, visibilityv1alpha1.Starts, block("a", 2, 2), devicesOn("node-1", 1), devicesOn("node-2", 1))
	})
	t.Run("without", func(t *testing.T) { compare(t, visibilityv1alpha1.Never, block("a", 1), devicesOn("node-1", 1)) })
	t.Run("native", func(t *testing.T) {
		c := cluster(t, withAPIService(), ownControlPlane(harness.Options{NativePodGroups: true}), nodes(2, gpus(8)))
		if outcomes := c.TriesAndSubmits("native-podgroup.yaml"); outcomes[0] != visibilityv1alpha1.Starts {
			t.Errorf("the outcome is %s", outcomes[0])
		}
	})
}

func TestATrialGivesEachPodItsDevicesAndSharesAClaim(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1), devicesOn("node-1", 3), oneDeviceTemplate())
	job := func(name string, pods int, claim string) string {
		return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {muster.dev/min-member: all}}, spec: {parallelism: %d,
  template: {spec: {schedulerName: muster, restartPolicy: Never, resourceClaims: [{name: gpu, %s}], containers: [{name: c, image: none}]}}}}`, name, pods, claim)
	}
	manifests := strings.Join([]string{
		"apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\nmetadata: {name: one}\nspec: {devices: {requests: [{name: r, exactly: {deviceClassName: " + deviceClass + "}}]}}",
		job("a", 4, "resourceClaimName: one"), job("b", 2, "resourceClaimTemplateName: device"), job("c", 1, "resourceClaimTemplateName: device"),
	}, "\n---\n")
	trial := c.Foresees(manifests)
	var got []string
	for _, tried := range trial.Gangs {
		got = append(got, fmt.Sprint(tried.Name, " ", tried.Outcome, " ", tried.Status.Bound))
	}
	if want := []string{"job-a Starts 4", "job-b Starts 2", "job-c Waits 0"}; !slices.Equal(got, want) {
		t.Fatalf("the trial says %q, want %q: %+v", got, want, trial)
	}
	documents := strings.Split(manifests, "\n---\n")
	c.Add(manifest(documents[0]))
	for i, tried := range trial.Gangs {
		c.Add(manifest("---\n" + documents[i+1]))
		c.Eventually(func() error { return c.AsForeseen(&workload{Namespace: c.Namespace, Gang: tried.Name}, tried) })
	}
}

func TestATrialKnowsWhatAdmissionAndTheOperatorsAdd(t *testing.T) {
	c := cluster(t, withAPIService(), realOperators(), rack("a", 2), rack("b", 2), rack("c", 2),
		manifest("apiVersion: v1\nkind: LimitRange\nmetadata: {name: sizes}\nspec: {limits: [{type: Container, default: {nvidia.com/gpu: 9}}]}"))
	const pods = "{spec: {schedulerName: muster, containers: [{name: c, image: none, resources: {limits: {nvidia.com/gpu: 4}}}]}}"
	jobSet := func(name string, size int) string {
		return fmt.Sprintf(`apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: %s, annotations: {%s: %s}}
spec: {replicatedJobs: [{name: a, replicas: 2, template: {spec: {parallelism: %d, completions: %[4]d, template: %s}}}]}`,
			name, jobsetv1alpha2.ExclusiveKey, rackLabel, size, pods)
	}
	groups := fmt.Sprintf(`apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: model, annotations: {%s: %s}}
spec: {leaderWorkerTemplate: {size: 3, workerTemplate: %s}}`, lwsv1.ExclusiveKeyAnnotationKey, rackLabel, pods)

	for _, step := range []struct {
		manifest string
		outcome  visibilityv1alpha1.Outcome
	}{
		// No node has the LimitRange's GPUs.
		{"apiVersion: v1\nkind: Pod\nmetadata: {name: plain}\nspec: {schedulerName: muster, containers: [{name: c, image: none}]}", visibilityv1alpha1.Never},
		// A rack takes four pods.
		{jobSet("wide", 5), visibilityv1alpha1.Never},
		{jobSet("first", 2), visibilityv1alpha1.Starts},
		// There is room for its pods, but only one rack is nobody's.
		{jobSet("second", 2), visibilityv1alpha1.Waits},
		{groups, visibilityv1alpha1.Starts},
	} {
		tried := c.Foresees(step.manifest).Gangs[0]
		if tried.Outcome != step.outcome {
			t.Fatalf("the trial says %+v, want %s", tried, step.outcome)
		}
		c.NextSecond()
		c.Add(manifest(step.manifest))
		c.Eventually(func() error { return c.AsForeseen(&workload{Namespace: c.Namespace, Gang: tried.Name}, tried) })
	}
}
