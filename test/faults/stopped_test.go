package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/test/harness"
)

func TestMusterStopped(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), startCluster(t)
	(&run{cluster: cluster}).addNode(t, "area", "node", fleet{})
	muster, err := cluster.StartScheduler(ctx, harness.SchedulerOptions{APIService: true})
	must(t, err)
	pod := func(name, scheduler string) *workload {
		w := &workload{cluster: cluster, kind: barePods, name: name, area: "area", queue: "default", size: 1, minimum: 1, gpus: 1}
		w.customize = func(_ int, spec *corev1.PodSpec) { spec.SchedulerName = scheduler }
		must(t, w.create(ctx))
		return w
	}
	runs := func(w *workload) func(context.Context) error {
		return func(ctx context.Context) error {
			pods, err := w.pods(ctx, isRunning)
			if err == nil && len(pods) == 0 {
				return fmt.Errorf("%s does not run", w.name)
			}
			return err
		}
	}
	early := pod("early", "muster")
	must(t, await(ctx, runs(early)))

	muster.Kill()
	late := pod("late", "muster")
	must(t, await(ctx, runs(pod("ordinary", corev1.DefaultSchedulerName))))
	must(t, runs(early)(ctx))
	if runs(late)(ctx) == nil {
		t.Error("a pod of Muster's was bound while Muster was stopped")
	}

	gone := deleteStuckNamespace(t, cluster, "until-muster-is-back")
	must(t, muster.Restart(ctx))
	must(t, await(ctx, runs(late)))
	must(t, await(ctx, gone))

	muster.Kill()
	gone = deleteStuckNamespace(t, cluster, "until-the-apiservice-is-deleted")
	must(t, cluster.UnregisterVisibility(ctx))
	must(t, await(ctx, gone))
}

// deleteStuckNamespace returns once a new namespace is stuck terminating behind the dead APIService.
func deleteStuckNamespace(t *testing.T, cluster *harness.Cluster, name string) (gone func(context.Context) error) {
	ctx, namespaces := t.Context(), cluster.Client.CoreV1().Namespaces()
	// Until the API server notices, its cached discovery document hides the failure.
	must(t, await(ctx, func(context.Context) error {
		if _, _, err := cluster.Client.Discovery().ServerGroupsAndResources(); err == nil {
			return errors.New("discovery still works")
		}
		return nil
	}))
	_, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	must(t, err)
	must(t, namespaces.Delete(ctx, name, metav1.DeleteOptions{}))
	must(t, await(ctx, func(ctx context.Context) error {
		ns, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		if err == nil && !slices.ContainsFunc(ns.Status.Conditions, func(c corev1.NamespaceCondition) bool {
			return c.Type == corev1.NamespaceDeletionDiscoveryFailure && c.Status == corev1.ConditionTrue
		}) {
			return fmt.Errorf("namespace %s has the conditions %v", name, ns.Status.Conditions)
		}
		return err
	}))
	return func(ctx context.Context) error {
		if _, err := namespaces.Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(err, fmt.Errorf("namespace %s is not gone", name))
		}
		return nil
	}
}
