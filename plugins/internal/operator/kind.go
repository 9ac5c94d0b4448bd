// Package operator reads the objects and the pods of the operators that run gangs. It has small types of its own for
// them, so that no operator's module is part of the scheduler.
package operator

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Kind is a kind of operator's object.
type Kind struct {
	Name     string
	Resource schema.GroupVersionResource
	// read fills in an Object that has its metadata.
	read func(o *Object, data []byte) error
	// described is nil for the kinds that are built in.
	described *Description
}

func resourceOf(group, version, resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: version, Resource: resource}
}

// The kinds that are built in. A TrainJob and a RayJob have no pods of their own, but own a JobSet and a RayCluster.
var (
	LeaderWorkerSet  = &Kind{Name: "LeaderWorkerSet", Resource: resourceOf("leaderworkerset.x-k8s.io", "v1", "leaderworkersets"), read: decoded(readLeaderWorkerSet)}
	JobSet           = &Kind{Name: "JobSet", Resource: resourceOf("jobset.x-k8s.io", "v1alpha2", "jobsets"), read: decoded(readJobSet)}
	MPIJob           = &Kind{Name: "MPIJob", Resource: resourceOf("kubeflow.org", "v2beta1", "mpijobs"), read: decoded(readMPIJob)}
	pyTorchJob       = &Kind{Name: "PyTorchJob", Resource: resourceOf("kubeflow.org", "v1", "pytorchjobs"), read: decoded(readPyTorchJob)}
	TrainJob         = &Kind{Name: "TrainJob", Resource: resourceOf("trainer.kubeflow.org", "v1alpha1", "trainjobs"), read: decoded(readTrainJob)}
	RayCluster       = &Kind{Name: "RayCluster", Resource: resourceOf("ray.io", "v1", "rayclusters"), read: decoded(readRayCluster)}
	RayJob           = &Kind{Name: "RayJob", Resource: resourceOf("ray.io", "v1", "rayjobs"), read: decoded(readRayJob)}
	SparkApplication = &Kind{Name: "SparkApplication", Resource: resourceOf("sparkoperator.k8s.io", "v1beta2", "sparkapplications"), read: decoded(readSparkApplication)}

	builtIn = []*Kind{LeaderWorkerSet, JobSet, MPIJob, pyTorchJob, TrainJob, RayCluster, RayJob, SparkApplication}
)

func decoded[T any](read func(*Object, *T) error) func(*Object, []byte) error {
	return func(o *Object, data []byte) error {
		var stored T
		if err := utiljson.Unmarshal(data, &stored); err != nil {
			return err
		}
		return read(o, &stored)
	}
}

// Is reports whether the reference is to an object of the kind, in any version.
func (k *Kind) Is(ref *metav1.OwnerReference) bool {
	return ref != nil && ref.Kind == k.Name && schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group == k.Resource.Group
}

// Read never fails: what it cannot decode concerns that object's gang alone.
func (k *Kind) Read(meta *metav1.ObjectMeta, data []byte) *Object {
	o := &Object{ObjectMeta: *meta, Kind: k}
	o.ManagedFields = nil
	if err := k.read(o, data); err != nil {
		o.Parts, o.Unreadable = nil, err.Error()
	}
	if k != LeaderWorkerSet && k != JobSet {
		o.Divided = division(o)
	}
	o.Stopped = o.Stopped || o.DeletionTimestamp != nil
	return o
}

// Kinds has those that are built in, and those that were described. The zero value has the first.
type Kinds struct{ described []*Kind }

// All is for watching them.
func (k Kinds) All() []*Kind { return slices.Concat(builtIn, k.described) }

// Of returns nil for a reference to any other kind.
func (k Kinds) Of(ref *metav1.OwnerReference) *Kind {
	for _, kinds := range [][]*Kind{builtIn, k.described} {
		if i := slices.IndexFunc(kinds, func(kind *Kind) bool { return kind.Is(ref) }); i >= 0 {
			return kinds[i]
		}
	}
	return nil
}

// Object is what an operator's object says about its gang.
type Object struct {
	metav1.ObjectMeta
	Kind *Kind
	// Unreadable is the error of decoding it, if any.
	Unreadable string
	// Divided says, if so, which of its templates ask for what one gang cannot give. Its pods then go by themselves.
	Divided string
	// Stopped means that the operator will create no more pods.
	Stopped bool
	// Completes means that a pod that has succeeded is not replaced.
	Completes bool
	// Queue is the value of QueueField, which is the operator's own way to name one.
	Queue, QueueField string
	// ActiveDeadlineSeconds is after how long the operator ends all pods.
	ActiveDeadlineSeconds *int64
	// Minimum is for all parts together, beside their own.
	Minimum int
	Parts   []Part
}

// Part is the pods that an object makes from one template.
type Part struct {
	// Role is the operator's name for it.
	Role string
	// Size is how many pods it has at once, and Minimum how many of them it needs.
	Size, Minimum int
	// Elastic means that the workload itself may ask for more or fewer pods than Size.
	Elastic bool
	Leads   bool
	// Later means that its pods are created only once others have started.
	Later bool
	// Awaited means that a later part is created only once all of its pods run, whatever its Minimum.
	Awaited bool
	// Replica is how many of its pods belong together: those of one Job, or the hosts of one Ray worker.
	Replica int
	// FirstIndex is the index of its first pod.
	FirstIndex int
	// Template has the operator's labels too. It is nil only in a described kind, and never for pods that come Later.
	Template *corev1.PodTemplateSpec
	// Path is where the object has all of that template, if it is one that Kubernetes would take as it is.
	Path []string
	// Jobs is nil outside a JobSet.
	Jobs *Jobs
}

// Part returns nil if the object has none of that role.
func (o *Object) Part(role string) *Part {
	if i := slices.IndexFunc(o.Parts, func(p Part) bool { return p.Role == role }); i >= 0 {
		return &o.Parts[i]
	}
	return nil
}

// Reference is as the object's pods would have it.
func (o *Object) Reference() *metav1.OwnerReference {
	return metav1.NewControllerRef(o, o.Kind.Resource.GroupVersion().WithKind(o.Kind.Name))
}

// condition is the part of one that all operators agree on.
type condition struct {
	Type   string                 `json:"type"`
	Status metav1.ConditionStatus `json:"status"`
}

func holds(conditions []condition, types ...string) bool {
	return slices.ContainsFunc(conditions, func(c condition) bool { return c.Status == metav1.ConditionTrue && slices.Contains(types, c.Type) })
}

// mostPods keeps sums and products of sizes far from overflow. It is well above the largest minimum.
const mostPods = 1 << 24

// count reads a number of pods, which a CRD may let be absent, negative or huge.
func count(n *int64, absent int) int {
	if n == nil {
		return absent
	}
	return int(max(0, min(*n, mostPods)))
}
