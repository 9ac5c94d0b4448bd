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
// +kubebuilder:validation:XValidation:rule="!has(self.spec) || !has(self.spec.parent) || self.spec.parent != self.metadata.name",message="a queue cannot be its own parent",fieldPath=".spec.parent"
// +kubebuilder:printcolumn:name="Parent",type=string,JSONPath=`.spec.parent`
// +kubebuilder:printcolumn:name="GPUs",type=string,JSONPath=`.status.used.nvidia\.com/gpu`,description="GPUs in use, descendants included"
// +kubebuilder:printcolumn:name="Guaranteed",type=string,JSONPath=`.spec.guaranteed.nvidia\.com/gpu`,description="GPUs guaranteed"
// +kubebuilder:printcolumn:name="Limit",type=string,JSONPath=`.spec.limit.nvidia\.com/gpu`,description="GPUs at most"
// +kubebuilder:printcolumn:name="Pending",type=integer,JSONPath=`.status.pendingGangs`
// +kubebuilder:printcolumn:name="Running",type=integer,JSONPath=`.status.runningGangs`
// +kubebuilder:printcolumn:name="Suspended",type=boolean,JSONPath=`.spec.suspend`
// +kubebuilder:printcolumn:name="Valid",type=string,JSONPath=`.status.conditions[?(@.type=="Valid")].status`
// +kubebuilder:printcolumn:name="Reserved",type=string,JSONPath=`.status.reserved.nvidia\.com/gpu`,description="GPUs kept for pods that are not placed yet",priority=1
// +kubebuilder:printcolumn:name="Weight",type=integer,JSONPath=`.spec.weight`,priority=1
// +kubebuilder:printcolumn:name="Order",type=string,JSONPath=`.spec.order`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	Spec   QueueSpec   `json:"spec,omitempty"`
	Status QueueStatus `json:"status,omitempty"`
}

// Order says which gang of a queue goes first, and whether others may pass it.
//
// +kubebuilder:validation:Enum=BestEffortFIFO;StrictFIFO;FairShare
type Order string

const (
	// BestEffortFIFO lets a gang that fits pass a head that waits.
	BestEffortFIFO Order = "BestEffortFIFO"
	// StrictFIFO keeps every gang behind a head that waits.
	StrictFIFO Order = "StrictFIFO"
	// FairShare is BestEffortFIFO, but among gangs of one priority the user with the lowest share goes first.
	FairShare Order = "FairShare"
)

// MaxExpedited is how many entries spec.expedite may have.
const MaxExpedited = 256

// QueueSpec is what an administrator decides about a queue. Every field is optional.
//
// +kubebuilder:validation:XValidation:rule="!has(self.guaranteed) || !has(self.limit) || !self.guaranteed.exists(r, r in self.limit && (type(self.guaranteed[r]) == int || !self.guaranteed[r].matches('[eE][-+]?[0-9]{3}') && isQuantity(self.guaranteed[r])) && (type(self.limit[r]) == int || !self.limit[r].matches('[eE][-+]?[0-9]{3}') && isQuantity(self.limit[r])) && (type(self.guaranteed[r]) == int ? quantity('0').add(self.guaranteed[r]) : quantity(self.guaranteed[r])).isGreaterThan((type(self.limit[r]) == int ? quantity('0').add(self.limit[r]) : quantity(self.limit[r]))))",messageExpression="self.guaranteed.map(r, r in self.limit && (type(self.guaranteed[r]) == int || !self.guaranteed[r].matches('[eE][-+]?[0-9]{3}') && isQuantity(self.guaranteed[r])) && (type(self.limit[r]) == int || !self.limit[r].matches('[eE][-+]?[0-9]{3}') && isQuantity(self.limit[r])) && (type(self.guaranteed[r]) == int ? quantity('0').add(self.guaranteed[r]) : quantity(self.guaranteed[r])).isGreaterThan((type(self.limit[r]) == int ? quantity('0').add(self.limit[r]) : quantity(self.limit[r]))), '%s: the guarantee of %s is above the limit of %s'.format([r, self.guaranteed[r], self.limit[r]]))[0]",fieldPath=".guaranteed"
// +kubebuilder:validation:XValidation:rule="!has(self.minRuntime) || !has(self.maxRuntime) || !self.minRuntime.matches('^([0-9.]+(ns|us|µs|ms|s|m|h))+$') || !self.maxRuntime.matches('^([0-9.]+(ns|us|µs|ms|s|m|h))+$') || duration(self.maxRuntime) == duration('0s') || duration(self.maxRuntime) >= duration(self.minRuntime)",messageExpression="'is ' + self.maxRuntime + ', but must be 0s or at least the minRuntime of ' + self.minRuntime",fieldPath=".maxRuntime"
type QueueSpec struct {
	// Parent is the queue above this one. Its limit binds all its descendants together.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == '' || !format.dns1123Subdomain().validate(self).hasValue()",message="must be the name of a queue: lower-case letters, digits, '-' and '.'"
	Parent string `json:"parent,omitempty"`
	// Guaranteed can always be taken back from borrowers. A resource left out counts as zero.
	// It does not cover the pools in which some queue is guaranteed that resource.
	// +kubebuilder:validation:MaxProperties=256
	// +kubebuilder:validation:XValidation:rule="!self.exists(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith('-'))",messageExpression="self.map(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith('-'), '%s: %s must not be negative'.format([r, self[r]]))[0]"
	Guaranteed corev1.ResourceList `json:"guaranteed,omitempty"`
	// Limit is a hard cap on all pools together, descendants included. A resource left out is unlimited; zero means none.
	// +kubebuilder:validation:MaxProperties=256
	// +kubebuilder:validation:XValidation:rule="!self.exists(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith('-'))",messageExpression="self.map(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith('-'), '%s: %s must not be negative'.format([r, self[r]]))[0]"
	Limit corev1.ResourceList `json:"limit,omitempty"`
	// UserLimit is a hard cap for each user, on all pools together and descendants included.
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="!self.exists(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith('-'))",messageExpression="self.map(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith('-'), '%s: %s must not be negative'.format([r, self[r]]))[0]"
	UserLimit corev1.ResourceList `json:"userLimit,omitempty"`
	// Pools is in order of preference. A pool that is not listed is unlimited, has no guarantee and comes last.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.all(p, self.exists_one(other, other.name == p.name))",messageExpression="self.map(p, !self.exists_one(other, other.name == p.name), 'pool %s is listed more than once'.format([p.name]))[0]"
	// +listType=atomic
	Pools []PoolQuota `json:"pools,omitempty"`

	// Weight is the queue's share of spare capacity among its siblings. It defaults to 1; 0 comes last.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Weight *int32 `json:"weight,omitempty"`
	// Order defaults to BestEffortFIFO.
	// +kubebuilder:default=BestEffortFIFO
	Order Order `json:"order,omitempty"`
	// UsageHalfLife makes the shares of the queue's children and users their usage over time, in which the past counts half
	// as much with each such span. Absent or 0s, only present usage counts.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration that is not negative, such as 90s, 10m or 1h30m"
	UsageHalfLife *metav1.Duration `json:"usageHalfLife,omitempty"`
	// Expedite has gangs that go first, in this order, each as namespace/gang. It gives them no quota and no right to evict.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=384
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')",message="must be a namespace and a gang's name, such as vision/job-paper"
	// +listType=atomic
	Expedite []string `json:"expedite,omitempty"`
	// StarvationTimeout is how long the head waits before room is reserved for it. It defaults to 10m; 0s means never.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration that is not negative, such as 90s, 10m or 1h30m"
	StarvationTimeout *metav1.Duration `json:"starvationTimeout,omitempty"`
	// ReservationTimeout is how long a starved gang keeps its reservation while none of the pods that it waits for ends
	// and its start is unknown. The room is then released for as long again. It defaults to 1h; 0s means that it is never released.
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration that is not negative, such as 90s, 10m or 1h30m"
	ReservationTimeout *metav1.Duration `json:"reservationTimeout,omitempty"`
	// RepairTimeout is how long room is kept for pods that do not arrive. It defaults to 30m; 0s means that it is never released.
	// +kubebuilder:default="30m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration that is not negative, such as 90s, 10m or 1h30m"
	RepairTimeout *metav1.Duration `json:"repairTimeout,omitempty"`
	// Priority orders what siblings borrow. Borrowed work of a higher one goes before, and may evict, that of a lower one.
	// It defaults to 0, which is also that of a queue's own gangs among its children.
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	Priority int32 `json:"priority,omitempty"`
	// MinRuntime is how long gangs run, here and below, before they can be preempted or reclaimed.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration that is not negative, such as 90s, 10m or 1h30m"
	MinRuntime *metav1.Duration `json:"minRuntime,omitempty"`
	// MaxRuntime is how long gangs run, here and below, before they make way for one that waits. Absent or 0s, they never do.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration that is not negative, such as 90s, 10m or 1h30m"
	MaxRuntime *metav1.Duration `json:"maxRuntime,omitempty"`
	// Suspend starts no new gang, here and below. Running gangs stay.
	// +kubebuilder:default=false
	Suspend bool `json:"suspend,omitempty"`
	// NamespaceSelector says who may submit, here and below. Absent or empty, everyone may.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist'])",message="operator must be In, NotIn, Exists or DoesNotExist",fieldPath=".matchExpressions"
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn'] == (has(e.values) && size(e.values) > 0))",message="In and NotIn need values, and other operators take none",fieldPath=".matchExpressions"
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// PoolQuota is a queue's share of the nodes of one pool.
//
// +kubebuilder:validation:XValidation:rule="!has(self.guaranteed) || !has(self.limit) || !self.guaranteed.exists(r, r in self.limit && (type(self.guaranteed[r]) == int || !self.guaranteed[r].matches('[eE][-+]?[0-9]{3}') && isQuantity(self.guaranteed[r])) && (type(self.limit[r]) == int || !self.limit[r].matches('[eE][-+]?[0-9]{3}') && isQuantity(self.limit[r])) && (type(self.guaranteed[r]) == int ? quantity('0').add(self.guaranteed[r]) : quantity(self.guaranteed[r])).isGreaterThan((type(self.limit[r]) == int ? quantity('0').add(self.limit[r]) : quantity(self.limit[r]))))",messageExpression="self.guaranteed.map(r, r in self.limit && (type(self.guaranteed[r]) == int || !self.guaranteed[r].matches('[eE][-+]?[0-9]{3}') && isQuantity(self.guaranteed[r])) && (type(self.limit[r]) == int || !self.limit[r].matches('[eE][-+]?[0-9]{3}') && isQuantity(self.limit[r])) && (type(self.guaranteed[r]) == int ? quantity('0').add(self.guaranteed[r]) : quantity(self.guaranteed[r])).isGreaterThan((type(self.limit[r]) == int ? quantity('0').add(self.limit[r]) : quantity(self.limit[r]))), '%s in pool %s: the guarantee of %s is above the limit of %s'.format([r, self.name, self.guaranteed[r], self.limit[r]]))[0]",fieldPath=".guaranteed"
type PoolQuota struct {
	// Name is the value of the label that puts nodes into the pool: by default muster.dev/pool, or else nvidia.com/gpu.product.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	Name string `json:"name"`

	// Guaranteed can always be taken back from those who borrow in the pool.
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="!self.exists(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith('-'))",messageExpression="self.map(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith('-'), '%s: %s must not be negative'.format([r, self[r]]))[0]"
	Guaranteed corev1.ResourceList `json:"guaranteed,omitempty"`

	// Limit is a hard cap in the pool, descendants included. A resource left out is unlimited; zero means none.
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="!self.exists(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith('-'))",messageExpression="self.map(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith('-'), '%s: %s must not be negative'.format([r, self[r]]))[0]"
	Limit corev1.ResourceList `json:"limit,omitempty"`
}

// PoolStatus is the part of a queue's usage that is in one pool.
type PoolStatus struct {
	Name     string              `json:"name"`
	Used     corev1.ResourceList `json:"used,omitempty"`
	Reserved corev1.ResourceList `json:"reserved,omitempty"`
}

// QueueStatus is what the scheduler reports about a queue.
type QueueStatus struct {
	// Used is the charge of every placed pod that is not gone yet, descendants included.
	Used corev1.ResourceList `json:"used,omitempty"`
	// Reserved is kept for pods that are not placed yet, descendants included.
	Reserved corev1.ResourceList `json:"reserved,omitempty"`
	// Pools has those that the spec lists, and then the others in which anything is used or reserved.
	// +listType=map
	// +listMapKey=name
	Pools []PoolStatus `json:"pools,omitempty"`

	// PendingGangs counts this queue's own gangs whose minimum is not bound.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	PendingGangs int32 `json:"pendingGangs"`
	// RunningGangs counts this queue's own gangs whose minimum is bound.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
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
