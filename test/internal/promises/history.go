package promises

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
)

// never is the time of what has not happened. It is far enough from the largest duration to be added to.
const never = time.Duration(math.MaxInt64 / 2)

// revision is a resourceVersion. With one etcd behind the API server, they order the writes to all resources.
type revision uint64

func revisionOf(object metav1.Object) revision {
	r, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64) // An object without one comes first.
	return revision(r)
}

// history is all that the watches have delivered. Times are those of the observer's clock, at delivery.
type history struct {
	Options

	pods      []*pod
	podsByUID map[types.UID]*pod
	newestPod revision
	// ledger has the binds of Muster's pods and the ends of those pods, in the order of the pod watch.
	ledger []entry

	queues map[string]timeline[v1alpha1.QueueSpec]
	// reserved is each queue's status.reserved.
	reserved  map[string]timeline[corev1.ResourceList]
	owners    map[gangKey]timeline[owner]
	operators map[types.NamespacedName][]settings
	// deployments maps a ReplicaSet to what is above it: a Deployment, or the like of an Argo Rollout.
	deployments map[types.UID]types.UID
	nodes       map[string]*corev1.Node
	// devices is by pod, then by claim, and then by the device's name. extendedNames is by class.
	devices       map[types.UID]map[types.UID]map[string]device
	extendedNames map[string]string
	// asks has the classes of the devices that each pod asks for, by pod and then by claim. It has only plain claims.
	asks map[types.UID]map[types.UID][]string

	// upsets are the times of what can spoil a plan through no fault of the scheduler: a change to a node, a
	// queue or a minimum, or a pod that somebody else placed.
	upsets []time.Duration
	// gaps are the times at which the pods were listed again, with events lost.
	gaps       []time.Duration
	podsListed bool
	// lastEvent is when a watch last delivered anything.
	lastEvent time.Duration
}

func newHistory(options Options) *history {
	return &history{
		Options:       options,
		podsByUID:     map[types.UID]*pod{},
		queues:        map[string]timeline[v1alpha1.QueueSpec]{},
		reserved:      map[string]timeline[corev1.ResourceList]{},
		owners:        map[gangKey]timeline[owner]{},
		operators:     map[types.NamespacedName][]settings{},
		deployments:   map[types.UID]types.UID{},
		nodes:         map[string]*corev1.Node{},
		devices:       map[types.UID]map[types.UID]map[string]device{},
		asks:          map[types.UID]map[types.UID][]string{},
		extendedNames: map[string]string{},
	}
}

func (h *history) update(now time.Duration, object metav1.Object) {
	h.lastEvent = now
	switch object := object.(type) {
	case *corev1.Pod:
		h.updatePod(now, object, true)
	case *corev1.Node:
		h.updateNode(now, object)
	case *v1alpha1.Queue:
		h.updateQueue(now, object)
		h.updateReserved(now, object)
	case *resourcev1.ResourceClaim:
		h.updateClaim(object)
	case *resourcev1.DeviceClass:
		h.extendedNames[object.Name] = ptr.Deref(object.Spec.ExtendedResourceName, "")
	case *metav1.PartialObjectMetadata:
		h.updateOperator(object)
	default:
		h.updateOwner(now, object)
	}
}

func (h *history) remove(now time.Duration, object metav1.Object) {
	h.lastEvent = now
	switch object := object.(type) {
	case *corev1.Pod:
		h.end(now, h.updatePod(now, object, true))
	case *corev1.Node:
		delete(h.nodes, object.Name)
		h.upsets = append(h.upsets, now)
	case *v1alpha1.Queue:
		h.queues[object.Name].close(now)
		h.reserved[object.Name].close(now)
		h.upsets = append(h.upsets, now)
	default:
		h.removeOwner(now, object)
	}
}

// replace takes a whole list of one kind.
func (h *history) replace(now time.Duration, kind runtime.Object, objects []metav1.Object) {
	h.lastEvent = now
	names := map[string]bool{}
	for _, object := range objects {
		names[object.GetName()] = true
	}
	switch kind.(type) {
	case *corev1.Pod:
		h.replacePods(now, objects)
		return
	case *corev1.Node:
		for name, node := range h.nodes {
			if !names[name] {
				h.remove(now, node)
			}
		}
	case *v1alpha1.Queue:
		for name, versions := range h.queues {
			if !names[name] {
				versions.close(now)
				h.reserved[name].close(now)
			}
		}
	}
	for _, object := range objects {
		h.update(now, object)
	}
}

func (h *history) updateNode(now time.Duration, node *corev1.Node) {
	old := h.nodes[node.Name]
	if old != nil && (old.UID != node.UID || !maps.Equal(old.Labels, node.Labels) || !equality.Semantic.DeepEqual(old.Spec, node.Spec) ||
		!equality.Semantic.DeepEqual(old.Status.Allocatable, node.Status.Allocatable)) {
		h.upsets = append(h.upsets, now)
	}
	h.nodes[node.Name] = node
}

func (h *history) updateQueue(now time.Duration, queue *v1alpha1.Queue) {
	versions := h.queues[queue.Name]
	if versions == nil && queue.Name == v1alpha1.DefaultQueue && h.podsListed {
		// It was there, unlimited, before it was created.
		versions = versions.with(0, 0, v1alpha1.QueueSpec{})
	}
	if n := len(versions); n > 0 && versions[n-1].until == never {
		if equality.Semantic.DeepEqual(versions[n-1].value, flattened(queue.Spec)) {
			return
		}
		h.upsets = append(h.upsets, now)
	}
	h.queues[queue.Name] = versions.with(now, revisionOf(queue), flattened(queue.Spec))
}

// excused reports whether a plan may have been spoilt, or its outcome missed, in that time.
func (h *history) excused(from, to time.Duration) bool {
	return anyWithin(h.upsets, from, to) || anyWithin(h.gaps, from, to)
}

func anyWithin(sorted []time.Duration, from, to time.Duration) bool {
	i, _ := slices.BinarySearch(sorted, from)
	return i < len(sorted) && sorted[i] <= to
}

// timeline is the versions of one object, oldest first.
type timeline[T any] []version[T]

type version[T any] struct {
	value       T
	revision    revision
	from, until time.Duration
}

func (t timeline[T]) with(now time.Duration, r revision, value T) timeline[T] {
	t.close(now)
	return append(t, version[T]{value: value, revision: r, from: now, until: never})
}

func (t timeline[T]) close(now time.Duration) {
	if len(t) > 0 {
		t[len(t)-1].until = min(t[len(t)-1].until, now)
	}
}

// knowable returns the versions that the scheduler can have acted on in a write: those written before it, and
// not replaced until since.
func (t timeline[T]) knowable(write revision, since time.Duration) (values []T) {
	for _, v := range t {
		if v.revision <= write && v.until >= since {
			values = append(values, v.value)
		}
	}
	return values
}
