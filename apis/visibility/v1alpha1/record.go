package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GangHistory is what the record has on the gangs that have had one name.
//
// +kubebuilder:object:root=true
type GangHistory struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Owner is the latest gang's, as kind/name in lower case.
	Owner string `json:"owner,omitempty"`
	// Queue is the latest gang's.
	Queue string `json:"queue"`
	// User is whom the latest gang belongs to.
	User string `json:"user"`
	// Entries has the oldest first. Each gang begins with one of type Created.
	Entries []HistoryEntry `json:"entries"`
	// Omitted counts the entries that were dropped from the middle of long histories.
	Omitted int32 `json:"omitted,omitempty"`
}

// EntryType is what happened to a gang.
type EntryType string

// The types of entries.
const (
	EntryCreated       EntryType = "Created"
	EntryWaiting       EntryType = "Waiting"
	EntryExpedited     EntryType = "Expedited"
	EntryStarted       EntryType = "Started"
	EntryLost          EntryType = "Lost"
	EntryRestored      EntryType = "Restored"
	EntryRepairTimeout EntryType = "RepairTimeout"
	EntryEvicted       EntryType = "Evicted"
	EntryEnded         EntryType = "Ended"
)

// HistoryEntry is one thing that happened to a gang.
type HistoryEntry struct {
	Time metav1.Time `json:"time"`
	Type EntryType   `json:"type"`
	// Reason is that of a wait, or the cause of an eviction.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message"`
	// Pods counts those that started, were lost or were evicted. At the end it counts those that had succeeded.
	Pods int32 `json:"pods,omitempty"`
	// By is the gang that an eviction was for.
	By *Preemptor `json:"by,omitempty"`
}

// Preemptor is a gang that others were evicted for. In an answer within a namespace, one of another has only its queue.
type Preemptor struct {
	Namespace string `json:"namespace,omitempty"`
	Gang      string `json:"gang,omitempty"`
	User      string `json:"user,omitempty"`
	Queue     string `json:"queue"`
}

// Coverage says how far an answer from the record can be trusted.
type Coverage struct {
	Since metav1.Time `json:"since"`
	Until metav1.Time `json:"until"`
	// Problems says what is wrong with the record, in sentences.
	Problems []string `json:"problems,omitempty"`
}

// GangHistoryList is a list of GangHistories.
//
// +kubebuilder:object:root=true
type GangHistoryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Coverage Coverage      `json:"coverage"`
	Items    []GangHistory `json:"items"`
}

// UsageKey is what usage is added up by.
type UsageKey string

// The values of the field selector "by".
const (
	ByQueue UsageKey = "queue"
	ByUser  UsageKey = "user"
	ByPool  UsageKey = "pool"
)

// UsageTotal is what the queue, user or pool of its name has used.
//
// +kubebuilder:object:root=true
type UsageTotal struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// AcceleratorSeconds is the GPUs and other accelerators of bound pods, times how long.
	AcceleratorSeconds float64 `json:"acceleratorSeconds"`
	// ResourceSeconds is the same for each resource, with CPU in cores and memory in bytes.
	ResourceSeconds map[corev1.ResourceName]float64 `json:"resourceSeconds,omitempty"`
	// Starts counts how often a gang started. WaitSeconds is the sum of the waits before those.
	Starts             int64   `json:"starts"`
	WaitSeconds        float64 `json:"waitSeconds"`
	LongestWaitSeconds float64 `json:"longestWaitSeconds"`
	// Evictions counts how often a gang had pods evicted.
	Evictions   int64 `json:"evictions"`
	EvictedPods int64 `json:"evictedPods"`
}

// UsageTotalList is a list of UsageTotals.
//
// +kubebuilder:object:root=true
type UsageTotalList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Coverage Coverage     `json:"coverage"`
	Items    []UsageTotal `json:"items"`
}
