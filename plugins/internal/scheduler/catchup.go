package scheduler

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/pager"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/cluster"
)

// A new leader waits up to ownerPatience for the owners of pods that were bound within longestLag.
const ownerPatience, longestLag = 10 * time.Second, 2 * time.Minute

// catchUp waits until the watch has delivered the last leader's binds and evictions, which may be moments old.
// It checks every pod, since a watch that has had to list again delivers them in any order.
func (d *Driver) catchUp(ctx context.Context) error {
	var awaited map[types.UID]*corev1.Pod
	return apiclient.Insist(ctx, func(ctx context.Context) error {
		unknown, err := d.unknownPods(ctx)
		if err != nil {
			return err
		}
		if awaited == nil {
			awaited = unknown
		}
		// A later list only rules out the pods that have gone meanwhile. What has changed since the first is not the last leader's.
		maps.DeleteFunc(awaited, func(uid types.UID, _ *corev1.Pod) bool { return unknown[uid] == nil })
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if !until(ctx, func() bool {
			maps.DeleteFunc(awaited, func(_ types.UID, pod *corev1.Pod) bool { return d.knows(pod) })
			return len(awaited) == 0
		}) {
			return ctx.Err()
		}
		return nil
	})
}

// unknownPods returns Muster's pods of which the API server has a newer version than the core.
func (d *Driver) unknownPods(ctx context.Context) (map[types.UID]*corev1.Pod, error) {
	list := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return d.writer.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
	})
	unknown := map[types.UID]*corev1.Pod{}
	for name := range d.args {
		selector := fields.AndSelectors(fields.OneTermEqualSelector("spec.schedulerName", name),
			fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)), fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)))
		err := list.EachListItemWithAlloc(ctx, metav1.ListOptions{FieldSelector: selector.String()}, func(object runtime.Object) error {
			pod := object.(*corev1.Pod)
			// The core does not keep an unbound pod that is terminating.
			if kept := pod.Spec.NodeName != "" || pod.DeletionTimestamp == nil; kept && !d.knows(pod) {
				unknown[pod.UID] = pod
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return unknown, nil
}

// awaitOwners is for a watch of owners or Queues that is behind that of pods, as it may be for a while after the API server
// has restarted. Without those, a gang that is partly bound would lose the rest of its room.
func (d *Driver) awaitOwners(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, ownerPatience)
	defer cancel()
	justBound := func(p *cluster.Pod) bool { return p.Live() && time.Since(p.RunsSince()) < longestLag }
	until(ctx, func() (known bool) {
		d.read(func() {
			known = !slices.ContainsFunc(slices.Collect(d.state.View().Gangs()), func(g *cluster.Gang) bool {
				unknown := g.Spec().Provisional || g.Barred().Reason == v1alpha1.QueueNotFound
				return unknown && len(g.PodsThat(justBound)) > 0
			})
		})
		return known
	})
}

func newer(a, b *corev1.Pod) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

func (d *Driver) knows(pod *corev1.Pod) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	known := d.state.Pod(pod.UID)
	return known != nil && !newer(pod, known.Object)
}
