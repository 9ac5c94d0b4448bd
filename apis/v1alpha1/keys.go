package v1alpha1

// Keys that users set on workloads and pods.
const (
	// GangLabel puts pods into the gang of that name, whoever owns them.
	GangLabel = "muster.dev/gang"
	// MinMemberAnnotation is a positive integer, a percentage of the desired pods, or "all". It may also have one of
	// those for each role: "prefill=2,decode=all".
	MinMemberAnnotation = "muster.dev/min-member"
	// RoleKey is a label or an annotation that names a pod's role in its gang.
	RoleKey = "muster.dev/role"
	// GroupSizeAnnotation is how many pods start, are repaired and are evicted together: "4", or for some roles "decode=4".
	GroupSizeAnnotation = "muster.dev/group-size"
	// GroupTopologyAnnotation is a node label key of which each group shares one value.
	GroupTopologyAnnotation = "muster.dev/group-topology"
	// TopologyRolesAnnotation has the roles that topology applies to, with commas. Without it, that is all.
	TopologyRolesAnnotation = "muster.dev/topology-roles"
	// QueueAnnotation names a Queue. On a Namespace it names the default for its workloads.
	QueueAnnotation = "muster.dev/queue"
	// ExpectedRuntimeAnnotation is a duration such as "90m".
	ExpectedRuntimeAnnotation = "muster.dev/expected-runtime"
	// TopologyRequiredAnnotation is a node label key whose value all members must share.
	TopologyRequiredAnnotation = "muster.dev/topology-required"
	// TopologyPreferredAnnotation is a node label key of which members use as few values as possible.
	// It may have several with commas, the widest first.
	TopologyPreferredAnnotation = "muster.dev/topology-preferred"
	// PreemptibleAnnotation is "false" for a gang that starts only within its queue's guarantee, and is then no victim.
	PreemptibleAnnotation = "muster.dev/preemptible"
	// UserAnnotation says whom a gang belongs to. Without it, that is its namespace, or the user that its Namespace names.
	UserAnnotation = "muster.dev/user"
	// LastCheckpointAnnotation is the RFC 3339 time at which a running pod last saved its work.
	LastCheckpointAnnotation = "muster.dev/last-checkpoint"
)

// Keys that the scheduler sets on the pods it binds.
const (
	// AdmittedQueueAnnotation names the queue that a pod is charged to for its whole life.
	AdmittedQueueAnnotation = "muster.dev/admitted-queue"
	// AdmittedPoolAnnotation names the pool that a pod is charged to for its whole life.
	AdmittedPoolAnnotation = "muster.dev/admitted-pool"
	// AdmittedProtectedAnnotation is "true" on the pods of a gang that started as not preemptible.
	AdmittedProtectedAnnotation = "muster.dev/admitted-protected"
	// BackfillUntilAnnotation is the RFC 3339 time until which a pod may use room reserved for another gang.
	BackfillUntilAnnotation = "muster.dev/backfill-until"
	// GangStartedAnnotation is the RFC 3339 time from which maxRuntime counts, on a pod that has joined a running gang.
	GangStartedAnnotation = "muster.dev/gang-started"
)

// PoolLabel on a Node names its pool.
const PoolLabel = "muster.dev/pool"

// DefaultQueue takes the gangs that name no queue. It is unlimited until someone creates it.
const DefaultQueue = "default"

// Reason says why a gang waits.
type Reason string

// The reasons for a wait.
const (
	// WaitingForMembers means that too few of the gang's pods exist, or that its owner is not known yet.
	WaitingForMembers Reason = "WaitingForMembers"
	// InvalidSpec means that the workload has to be corrected.
	InvalidSpec Reason = "InvalidSpec"
	// QueueNotFound means that the queue, or one above it, does not exist.
	QueueNotFound Reason = "QueueNotFound"
	// QueueNotAllowed means that the namespace may not use the queue.
	QueueNotAllowed Reason = "QueueNotAllowed"
	// QueueSuspended means that the queue, or one above it, starts no new gang.
	QueueSuspended Reason = "QueueSuspended"
	// ExceedsQueueLimit means that the gang would pass a limit even in an empty queue.
	ExceedsQueueLimit Reason = "ExceedsQueueLimit"
	// WaitingForQuota means that other pods or reservations take up the limit.
	WaitingForQuota Reason = "WaitingForQuota"
	// BehindQueueHead means that an earlier gang blocks a StrictFIFO queue.
	BehindQueueHead Reason = "BehindQueueHead"
	// WaitingForNodes means that the nodes have no room for the whole minimum.
	WaitingForNodes Reason = "WaitingForNodes"
	// WaitingForVictims means that room is reserved, and the pods in it have yet to exit.
	WaitingForVictims Reason = "WaitingForVictims"
	// Starting means that the gang is being placed or bound.
	Starting Reason = "Starting"
)
