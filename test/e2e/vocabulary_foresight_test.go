package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// postTrial needs the APIService. The client waits and asks again if it is past the rate.
func (c *testCluster) postTrial(spec visibilityv1alpha1.TrialSpec) (visibilityv1alpha1.TrialStatus, error) {
	version := visibilityv1alpha1.SchemeGroupVersion.String()
	trial := visibilityv1alpha1.Trial{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "Trial"}, ObjectMeta: metav1.ObjectMeta{Name: "test"}, Spec: spec}
	body, err := json.Marshal(trial)
	c.Must(err)
	body, err = c.Client.Discovery().RESTClient().Post().AbsPath("apis", version, "namespaces", c.Namespace, "trials").
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).DoRaw(c.ctx)
	if err != nil {
		return trial.Status, fmt.Errorf("%w: %s", err, body)
	}
	err = json.Unmarshal(body, &trial)
	return trial.Status, err
}

// Foresees tries the manifests. It waits until the scheduler has seen the namespace and the CRDs.
func (c *testCluster) Foresees(manifests string) (status visibilityv1alpha1.TrialStatus) {
	c.t.Helper()
	var spec visibilityv1alpha1.TrialSpec
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		data, err := yaml.YAMLToJSON([]byte(document))
		c.Must(err)
		spec.Objects = append(spec.Objects, runtime.RawExtension{Raw: data})
	}
	c.Eventually(func() (err error) {
		status, err = c.postTrial(spec)
		for _, phrase := range []string{"does not serve", "does not exist, and", "used up its time"} {
			if strings.Contains(strings.Join(status.Warnings, "\n"), phrase) {
				return fmt.Errorf("the trial warns: %q", status.Warnings)
			}
		}
		return err
	})
	return status
}

// AsForeseen compares the gang that was submitted with the one that was tried.
func (c *testCluster) AsForeseen(w *workload, tried visibilityv1alpha1.TrialGang) error {
	gang, err := c.FindGang(w)
	if err != nil {
		return err
	}
	// A moment after the decision, that reason is changed to keep autoscalers from buying nodes. A trial has the decision's own.
	if strings.Contains(gang.Status.Message, "new nodes would not start it") {
		gang.Status.Reason = WaitingForNodes
	}
	facts := func(s visibilityv1alpha1.GangStatus) string {
		return fmt.Sprintf("%s in queue %s with the priority %d, %d bound of a minimum of %d, reason %q, position %d",
			s.Phase, s.Queue, s.Priority, s.Bound, s.MinMember, s.Reason, s.Position)
	}
	if got, want := facts(gang.Status), facts(tried.Status); got != want {
		return fmt.Errorf("%s is %s (%s),\nbut the trial said %s: %s (%s)", w, got, gang.Status.Message, tried.Outcome, want, tried.Status.Message)
	}
	return nil
}

// InPoolsAsForeseen does not compare nodes, since kube-scheduler picks among equal ones by chance.
func (c *testCluster) InPoolsAsForeseen(w *workload, tried visibilityv1alpha1.TrialGang) error {
	got, want := map[string]int32{}, map[string]int32{}
	for _, pod := range c.PodsOf(w, isBound) {
		got[pod.Annotations[v1alpha1.AdmittedPoolAnnotation]]++
	}
	for _, landing := range tried.Nodes {
		want[landing.Pool] += landing.Pods
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("%s runs in the pools %v, but the trial said %v", w, got, want)
	}
	return nil
}

// everyPod is all of the test's namespace.
func (c *testCluster) everyPod(tests ...func(*corev1.Pod) bool) []*corev1.Pod {
	return c.PodsOf(&workload{Namespace: c.Namespace}, tests...)
}
