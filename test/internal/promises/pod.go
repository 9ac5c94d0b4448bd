package promises

import (
	"slices"
	"sort"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
)

// pod is the life of one pod.
type pod struct {
	name     types.NamespacedName
	uid      types.UID
	ours     bool
	priority int32
	member   membership
	// object is its latest state, until it has ended.
	object *corev1.Pod

	// arrived is when it was first free of scheduling gates.
	arrived time.Duration
	bound   time.Duration
	// evicted is when Muster marked it as a victim.
	evicted time.Duration
	// leaving is when it began to terminate, or ended.
	leaving time.Duration
	// ended is when it finished or was gone.
	ended     time.Duration
	succeeded bool

	node string
	// boundTo is the node as it was at the bind, or nil if it was not known.
	boundTo *corev1.Node
	// bind is the write that bound it. It is zero unless the watch delivered that very write.
	bind revision
	// eviction is the same for the write that marked it as a victim.
	eviction    revision
	queue, pool string
	// nodesPool is nil if the node was not known at the bind.
	nodesPool  *string
	backfilled bool
	// request is the least that it has asked for since it was bound, so that a resize raises no alarm.
	request corev1.ResourceList
	// peak is the most that it has ever asked for.
	peak corev1.ResourceList
	// hasClaims means that it can be placed, and so charged, long before it is bound.
	hasClaims bool

	// changedUser means that its annotation was edited.
	changedUser bool
	// exposed means that at some time it did not ask for protection itself.
	exposed bool

	// nominated means that room was made for it at some time.
	nominated bool
	// critical means that it is never a victim.
	critical bool
	// madeWay means that it was evicted at its maxRuntime, and displaced that it was for any other gang.
	madeWay, displaced bool
	// reclaimed means that it was evicted for another queue's guarantee.
	reclaimed bool
	// longGrace is from when until when it was terminating with more than MaxGracePeriod.
	longGrace struct{ from, until time.Duration }

	silence silence
}

// entry charges a pod, or gives its charge back.
type entry struct {
	pod    *pod
	refund bool
}

func (e entry) time() time.Duration {
	if e.refund {
		return e.pod.ended
	}
	return e.pod.bound
}

// updatePod records a state of a pod. It is live if it comes from the watch, and not from a list.
func (h *history) updatePod(now time.Duration, object *corev1.Pod, live bool) *pod {
	h.newestPod = max(h.newestPod, revisionOf(object))
	p, known := h.podsByUID[object.UID]
	if !known {
		p = h.addPod(object)
	}
	if p.ended == never {
		p.object, p.changedUser = object, p.changedUser || userIn(object) != p.member.user
		p.exposed, p.nominated = p.exposed || !asksForProtection(object), p.nominated || object.Status.NominatedNodeName != ""
	}
	if len(object.Spec.SchedulingGates) == 0 {
		p.arrived = min(p.arrived, now)
	}
	if object.Spec.NodeName != "" && p.bound == never {
		h.recordBind(now, p, object, live && known)
	} else if p.ours && p.bound != never && object.Generation > 1 {
		p.resize(withPool(requestOf(object), p.pool))
	}
	if p.evicted == never && h.isVictim(object) {
		p.evicted, p.reclaimed = now, evictionSays(object, "takes back its guarantee")
		p.madeWay, p.displaced = evictionSays(object, "maxRuntime"), evictionSays(object, "preempted by") && object.DeletionTimestamp == nil
		if live {
			p.eviction = revisionOf(object)
		}
	}
	if object.DeletionTimestamp != nil {
		p.leaving = min(p.leaving, now)
		h.recordGrace(now, p, object)
	}
	if phase := object.Status.Phase; phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		p.succeeded = phase == corev1.PodSucceeded
		h.end(now, p)
	}
	p.silence.observe(now, p.waitsAt(now), object)
	return p
}

func (h *history) addPod(object *corev1.Pod) *pod {
	p := &pod{
		name:      types.NamespacedName{Namespace: object.Namespace, Name: object.Name},
		uid:       object.UID,
		ours:      slices.Contains(h.SchedulerNames, object.Spec.SchedulerName),
		priority:  ptr.Deref(object.Spec.Priority, 0),
		member:    membershipOf(object),
		request:   requestOf(object),
		peak:      requestOf(object),
		hasClaims: hasClaims(object),
		critical:  object.Namespace == metav1.NamespaceSystem && strings.HasPrefix(object.Spec.PriorityClassName, "system-"),
		arrived:   never, bound: never, evicted: never, leaving: never, ended: never,
		silence: silence{since: never},
	}
	p.longGrace.from, p.longGrace.until = never, never
	h.pods, h.podsByUID[object.UID] = append(h.pods, p), p
	return p
}

func (h *history) recordBind(now time.Duration, p *pod, object *corev1.Pod, seen bool) {
	p.bound, p.node, p.boundTo = now, object.Spec.NodeName, h.nodes[object.Spec.NodeName]
	if h.podsListed && (!p.ours || !seen) {
		h.upsets = append(h.upsets, now)
	}
	if !p.ours {
		return
	}
	p.member = membershipOf(object)
	p.queue = object.Annotations[v1alpha1.AdmittedQueueAnnotation]
	p.backfilled = object.Annotations[v1alpha1.BackfillUntilAnnotation] != ""
	p.pool = object.Annotations[v1alpha1.AdmittedPoolAnnotation]
	if pool, known := h.poolOf(p.node); known {
		p.nodesPool = &pool
	}
	p.request, p.peak = withPool(requestOf(object), p.pool), withPool(p.peak, p.pool)
	if seen {
		p.bind = revisionOf(object)
	} else if p.queue == "" && p.member.controller == "" {
		p.queue = object.Annotations[v1alpha1.QueueAnnotation]
	}
	h.ledger = append(h.ledger, entry{pod: p})
}

func (p *pod) resize(request corev1.ResourceList) {
	for name, least := range p.request {
		if amount := request[name]; amount.Cmp(least) < 0 {
			p.request[name] = amount
		}
	}
	for name, amount := range request {
		if amount.Cmp(p.peak[name]) > 0 {
			p.peak[name] = amount
		}
	}
}

func hasClaims(object *corev1.Pod) bool {
	return len(object.Spec.ResourceClaims) > 0 || claimsVolumes(object)
}

func claimsVolumes(object *corev1.Pod) bool {
	return slices.ContainsFunc(object.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil || v.Ephemeral != nil
	})
}

func requestOf(object *corev1.Pod) corev1.ResourceList {
	request := resourcehelper.PodRequests(object, resourcehelper.PodResourcesOptions{})
	request[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return request
}

// isVictim tells Muster's victims from kube-scheduler's, whose message begins with the name of its profile.
func (h *history) isVictim(object *corev1.Pod) bool {
	return slices.ContainsFunc(object.Status.Conditions, func(c corev1.PodCondition) bool {
		profile, _, stock := strings.Cut(c.Message, ": preempting to accommodate a higher priority")
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue &&
			c.Reason == corev1.PodReasonPreemptionByScheduler && (!stock || slices.Contains(h.SchedulerNames, profile))
	})
}

func (h *history) end(now time.Duration, p *pod) {
	if p.ended != never {
		return
	}
	p.ended, p.leaving, p.object = now, min(p.leaving, now), nil
	p.silence.end(now)
	if p.ours && p.bound != never {
		h.ledger = append(h.ledger, entry{pod: p, refund: true})
	}
}

func (h *history) replacePods(now time.Duration, objects []metav1.Object) {
	listed := map[*pod]bool{}
	for _, object := range objects {
		listed[h.updatePod(now, object.(*corev1.Pod), false)] = true
	}
	for _, p := range h.pods {
		if !listed[p] {
			h.end(now, p)
		}
	}
	if h.podsListed {
		h.gaps = append(h.gaps, now)
	}
	h.podsListed = true
}

func (p *pod) waitsAt(t time.Duration) bool {
	return p.ours && p.arrived <= t && p.bound > t && p.leaving > t
}

// outranks reports whether p might have the right to evict other. Guarantees are not looked at.
func (p *pod) outranks(other *pod) bool {
	return p.priority > other.priority || p.queue != other.queue || other.backfilled || other.madeWay
}

// anyBound reports whether a pod of Muster's that was bound in that time passes the test.
func (h *history) anyBound(from, to time.Duration, test func(*pod) bool) bool {
	first := sort.Search(len(h.ledger), func(i int) bool { return h.ledger[i].time() >= from })
	for _, e := range h.ledger[first:] {
		if e.time() > to {
			break
		}
		if !e.refund && test(e.pod) {
			return true
		}
	}
	return false
}
