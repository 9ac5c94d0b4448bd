package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeUsage is how the node of its name is taken up. In each resource, used, reserved, free and stranded add up to the
// capacity, unless the node is overfull.
//
// +kubebuilder:object:root=true
type NodeUsage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Pool string `json:"pool,omitempty"`
	// Group is the node's value of the label in the field selector "by", or without that its pool.
	Group string `json:"group,omitempty"`
	// Closed says why it takes no ordinary pod: Cordoned or NotReady.
	Closed string `json:"closed,omitempty"`
	// Accelerator is the resource that its GPUs or the like are counted in. It is empty if it has none.
	Accelerator corev1.ResourceName `json:"accelerator,omitempty"`

	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	// Used is what the pods of all schedulers request.
	Used corev1.ResourceList `json:"used,omitempty"`
	// Reserved is not used, and kept for a gang.
	Reserved corev1.ResourceList `json:"reserved,omitempty"`
	Free     corev1.ResourceList `json:"free,omitempty"`
	// Stranded is all that is left of a closed node, and else the accelerators for which too little is left of
	// StrandedBy. That goes by the median that the cluster's pods ask for beside each accelerator.
	Stranded   corev1.ResourceList `json:"stranded,omitempty"`
	StrandedBy corev1.ResourceName `json:"strandedBy,omitempty"`

	// Occupants has the gangs that have pods or reserved room on it. Other schedulers' pods are one more, with no queue.
	Occupants []Occupant `json:"occupants,omitempty"`
}

// Occupant is a gang's part of a node. Within a namespace, one of another has no namespace and no name.
type Occupant struct {
	Namespace string `json:"namespace,omitempty"`
	Gang      string `json:"gang,omitempty"`
	Queue     string `json:"queue,omitempty"`
	// Hold is empty for pods. For room that is kept it is repair, minResources, preemption or reservation.
	Hold string `json:"hold,omitempty"`
	// Pods counts those that run or that room is kept for, and Leaving those of them that are terminating.
	Pods     int32               `json:"pods"`
	Leaving  int32               `json:"leaving,omitempty"`
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Since is when the first pod started or the hold was made.
	Since metav1.Time `json:"since,omitzero"`
	// Until is when the last pod should end, or a hold's gang should start. It is absent if that is not known.
	Until metav1.Time `json:"until,omitzero"`
}

// NodeUsageList is a list of NodeUsages, by name.
//
// +kubebuilder:object:root=true
type NodeUsageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeUsage `json:"items"`
}
