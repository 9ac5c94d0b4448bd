// Package v1alpha1 holds the Queue resource of the muster.dev group, and the
// labels, annotations and reasons that workloads share with the scheduler.
//
// +kubebuilder:object:generate=true
// +groupName=muster.dev
package v1alpha1
