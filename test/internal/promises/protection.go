package promises

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
)

// protectedVictims finds the pods that were evicted although they are critical or not preemptible, or before their queue allows it.
func (h *history) protectedVictims(gangs map[*pod]*gang) (found []suspicion) {
	for _, victim := range h.victimsInOrder() {
		if victim.critical {
			found = append(found, suspect(NoEvictionInVain, victim, victim.evicted, "evicted, although it is critical to the system"))
		}
		g := gangs[victim]
		// The gang may have started before the watch did, or in a queue that protects it less.
		unknown := func(m *pod) bool { return m.bound != never && (m.bind == 0 || m.queue != victim.queue) }
		if !victim.displaced || g.count(unknown) > 0 {
			continue
		}
		started := slices.MinFunc(g.members, func(a, b *pod) int { return cmp.Compare(a.bound, b.bound) })
		if !victim.madeWay && h.notPreemptible(g, started, victim.eviction) {
			found = append(found, suspect(NoEvictionInVain, victim, victim.evicted+h.Lag, "evicted for another gang, although it is not preemptible"))
		}
		ran := victim.evicted - started.bound
		if owed := h.runtimeOwed(victim); ran+h.Lag < owed && !started.hasClaims {
			found = append(found, suspect(NoEvictionInVain, victim, victim.evicted, "evicted after %s, although queue %s lets it run for %s", ran, victim.queue, owed))
		}
	}
	return found
}

func asksForProtection(object metav1.Object) bool {
	return object.GetAnnotations()[v1alpha1.PreemptibleAnnotation] == "false"
}

// notPreemptible reports whether the gang has asked for protection until that write, and no change to a queue since its first
// bind can have taken that away.
func (h *history) notPreemptible(g *gang, first *pod, until revision) bool {
	for _, versions := range h.queues {
		if last := versions[len(versions)-1]; last.from > first.bound-h.Lag || last.until != never {
			return false
		}
	}
	if len(g.owner) > 0 && first.member.key.kind == byOwner {
		exposed := func(v version[owner]) bool { return !v.value.protected && v.revision <= until }
		return g.owner[0].value.protected && !slices.ContainsFunc(g.owner, exposed)
	}
	return g.count(func(m *pod) bool { return m.exposed || m.member.controller != "" }) == 0
}

// runtimeOwed is the least time that the victim's own queue can have given it. A parent may only add to a minRuntime,
// and only shorten a maxRuntime.
func (h *history) runtimeOwed(victim *pod) time.Duration {
	specs := h.queues[victim.queue].knowable(victim.eviction, victim.evicted-h.Lag)
	if len(specs) != 1 || h.deletedBy(victim.queue, victim.evicted+h.Lag) {
		return 0
	}
	owed := durationOf(specs[0].MinRuntime)
	if victim.madeWay && specs[0].Parent == "" {
		return max(owed, durationOf(specs[0].MaxRuntime))
	}
	return owed
}

func durationOf(d *metav1.Duration) time.Duration { return ptr.Deref(d, metav1.Duration{}).Duration }
