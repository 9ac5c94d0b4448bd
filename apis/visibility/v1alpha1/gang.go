package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
)

// Gang is a set of pods that start together, as the scheduler sees it now.
//
// +kubebuilder:object:root=true
type Gang struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Status GangStatus `json:"status"`
}

// Phase is where a gang is in its life.
type Phase string

const (
	// Pending lasts until the gang's minimum is bound.
	Pending Phase = "Pending"
	// Running means that the minimum is bound.
	Running Phase = "Running"
	// Evicting means that the whole gang was evicted and some of its pods have yet to exit.
	Evicting Phase = "Evicting"
)

// GangStatus says what a gang asks for, where it stands in line, and why it waits.
type GangStatus struct {
	// Queue is the queue that the gang is submitted to.
	Queue string `json:"queue"`
	// User is whom the gang belongs to. It is empty if that is its namespace.
	User string `json:"user,omitempty"`
	// Priority is the highest priority among its members.
	Priority int32 `json:"priority"`
	// MinMember is how many pods must start together.
	MinMember int32 `json:"minMember"`
	// Members counts its pods that are neither gated nor terminating.
	Members int32 `json:"members"`
	// Bound counts the members that are bound to a node.
	Bound int32 `json:"bound"`
	// Requests is what its minimum asks for.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Phase is Pending, Running or Evicting.
	Phase Phase `json:"phase"`
	// Reason says why the gang waits, or why the surplus pods of a running gang do.
	Reason musterv1alpha1.Reason `json:"reason,omitempty"`
	// Message explains the reason with numbers.
	Message string `json:"message,omitempty"`
	// Position counts from 1 among the queue's pending gangs, in the order they will be tried.
	Position int32 `json:"position,omitempty"`
	// PositionInNamespace counts only the gangs of the same namespace.
	PositionInNamespace int32 `json:"positionInNamespace,omitempty"`
	// EstimatedStart is absent when the run times that it depends on are unknown.
	EstimatedStart *metav1.Time `json:"estimatedStart,omitempty"`
	// EstimateLearned means that the estimate rests on run times that are guessed from those of similar gangs.
	EstimateLearned bool `json:"estimateLearned,omitempty"`
	// Shortfall is set when quota or nodes are short.
	Shortfall *Shortfall `json:"shortfall,omitempty"`
	// Awaiting lists the pods whose exit the gang's reservation waits for.
	Awaiting *Awaiting `json:"awaiting,omitempty"`
}

// Shortfall is what was missing when the gang was last tried.
type Shortfall struct {
	// Queue is the queue whose limit is in the way. It is empty when nodes are short.
	Queue string `json:"queue,omitempty"`
	// User is set if that limit is the queue's userLimit.
	User string `json:"user,omitempty"`
	// Pool is the pool whose limit or nodes are short, if it is about one.
	Pool string `json:"pool,omitempty"`
	// Resources is how much is missing.
	Resources corev1.ResourceList `json:"resources,omitempty"`
	// Members counts the members that found no node.
	Members int32 `json:"members,omitempty"`
	// Constraints says what ruled out the nodes for the first of those members.
	Constraints []Constraint `json:"constraints,omitempty"`
}

// Constraint is one cause for which nodes were ruled out.
type Constraint struct {
	// Message is the cause in kube-scheduler's words.
	Message string `json:"message"`
	// Nodes counts the nodes that it ruled out.
	Nodes int32 `json:"nodes"`
}

// Awaiting describes the pods that stand in a reservation.
type Awaiting struct {
	// Count is how many there are, in all namespaces.
	Count int32 `json:"count"`
	// Pods names up to ten of those in the gang's own namespace.
	Pods []string `json:"pods,omitempty"`
}

// GangList is a list of Gangs.
//
// +kubebuilder:object:root=true
type GangList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Gang `json:"items"`
}
