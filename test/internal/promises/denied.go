package promises

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// deniedGuarantees finds the gangs that wait in a cluster at rest, although their queue's guarantee covers them and
// they would fit in the room of queues that are guaranteed nothing. It judges only where arithmetic settles that.
func (h *history) deniedGuarantees(gangs map[*pod]*gang) (found []suspicion) {
	var contenders []*gang
	for _, p := range h.pods {
		if p.excusesWaits() {
			return nil
		}
		if g := gangs[p]; p.ours && p == g.members[0] && h.mayKeepGuaranteedRoom(g) {
			contenders = append(contenders, g)
		}
	}
	// Of two, either may be waiting for what is kept for the other.
	if len(contenders) != 1 || slices.ContainsFunc(slices.Collect(maps.Values(h.nodes)), isUnreachable) {
		return nil
	}
	g := contenders[0]
	first := g.members[0]
	queue, size := g.queueOf(first), g.size()
	spec, ok := h.standaloneQueue(queue)
	if !ok || !h.waitsPlainly(g) {
		return nil
	}
	cost := h.mostCost(first)
	for _, at := range h.sites(spec) {
		if h.covers(at, queue, cost, size) && h.within(spec.Limit, queue, withPool(cost, at.pool), size) && h.roomFor(first, at) >= size {
			return []suspicion{suspect(GuaranteeIsAGuarantee, first, h.lastEvent+h.Patience,
				"waited for %s within the guarantee of queue %s, although it would fit in borrowed room", h.Patience, queue)}
		}
	}
	return nil
}

// excusesWaits reports whether the pod is a fair reason to wait: it is leaving within the bound, or another scheduler may
// have room planned for it.
func (p *pod) excusesWaits() bool {
	if p.ended != never {
		return false
	}
	if p.bound == never {
		return !p.ours && p.object.Status.NominatedNodeName != ""
	}
	hasLongGrace := p.longGrace.from != never && p.longGrace.until == never
	return p.leaving != never && !hasLongGrace
}

func isUnreachable(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable }) ||
		slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		})
}

// mayKeepGuaranteedRoom reports whether the gang may have more than its running pods, in room that cannot be reclaimed.
func (h *history) mayKeepGuaranteedRoom(g *gang) bool {
	if g.count(func(m *pod) bool { return !h.guaranteedNothing(g.queueOf(m)) }) == 0 {
		return false
	}
	running := g.count(func(m *pod) bool { return m.bound != never && m.leaving == never })
	waiting := g.count(func(m *pod) bool { return m.bound == never && m.leaving == never })
	lost := g.count(func(m *pod) bool { return m.bound != never && m.leaving != never && !m.succeeded })
	hasMinResources := g.members[0].member.key.kind == byPodGroup
	return waiting > 0 || lost > 0 || running > 0 && (hasMinResources || g.members[0].member.gradual || running < g.size())
}

// size is the most pods that the gang can need at once.
func (g *gang) size() int {
	size := max(len(g.members), parseMinimum(g.members[0].member.minimum, everyone, unknown))
	if n := len(g.owner); n > 0 {
		size = max(size, g.owner[n-1].value.desired)
	}
	return size
}

// queueOf returns the queue that a member is charged to or asks for. It is empty if the namespace decides, or if the
// member and its owner disagree.
func (g *gang) queueOf(p *pod) string {
	if p.bound != never {
		return p.queue
	}
	var owners string
	if n := len(g.owner); n > 0 {
		owners = g.owner[n-1].value.queue
	} else if p.member.controller != "" || p.member.key.kind == byPodGroup {
		return ""
	}
	if owners != "" && p.member.queue != "" && owners != p.member.queue {
		return ""
	}
	return cmp.Or(owners, p.member.queue)
}

// standaloneQueue returns the spec of a queue that exists, and has neither a parent nor children.
func (h *history) standaloneQueue(name string) (spec v1alpha1.QueueSpec, ok bool) {
	for other, versions := range h.queues {
		switch last := versions[len(versions)-1]; {
		case last.until != never:
		case last.value.Parent == name:
			return spec, false
		case other == name:
			spec, ok = last.value, last.value.Parent == ""
		}
	}
	return spec, ok
}

func (h *history) guaranteedNothing(queue string) bool {
	spec, ok := h.standaloneQueue(queue)
	return ok && len(spec.Guaranteed) == 0
}

// waitsPlainly reports whether the members are alike, have never run, may evict, and lack nothing but room on nodes.
func (h *history) waitsPlainly(g *gang) bool {
	first := g.members[0]
	if n := len(g.owner); first.member.key.kind == byPodGroup || first.member.gradual || n > 0 && g.owner[n-1].value.hasTopology {
		return false
	}
	return !slices.ContainsFunc(g.members, func(m *pod) bool {
		if m.bound != never || m.leaving != never {
			return true
		}
		alike := maps.Equal(m.object.Spec.NodeSelector, first.object.Spec.NodeSelector) && maps.EqualFunc(h.mostCost(m), h.mostCost(first), resource.Quantity.Equal)
		return !alike || !h.claimsPlainly(m) || !isPlain(m.object) || !waitsForRoom(m.object)
	})
}

func hasTopology(object metav1.Object) bool {
	annotations := object.GetAnnotations()
	return annotations[v1alpha1.TopologyRequiredAnnotation] != "" || annotations[v1alpha1.GroupTopologyAnnotation] != ""
}

func isPlain(object *corev1.Pod) bool {
	spec := &object.Spec
	mayEvict := spec.PreemptionPolicy == nil || *spec.PreemptionPolicy != corev1.PreemptNever
	hasPorts := slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool { return len(c.Ports) > 0 })
	return mayEvict && object.Annotations[v1alpha1.PreemptibleAnnotation] == "" && !hasPorts && spec.Affinity == nil && len(spec.TopologySpreadConstraints) == 0 && !hasTopology(object)
}

func waitsForRoom(object *corev1.Pod) bool {
	return slices.ContainsFunc(object.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && (c.Reason == corev1.PodReasonUnschedulable || c.Reason == string(v1alpha1.WaitingForVictims))
	})
}

func (p *pod) holdsRoom() bool { return p.bound != never && p.ended == never }

func milli(amounts corev1.ResourceList, name corev1.ResourceName) int64 {
	amount := amounts[name]
	return amount.MilliValue()
}
