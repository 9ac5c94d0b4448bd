package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Queue is a line of gangs and a share of the cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=mq
// +kubebuilder:subresource:status
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   QueueSpec   `json:"spec,omitempty"`
	Status QueueStatus `json:"status,omitempty"`
}

// Order says whether gangs may pass the head of their queue.
//
// +kubebuilder:validation:Enum=BestEffortFIFO;StrictFIFO
type Order string

const (
	// BestEffortFIFO lets a gang that fits pass a head that waits.
	BestEffortFIFO Order = "BestEffortFIFO"
	// StrictFIFO keeps every gang behind a head that waits.
	StrictFIFO Order = "StrictFIFO"
)

// QueueSpec is what an administrator decides about a queue. Every field is optional.
type QueueSpec struct {
	// Parent is the queue above this one. Its limit binds all its descendants together.
	Parent string `json:"parent,omitempty"`
	// Guaranteed can always be taken back from borrowers. A resource left out counts as zero.
	Guaranteed corev1.ResourceList `json:"guaranteed,omitempty"`
	// Limit is a hard cap, descendants included. A resource left out is unlimited; zero means none.
	Limit corev1.ResourceList `json:"limit,omitempty"`
	// Weight is the queue's share of spare capacity among its siblings. It defaults to 1; 0 comes last.
	Weight *int32 `json:"weight,omitempty"`
	// Order defaults to BestEffortFIFO.
	Order Order `json:"order,omitempty"`
	// StarvationTimeout is how long the head waits before room is reserved for it. It defaults to 10m; 0s means never.
	StarvationTimeout *metav1.Duration `json:"starvationTimeout,omitempty"`
	// RepairTimeout is how long room is kept for pods that do not arrive. It defaults to 30m; 0s means that it is never released.
	RepairTimeout *metav1.Duration `json:"repairTimeout,omitempty"`
	// Suspend starts no new gang, here and below. Running gangs stay.
	Suspend bool `json:"suspend,omitempty"`
	// NamespaceSelector says who may submit, here and below. Absent or empty, everyone may.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// QueueStatus is what the scheduler reports about a queue.
type QueueStatus struct {
	// Used is the charge of every placed pod that is not gone yet, descendants included.
	Used corev1.ResourceList `json:"used,omitempty"`
	// Reserved is kept for pods that are not placed yet, descendants included.
	Reserved corev1.ResourceList `json:"reserved,omitempty"`
	// PendingGangs counts this queue's own gangs whose minimum is not bound.
	// +optional
	PendingGangs int32 `json:"pendingGangs"`
	// RunningGangs counts this queue's own gangs whose minimum is bound.
	// +optional
	RunningGangs int32 `json:"runningGangs"`
	// Conditions has the type Valid.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// QueueValid is the condition that is False while something is wrong with a queue's place in the tree.
const QueueValid = "Valid"

// QueueList is a list of Queues.
//
// +kubebuilder:object:root=true
type QueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Queue `json:"items"`
}
