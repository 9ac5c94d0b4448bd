package workload

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core"
)

// Queue reads a Queue.
func Queue(queue *v1alpha1.Queue) core.QueueSpec {
	in, spec := &queue.Spec, core.DefaultQueueSpec(queue.Name)
	spec.Parent, spec.Created = in.Parent, queue.CreationTimestamp.Time
	spec.Guaranteed, spec.Limit = core.AmountsOf(in.Guaranteed, core.MaxQuota), core.AmountsOf(in.Limit, core.MaxQuota)
	spec.Strict, spec.Suspended = in.Order == v1alpha1.StrictFIFO, in.Suspend
	if in.Weight != nil {
		spec.Weight = *in.Weight
	}
	if in.StarvationTimeout != nil {
		spec.StarvationTimeout = in.StarvationTimeout.Duration
	}
	if in.RepairTimeout != nil {
		spec.RepairTimeout = in.RepairTimeout.Duration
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
