package promises

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
)

func userIn(object metav1.Object) string {
	return strings.TrimSpace(object.GetAnnotations()[v1alpha1.UserAnnotation])
}

// user is whom a gang belongs to. One that states none belongs to its namespace, or to the user that this names: such
// gangs are added up only with each other.
type user struct{ name, namespace string }

func (u user) String() string { return cmp.Or(u.name, u.namespace) }

// user returns false unless the gang has certainly had the same one throughout.
func (g *gang) user() (_ user, known bool) {
	first, stated := g.members[0], sets.New[string]()
	for _, m := range g.members {
		// An operator's object, or the owner of a pod that names its gang, is not read for this.
		if unread := m.member.controller != "" && (m.member.key.kind != byOwner || len(g.owner) == 0); unread || m.changedUser {
			return user{}, false
		}
		stated.Insert(m.member.user)
	}
	if len(g.owner) > 0 && slices.ContainsFunc(g.owner, func(v version[owner]) bool { return v.value.user != "" }) {
		stated.Clear()
		for _, v := range g.owner {
			stated.Insert(v.value.user)
		}
	}
	name, _ := stated.PopAny()
	if name == "" {
		return user{namespace: first.name.Namespace}, stated.Len() == 0
	}
	return user{name: name}, stated.Len() == 0
}

// passedUserLimits finds the binds that took a user past a userLimit. It counts the pods that the scheduler bound itself,
// and their requests alone.
func (h *history) passedUserLimits(gangs map[*pod]*gang) (found []suspicion) {
	if !h.anyUserLimit() {
		return nil
	}
	users := map[*gang]user{}
	for g := range sets.New(slices.Collect(maps.Values(gangs))...) {
		if u, known := g.user(); known {
			users[g] = u
		}
	}
	running := map[user]sets.Set[*pod]{}
	for _, e := range h.ledger {
		switch u, known := users[gangs[e.pod]]; {
		case !known || e.pod.bind == 0:
		case e.refund:
			running[u].Delete(e.pod)
		default:
			if running[u] == nil {
				running[u] = sets.New[*pod]()
			}
			found = append(found, h.userLimitsPassedBy(e.pod, u, running[u].Insert(e.pod))...)
		}
	}
	return found
}

func (h *history) anyUserLimit() bool {
	for _, versions := range h.queues {
		if slices.ContainsFunc(versions, func(v version[v1alpha1.QueueSpec]) bool { return len(v.value.UserLimit) > 0 }) {
			return true
		}
	}
	return false
}

func (h *history) userLimitsPassedBy(p *pod, u user, running sets.Set[*pod]) (found []suspicion) {
	for _, queue := range h.ancestry(p.queue, p) {
		limits := highest(h.specsAtBind(queue, p), func(spec v1alpha1.QueueSpec) corev1.ResourceList { return spec.UserLimit })
		for _, name := range slices.Sorted(maps.Keys(limits)) {
			var sum resource.Quantity
			for other := range running {
				if slices.Contains(h.ancestry(other.queue, p), queue) {
					sum.Add(other.request[name])
				}
			}
			if limit := limits[name]; milli(p.request, name) > 0 && sum.Cmp(limit) > 0 {
				found = append(found, suspect(LimitIsALimit, p, p.bound+h.Lag,
					"its bind took user %q in queue %s to %s of %s, with a userLimit of %s", u, queue, &sum, name, &limit))
			}
		}
	}
	return found
}
