package workload

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Queue reads a Queue.
func Queue(queue *v1alpha1.Queue) quota.Spec {
	in, spec := &queue.Spec, quota.DefaultSpec(queue.Name)
	spec.Parent, spec.Created = in.Parent, queue.CreationTimestamp.Time
	spec.Overall = bounds(in.Guaranteed, in.Limit)
	for _, pool := range in.Pools {
		spec.Pools = append(spec.Pools, quota.PoolSpec{Name: pool.Name, Bounds: bounds(pool.Guaranteed, pool.Limit)})
	}
	spec.Strict, spec.Suspended, spec.Priority = in.Order == v1alpha1.StrictFIFO, in.Suspend, in.Priority
	spec.FairShare, spec.UserLimit, spec.Expedite = in.Order == v1alpha1.FairShare, resource.AmountsOf(in.UserLimit, resource.MaxQuota), in.Expedite
	if in.UsageHalfLife != nil {
		spec.HalfLife = in.UsageHalfLife.Duration
	}
	if in.Weight != nil {
		spec.Weight = *in.Weight
	}
	if in.StarvationTimeout != nil {
		spec.StarvationTimeout = in.StarvationTimeout.Duration
	}
	if in.RepairTimeout != nil {
		spec.RepairTimeout = in.RepairTimeout.Duration
	}
	if in.ReservationTimeout != nil {
		spec.ReservationTimeout = in.ReservationTimeout.Duration
	}
	if in.MinRuntime != nil {
		spec.Runtime.Min = in.MinRuntime.Duration
	}
	if in.MaxRuntime != nil {
		spec.Runtime.Max = in.MaxRuntime.Duration
	}
	if in.NamespaceSelector != nil {
		if selector, err := metav1.LabelSelectorAsSelector(in.NamespaceSelector); err != nil {
			spec.Invalid = fmt.Sprintf("queue %q has an invalid spec.namespaceSelector: %v", queue.Name, err)
		} else if !selector.Empty() {
			spec.Selector = selector
		}
	}
	return spec
}

func bounds(guaranteed, limit corev1.ResourceList) quota.Bounds {
	return quota.Bounds{Guaranteed: resource.AmountsOf(guaranteed, resource.MaxQuota), Limit: resource.AmountsOf(limit, resource.MaxQuota)}
}
