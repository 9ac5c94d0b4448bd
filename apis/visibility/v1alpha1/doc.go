// Package v1alpha1 holds the read-only resources of the visibility.muster.dev group.
//
// +kubebuilder:object:generate=true
// +kubebuilder:skip
// +groupName=visibility.muster.dev
package v1alpha1
