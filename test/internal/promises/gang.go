package promises

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	coschedulingv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
)

const unknown = math.MaxInt32

// gangKey names a gang: by a label's kind and value, or by a UID.
type gangKey struct{ kind, namespace, name string }

const (
	byOwner    = "owner"
	byPodGroup = "podgroup"
	byJobSet   = "jobset"
)

func ownerKey(uid types.UID) gangKey { return gangKey{kind: byOwner, name: string(uid)} }

// membership is what a pod itself says about its gang.
type membership struct {
	key        gangKey
	controller types.UID
	operated   operated
	settings
	queue, role, user string
	index             int
	// gradual is set if some members may appear only after others are bound.
	gradual bool
}

func membershipOf(p *corev1.Pod) membership {
	m := membership{
		key: gangKey{kind: "pod", name: string(p.UID)}, operated: operatorOf(p), gradual: mayComeLater(p),
		settings: settingsIn(p), queue: queueIn(p), user: userIn(p), role: roleOf(p), index: indexOf(p),
	}
	if controller := metav1.GetControllerOfNoCopy(p); controller != nil {
		m.key, m.controller = ownerKey(controller.UID), controller.UID
	}
	// The Job controller makes the PodGroup that it has created an owner of its pods.
	madeForItsJob := slices.ContainsFunc(p.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == "PodGroup" })
	switch labels := p.Labels; {
	case labels[coschedulingv1alpha1.PodGroupLabel] != "":
		m.key = gangKey{byPodGroup, p.Namespace, labels[coschedulingv1alpha1.PodGroupLabel]}
	case p.Spec.SchedulingGroup != nil && !madeForItsJob:
		m.key = gangKey{byPodGroup, p.Namespace, ptr.Deref(p.Spec.SchedulingGroup.PodGroupName, "")}
	case labels[v1alpha1.GangLabel] != "":
		m.key = gangKey{"gang", p.Namespace, labels[v1alpha1.GangLabel]}
	case m.operated != operated{}:
		m.key = m.operated.key
	}
	return m
}

func queueIn(object metav1.Object) string {
	annotations := object.GetAnnotations()
	return cmp.Or(annotations[v1alpha1.QueueAnnotation], annotations["scheduling.volcano.sh/queue-name"])
}

// owner is what a workload or a PodGroup says about its gang.
type owner struct {
	settings
	queue, user string
	desired     int
	// remaining is the completions that a Job has left.
	remaining    int
	gradual      bool
	hasTopology  bool
	protected    bool
	anySucceeded bool
	// startsLate means that its first index is not 0.
	startsLate bool
}

func (h *history) updateOwner(now time.Duration, object metav1.Object) {
	key, o := ownerKey(object.GetUID()), owner{settings: settingsIn(object), desired: unknown, remaining: unknown}
	o.queue, o.user, o.hasTopology = queueIn(object), userIn(object), hasTopology(object)
	o.protected = asksForProtection(object)
	switch object := object.(type) {
	case *appsv1.Deployment:
		o.desired, o.gradual = count(object.Spec.Replicas, 1), true
	case *appsv1.ReplicaSet:
		o.desired = count(object.Spec.Replicas, 1)
		if above := metav1.GetControllerOfNoCopy(object); above != nil {
			h.deployments[object.UID] = above.UID
			return
		}
	case *appsv1.StatefulSet:
		o.desired, o.gradual = count(object.Spec.Replicas, 1), object.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
		o.startsLate = object.Spec.Ordinals != nil && object.Spec.Ordinals.Start != 0
	case *appsv1.DaemonSet:
		o.desired = int(object.Status.DesiredNumberScheduled)
	case *batchv1.Job:
		completions := count(object.Spec.Completions, unknown)
		o.desired, o.remaining = min(count(object.Spec.Parallelism, 1), completions), completions-int(object.Status.Succeeded)
		o.anySucceeded = object.Status.Succeeded > 0
		if object.Status.FailedIndexes != nil {
			o.remaining -= int(object.Status.Failed) // No fewer pods have failed than indexes.
		}
	case *podGroup:
		key, o.minimum = gangKey{byPodGroup, object.Namespace, object.Name}, object.Spec.MinMember.String()
	case *schedulingv1beta1.PodGroup:
		key, o.minimum = gangKey{byPodGroup, object.Namespace, object.Name}, "1"
		if policy := object.Spec.SchedulingPolicy.Gang; policy != nil {
			o.minimum = strconv.Itoa(int(policy.MinCount))
		}
	}
	versions := h.owners[key]
	if n := len(versions); n > 0 {
		last := versions[n-1].value
		if last == o {
			return
		}
		if last.minimum != o.minimum || last.desired != o.desired {
			h.upsets = append(h.upsets, now)
		}
	}
	h.owners[key] = versions.with(now, revisionOf(object), o)
}

// removeOwner ends the protection that it has asked for. Its pods may outlive it for a moment.
func (h *history) removeOwner(now time.Duration, object metav1.Object) {
	key := ownerKey(object.GetUID())
	if versions := h.owners[key]; len(versions) > 0 {
		last := versions[len(versions)-1].value
		last.protected = false
		h.owners[key] = versions.with(now, revisionOf(object), last)
	}
}

func count(n *int32, otherwise int32) int { return int(ptr.Deref(n, otherwise)) }

// gang is all the pods that ever had one key.
type gang struct {
	members  []*pod
	owner    timeline[owner]
	operator []settings
}

// gangs returns the gang of each of Muster's pods. It is put together late, because a pod can be delivered
// before its owner.
func (h *history) gangs() map[*pod]*gang {
	byKey, byPod := map[gangKey]*gang{}, map[*pod]*gang{}
	for _, p := range h.pods {
		if !p.ours {
			continue
		}
		key := p.member.key
		if deployment, ok := h.deployments[p.member.controller]; ok && key.kind == byOwner {
			key = ownerKey(deployment)
		}
		if byKey[key] == nil {
			byKey[key] = &gang{owner: h.owners[key], operator: h.operators[p.member.operated.object]}
		}
		byKey[key].members = append(byKey[key].members, p)
		byPod[p] = byKey[key]
	}
	return byPod
}

// minimum returns the least that the minimum of a role, or of everyone, can have been for the scheduler, around a write
// to p. Once a gang has started, its minimum is no more than its owner wants.
func (g *gang) minimum(role string, p *pod, write revision, from, to time.Duration, started bool) int {
	if p.member.key == p.member.operated.key {
		return g.operatorsMinimum(p, role)
	}
	if kind := p.member.key.kind; kind != byOwner && kind != byPodGroup {
		return parseMinimum(p.member.minimum, role, unknown)
	}
	if len(g.owner.knowable(write, from)) == 0 {
		return parseMinimum("", role, unknown)
	}
	least := unknown
	for _, v := range g.owner {
		if v.until < from || v.from > to && v.revision > write {
			continue
		}
		least = min(least, parseMinimum(cmp.Or(v.value.minimum, p.member.minimum), role, v.value.desired), v.value.remaining)
		if started {
			least = min(least, v.value.desired)
		}
	}
	return least
}

// quorums returns everyone, and then each role that may have a minimum of its own.
func (g *gang) quorums(p *pod) []string {
	roles := sets.KeySet(byRole(p.member.minimum)).Insert(everyone)
	for _, v := range g.owner {
		roles = roles.Union(sets.KeySet(byRole(v.value.minimum)))
	}
	for _, said := range g.operator {
		roles = roles.Union(sets.KeySet(byRole(said.minimum)))
	}
	return sets.List(roles)
}

// short reports whether the pods that pass the test fall short of a minimum.
func (g *gang) short(p *pod, test func(*pod) bool, minimum func(role string) int) bool {
	return slices.ContainsFunc(g.quorums(p), func(role string) bool { return g.countIn(role, test) < minimum(role) })
}

func (g *gang) gradual(p *pod) bool {
	return p.member.gradual || len(g.owner) > 0 && g.owner[0].value.gradual
}

func (g *gang) count(test func(*pod) bool) int { return countOf(g.members, test) }

func (g *gang) countIn(role string, test func(*pod) bool) int {
	return g.count(func(m *pod) bool { return m.plays(role) && test(m) })
}

func (p *pod) plays(role string) bool { return role == everyone || role == p.member.role }

func countOf(pods []*pod, test func(*pod) bool) (n int) {
	for _, p := range pods {
		if test(p) {
			n++
		}
	}
	return n
}
