package workload

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/composite"
)

// Owners is the informers' caches that gangs are described from. Nothing here asks the API server.
type Owners struct {
	Namespaces, Deployments, StatefulSets, DaemonSets cache.Store
	// These have the indexers of the same name.
	ReplicaSets, Jobs cache.Indexer
	// FinishedPods has one cache for each scheduler name.
	FinishedPods []cache.Indexer
	// These are nil while the cluster does not serve them.
	CoschedulingGroups, NativeGroups cache.Indexer
	Queues                           cache.Store

	// Profiles has the scheduler names that are Muster's.
	Profiles sets.Set[string]
	Kinds    operator.Kinds
	// Optional has the operators' objects and revisions, the CompositePodGroups and the ClaimTemplates.
	Optional Optional
	Scales   Scales
	// Devices is nil without DRA.
	Devices Devices
	// Siblings has to be cleared when a CompositePodGroup or a child of one changes.
	Siblings composite.Siblings
}

// Devices is what DRA would give a pod.
type Devices interface {
	// ReadTemplate adds them to the spec of a pod that does not exist yet. templates has its ResourceClaimTemplates by name,
	// and coming those of its ResourceClaims that do not exist yet either. The error is for a ResourceClaim that is missing.
	ReadTemplate(spec *cluster.PodSpec, templates, coming map[string]*resourcev1.ResourceClaimSpec) error
}

// ClaimTemplates is the optional resource that the claims of pods to come are read from.
var ClaimTemplates = resourcev1.SchemeGroupVersion.WithResource("resourceclaimtemplates")

// Optional is the resources that the cluster may not serve, or not let the scheduler read.
type Optional interface {
	// Cache is nil unless it is filled and kept current.
	Cache(schema.GroupVersionResource) cache.Indexer
	// Unavailable reports whether the resource was found to be so after the gang first asked. If not, the gang is
	// described again once it has been looked for.
	Unavailable(schema.GroupVersionResource, cluster.GangKey) bool
}

// Scales is the scale subresources of the owners that are not watched.
type Scales interface {
	// Read returns what is known so far. The gang is described again when that changes.
	Read(gang cluster.GangKey, owner *metav1.OwnerReference, pods int) Scale
}

// Scale is how many pods an owner wants, or else in Unknown why that is not known.
type Scale struct {
	Replicas int
	Unknown  string
}

// CacheOf is nil for an optional resource that is not watched.
func (o *Owners) CacheOf(resource schema.GroupVersionResource) cache.Indexer {
	if o.Optional == nil {
		return nil
	}
	return o.Optional.Cache(resource)
}

// Name stands in for the UID of an object that gangs refer to by name, and that may not exist.
func Name(kind, namespace, name string) types.UID {
	return types.UID(kind + "/" + namespace + "/" + name)
}

// QueueName is the Name of a Queue.
func QueueName(name string) types.UID { return Name("Queue", "", name) }

// GroupName is the Name of a Kubernetes PodGroup.
func GroupName(namespace, name string) types.UID { return Name("PodGroup", namespace, name) }

// TreesName is the Name of all CompositePodGroups of a namespace and their children.
func TreesName(namespace string) types.UID { return Name("CompositePodGroup", namespace, "") }

// ClaimName is the Name of a ResourceClaim, and of a ResourceClaimTemplate that is called the same.
func ClaimName(namespace, name string) types.UID { return Name("ResourceClaim", namespace, name) }

// DevicesName is the Name of all device classes and their devices.
var DevicesName = Name("DeviceClass", "", "")

const byGang = "muster.dev/gang"

func indexKey(key cluster.GangKey) string {
	return key.Kind + "/" + key.Namespace + "/" + key.Name + "/" + string(key.UID)
}

func indexer[T metav1.Object](keys func(T) []cluster.GangKey) cache.Indexers {
	return cache.Indexers{byGang: func(object any) (values []string, _ error) {
		for _, key := range keys(object.(T)) {
			values = append(values, indexKey(key))
		}
		return values, nil
	}}
}

func only(key cluster.GangKey, has bool) []cluster.GangKey {
	if !has {
		return nil
	}
	return []cluster.GangKey{key}
}

// The indexers that Owners needs.
var (
	ReplicaSetIndexers = indexer(func(set *appsv1.ReplicaSet) []cluster.GangKey { return only(aboveReplicaSet(set)) })
	JobIndexers        = indexer(func(job *batchv1.Job) []cluster.GangKey { return only(JobSetKey(job)) })
)

// FinishedPodIndexers depends on the Kinds, so those have to be set first.
func (o *Owners) FinishedPodIndexers() cache.Indexers { return indexer(o.possibleKeys) }

// Named finds nothing in a store that is nil.
func Named[T metav1.Object](store cache.Store, namespace, name string) (object T, found bool) {
	if store == nil {
		return object, false
	}
	item, found, _ := store.GetByKey(cache.NewObjectName(namespace, name).String()) // An informer's store never fails.
	if found {
		object = item.(T)
	}
	return object, found
}

// LookUp does not take an object for another of the same name.
func LookUp[T metav1.Object](store cache.Store, key cluster.GangKey) (T, bool) {
	object, found := Named[T](store, key.Namespace, key.Name)
	return object, found && object.GetUID() == key.UID
}

// OfGang is for a cache with one of the indexers here.
func OfGang[T metav1.Object](indexer cache.Indexer, key cluster.GangKey) []T {
	items, _ := indexer.ByIndex(byGang, indexKey(key)) // It fails only without the index.
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = item.(T)
	}
	return objects
}

func (o *Owners) replicaSet(key cluster.GangKey) (*appsv1.ReplicaSet, bool) {
	if key.Kind != KindReplicaSet {
		return nil, false
	}
	return LookUp[*appsv1.ReplicaSet](o.ReplicaSets, key)
}

// Finished returns a gang's pods that have succeeded or failed.
func (o *Owners) Finished(key cluster.GangKey) (pods []*corev1.Pod) {
	for _, indexer := range o.FinishedPods {
		pods = append(pods, OfGang[*corev1.Pod](indexer, key)...)
	}
	return pods
}

// CoschedulingGroup returns nil if the gang has none.
func (o *Owners) CoschedulingGroup(key cluster.GangKey) *OperatorGroup {
	group, _ := Named[*OperatorGroup](o.CoschedulingGroups, key.Namespace, key.Name)
	return group
}

func (o *Owners) object(kind *operator.Kind, namespace, name string) (*operator.Object, bool) {
	return Named[*operator.Object](o.CacheOf(kind.Resource), namespace, name)
}

// OlderFirst orders any two objects.
func OlderFirst(a, b *metav1.ObjectMeta) int {
	if c := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}
