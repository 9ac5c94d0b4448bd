package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
)

// Trial asks what the scheduler would decide now. It can only be created: the answer has the status, and nothing is kept.
//
// +kubebuilder:object:root=true
type Trial struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   TrialSpec   `json:"spec"`
	Status TrialStatus `json:"status,omitzero"`
}

// TrialSpec has either objects or a gang.
type TrialSpec struct {
	// Objects are the manifests of workloads in the Trial's namespace, and of what those refer to, such as PodGroups.
	Objects []runtime.RawExtension `json:"objects,omitempty"`
	// Gang is the name of one that waits in the Trial's namespace.
	Gang string `json:"gang,omitempty"`
}

// Outcome is what would become of a gang.
type Outcome string

// The outcomes, from the best to the worst.
const (
	// Starts means that the minimum would start now, and that nobody would be evicted.
	Starts Outcome = "Starts"
	// Preempts means that it would start once its victims have exited.
	Preempts Outcome = "Preempts"
	// Waits means that it would stand in line.
	Waits Outcome = "Waits"
	// Never means that it would not start until somebody changes it, its queue or the nodes.
	Never Outcome = "Never"
)

// TrialStatus is the answer. It names nothing in another namespace.
type TrialStatus struct {
	// Outcome is the worst of the gangs'.
	Outcome Outcome `json:"outcome"`
	// Gangs is in the order in which they were tried, each beside those before it.
	Gangs []TrialGang `json:"gangs"`
	// Warnings says what the trial has left out or had to assume.
	Warnings []string `json:"warnings,omitempty"`
}

// TrialGang is what would become of one gang.
type TrialGang struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// Status is what the Gang would show once the scheduler had tried it. Its Bound counts the members that would get a node.
	Status GangStatus `json:"status"`
	Nodes  []Landing  `json:"nodes,omitempty"`
	// Victims also has those that surplus pods would evict.
	Victims []Victim `json:"victims,omitempty"`
	// Advice has the changes that were tried, and that would help.
	Advice []Advice `json:"advice,omitempty"`
}

// Landing is a node that would get pods.
type Landing struct {
	Node string `json:"node"`
	Pool string `json:"pool,omitempty"`
	Pods int32  `json:"pods"`
}

// Victim is a gang that would lose pods to another. In a Trial, one of another namespace has no namespace and no name.
type Victim struct {
	Namespace string `json:"namespace,omitempty"`
	Gang      string `json:"gang,omitempty"`
	Queue     string `json:"queue"`
	// Cause is the right by which it would go, as in its history.
	Cause string `json:"cause"`
	Pods  int32  `json:"pods"`
	// Whole means that none of it would stay.
	Whole    bool                `json:"whole,omitempty"`
	Requests corev1.ResourceList `json:"requests,omitempty"`
}

// Change is what a piece of advice would edit.
type Change string

// The changes, and what the value of each is.
const (
	// FewerMembers has the largest minimum that would start.
	FewerMembers Change = "FewerMembers"
	// SmallerPods has the resource and the most of it that each pod could ask for, as in nvidia.com/gpu=8.
	SmallerPods Change = "SmallerPods"
	// OtherPool has a pool that the pods' selectors rule out.
	OtherPool Change = "OtherPool"
	// OtherQueue has a queue that the namespace may use.
	OtherQueue Change = "OtherQueue"
	// HigherPriority has the lowest PriorityClass that would do.
	HigherPriority Change = "HigherPriority"
	// NoRequiredTopology has the label key to give up.
	NoRequiredTopology Change = "NoRequiredTopology"
	// Preemptible has no value.
	Preemptible Change = "Preemptible"
	// ShorterRuntime has the longest expected run time with which it would backfill.
	ShorterRuntime Change = "ShorterRuntime"
)

// Advice is one change to a gang, and what would then become of it.
type Advice struct {
	Change Change `json:"change"`
	Value  string `json:"value,omitempty"`
	// Outcome is better than the gang's own.
	Outcome Outcome `json:"outcome"`
	// Message says both in a sentence.
	Message string `json:"message"`
}

// DrainTrial asks what a drain of some nodes would do to the gangs. Like a Trial, it can only be created.
//
// +kubebuilder:object:root=true
type DrainTrial struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   DrainTrialSpec   `json:"spec"`
	Status DrainTrialStatus `json:"status,omitzero"`
}

// DrainTrialSpec names the nodes.
type DrainTrialSpec struct {
	Nodes []string `json:"nodes"`
}

// DrainTrialStatus is the answer.
type DrainTrialStatus struct {
	// Outcome is the worst of the gangs', and Starts if there are none.
	Outcome Outcome       `json:"outcome"`
	Gangs   []DrainedGang `json:"gangs"`
	// Warnings says what the trial has left out or had to assume.
	Warnings []string `json:"warnings,omitempty"`
}

// DrainedGang is a gang that would lose members, and what would become of their replacements.
type DrainedGang struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Queue     string `json:"queue"`
	// MinMember and Bound are as they are now.
	MinMember int32 `json:"minMember"`
	Bound     int32 `json:"bound"`
	// Lost counts its pods on those nodes, and Placed the replacements that would get another.
	Lost   int32 `json:"lost"`
	Placed int32 `json:"placed"`
	// Outcome is Starts or Preempts only if all would. It is Never too if nothing would replace them.
	Outcome Outcome               `json:"outcome"`
	Reason  musterv1alpha1.Reason `json:"reason,omitempty"`
	Message string                `json:"message,omitempty"`
	Nodes   []Landing             `json:"nodes,omitempty"`
	// Victims has the gang itself if it would move whole, to another domain or pool.
	Victims []Victim `json:"victims,omitempty"`
}
