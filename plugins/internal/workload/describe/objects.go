package describe

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

// chain is an operator's object, after the one that controls it, if any. It is empty where they cannot be read.
type chain []*operator.Object

// object is nil for an empty chain.
func (c chain) object() *operator.Object {
	if len(c) == 0 {
		return nil
	}
	return c[len(c)-1]
}

func (c chain) stopped() bool {
	return slices.ContainsFunc(c, func(o *operator.Object) bool { return o.Stopped })
}

func sourceOf(o *operator.Object) source { return annotation.On(o.Kind.Name, &o.ObjectMeta) }

// tiers has one for each object, since the upper one overrides what it has copied to the lower.
func (c chain) tiers() (tiers [][]source) {
	for _, o := range c {
		tiers = append(tiers, []source{sourceOf(o)})
	}
	return tiers
}

// find makes the gang wait for an object that should be cached and is not. gone is then true.
func (d *description) find(kind *operator.Kind, name string) (c chain, gone bool) {
	object, gone := d.findOne(kind, name)
	if object == nil {
		return nil, gone
	}
	c = chain{object}
	ref := metav1.GetControllerOfNoCopy(object)
	if above := d.Kinds.Of(ref); above != nil {
		if parent, _ := d.findOne(above, ref.Name); parent != nil {
			c = chain{parent, object}
		}
	}
	for _, o := range c {
		d.setHint(sourceOf(o), o.QueueField, o.Queue)
	}
	return c, false
}

func (d *description) findOne(kind *operator.Kind, name string) (object *operator.Object, gone bool) {
	d.reads = append(d.reads, workload.Name(kind.Name, d.key.Namespace, name))
	store := d.optional(kind.Resource)
	if store == nil {
		return nil, false
	}
	object, cached := workload.Named[*operator.Object](store, d.key.Namespace, name)
	switch {
	case !cached:
		d.awaitOwner(cluster.GangKey{Kind: kind.Name, Name: name})
	case object.Unreadable != "":
		d.refuse(v1alpha1.InvalidSpec, "%s %q cannot be read: %.*s", kind.Name, name, maxNote, object.Unreadable)
	case d.Devices != nil && slices.ContainsFunc(object.Parts, hasClaims):
		// A restart waits for no list, so that has to begin before.
		d.optional(workload.ClaimTemplates)
	}
	return object, !cached
}

// optional returns nil for a resource that is not cached, and makes the gang wait until that has been looked for: its
// CRD may have been installed a moment ago. A gang that has had a node must not lose its room over that.
func (d *description) optional(resource schema.GroupVersionResource) cache.Indexer {
	store := d.CacheOf(resource)
	if store == nil && d.Optional != nil && !d.Optional.Unavailable(resource, d.key) && d.fresh() {
		d.spec.Provisional = true
		d.refuse(v1alpha1.WaitingForMembers, "the gang depends on %s, which the scheduler has yet to list", resource.GroupResource())
	}
	return store
}

// findAs is findFor in a gang that is described as one kind. Its pods may have any labels.
func (d *description) findAs(kind *operator.Kind, pod *corev1.Pod) (c chain, gone bool) {
	if d.Kinds.MemberOf(pod).Kind != kind {
		return nil, false
	}
	return d.findFor(pod)
}

// findFor returns nothing for a pod of no operator, or one that its object has left behind.
func (d *description) findFor(pod *corev1.Pod) (c chain, gone bool) {
	member := d.Kinds.MemberOf(pod)
	if member.Kind == nil || d.orphaned(pod, &member) {
		return nil, false
	}
	return d.find(member.Kind, member.Object)
}

// orphaned reports whether the pod's Job, or the StatefulSet of its leaders, has no controller.
func (d *description) orphaned(pod *corev1.Pod, member *operator.Member) bool {
	var link metav1.Object
	var cached bool
	switch member.Kind {
	case operator.LeaderWorkerSet:
		link, cached = workload.Named[metav1.Object](d.StatefulSets, pod.Namespace, member.Object)
	case operator.JobSet:
		key, _ := workload.ControllerKey(pod)
		link, cached = workload.LookUp[metav1.Object](d.Jobs, key)
	}
	return cached && metav1.GetControllerOfNoCopy(link) == nil
}

// objectsOfAll is for a gang whose pods may belong to several operators' objects. It has the upper ones first.
func (d *description) objectsOfAll() [][]source {
	var upper, lower []source
	seen := sets.New[types.UID]()
	for _, p := range slices.Backward(d.pods) {
		if !p.Replaced && p.Role == "" || seen.Has(workload.ControllerUID(p.Object)) {
			continue
		}
		seen.Insert(workload.ControllerUID(p.Object))
		problem, provisional := d.spec.Problem, d.spec.Provisional
		c, gone := d.findFor(p.Object)
		if gone && !p.Waiting() {
			// The rest of the gang goes on without what was deleted.
			d.spec.Problem, d.spec.Provisional = problem, provisional
		}
		if len(c) > 0 {
			upper, lower = append(upper, sourceOf(c[0])), append(lower, sourceOf(c.object()))
		}
	}
	if upper == nil {
		return nil
	}
	return [][]source{upper, lower}
}

// readAbove finds the queue and the user for what an operator runs beside its gang, such as the Job that submits a RayJob,
// and for the pods of a kind that is not watched yet.
func (d *description) readAbove(owners ...*metav1.ObjectMeta) {
	if len(d.pods) == 0 {
		return
	}
	c, _ := d.findFor(d.pods[0].Object)
	if object := c.object(); object != nil && object.Divided != "" {
		d.warn(v1alpha1.InvalidSpec, "%s, so its pods start one by one: to make them a gang, state one value on the %s itself", object.Divided, object.Kind.Name)
	}
	for _, owner := range owners {
		ref := metav1.GetControllerOfNoCopy(owner)
		if kind := d.Kinds.Of(ref); kind != nil && c == nil {
			c, _ = d.find(kind, ref.Name)
		}
	}
	var err error
	if c != nil && !d.User.Set() {
		d.User, err = annotation.User(c.tiers()...)
		d.invalid(err)
	}
	if c != nil && !d.Queue.Set() {
		d.Queue, err = annotation.Queue(c.tiers()...)
		d.invalid(err)
		d.readHint(c.tiers()...)
	}
}

// ownBy leaves a PodGroup as the owner that it is.
func (d *description) ownBy(c chain) {
	if d.key.Kind != workload.KindPodGroup {
		d.own(c[0].Kind.Resource.GroupVersion().String(), sourceOf(c[0]))
	}
}

// madeByOperator describes the gang from its operator's object, if that owns the PodGroup. The object knows which pods
// come later, and what the PodGroup's minimum stands for.
func (d *description) madeByOperator(g *group) bool {
	if len(g.Meta.OwnerReferences) == 0 || len(d.pods) == 0 {
		return false
	}
	pod := d.pods[len(d.pods)-1].Object
	c, _ := d.findFor(pod)
	owns := func(o *operator.Object) bool {
		return slices.ContainsFunc(g.Meta.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == o.UID })
	}
	if !slices.ContainsFunc(c, owns) || len(c.object().Parts) == 0 {
		return false
	}
	switch key, _ := workload.JobSetKey(pod); {
	case c.object().Kind == operator.LeaderWorkerSet, c.object().Kind == operator.JobSet && !workload.IsCoscheduling(d.key):
		// It may have a PodGroup for each group or Job.
		return false
	case c.object().Kind == operator.JobSet:
		d.jobSet(key, g)
	default:
		d.operated(g)
	}
	return true
}
