package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
)

// QueueView is the queue of its name, for those who may not read Queues. Within a namespace there is one for the
// namespace's own queue, for each in which it may and does have gangs, and for those above that bind them.
//
// +kubebuilder:object:root=true
type QueueView struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Own marks the queue that takes the namespace's gangs which name none.
	Own bool `json:"own,omitempty"`
	// Implicit marks the default queue while it has no object.
	Implicit bool `json:"implicit,omitempty"`
	// Spec has no namespaceSelector. Within a namespace, its expedite has only that namespace's gangs.
	Spec   musterv1alpha1.QueueSpec   `json:"spec"`
	Status musterv1alpha1.QueueStatus `json:"status"`
}

// QueueViewList is a list of QueueViews, by name.
//
// +kubebuilder:object:root=true
type QueueViewList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []QueueView `json:"items"`
}
