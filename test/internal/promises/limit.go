package promises

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// passedLimits replays the pod watch, and finds the binds that took a queue past its limit, or left it
// too little for the rest of a minimum.
func (h *history) passedLimits(gangs map[*pod]*gang) (found []suspicion) {
	used := map[string]corev1.ResourceList{}
	charged, users := map[*pod]bool{}, deviceUsers{}
	charge := func(p *pod) corev1.ResourceList {
		cost := quota.Add(p.request, h.deviceCharge(p, users, 1))
		used[p.queue], charged[p] = quota.Add(used[p.queue], cost), true
		return cost
	}
	// The scheduler may not know yet of a pod that it did not bind itself.
	var unheardOf []*pod
	for _, e := range h.ledger {
		for len(unheardOf) > 0 && unheardOf[0].bound+h.Lag < e.time() {
			if p := unheardOf[0]; p.ended > e.time() {
				charge(p)
			}
			unheardOf = unheardOf[1:]
		}
		switch p := e.pod; {
		case e.refund:
			if charged[p] {
				used[p.queue] = quota.Subtract(used[p.queue], quota.Add(p.request, h.deviceCharge(p, users, -1)))
			}
		case p.bind == 0:
			unheardOf = append(unheardOf, p)
		default:
			found = append(found, h.limitsPassedBy(p, charge(p), h.restOfMinimum(gangs[p], p), used, users)...)
		}
	}
	return found
}

func (h *history) limitsPassedBy(p *pod, cost, rest corev1.ResourceList, used map[string]corev1.ResourceList, users deviceUsers) (found []suspicion) {
	for _, queue := range h.ancestry(p.queue, p) {
		limits := h.highestLimit(queue, p)
		isBelow := func(other string) bool { return slices.Contains(h.ancestry(other, p), queue) }
		for _, name := range slices.Sorted(maps.Keys(limits)) {
			repeated, repeatedByPod := h.repeats(users, name, isBelow, p)
			if milli(cost, name) == repeatedByPod {
				continue
			}
			var sum resource.Quantity
			for below, amounts := range used {
				if isBelow(below) {
					sum.Add(amounts[name])
				}
			}
			sum.Sub(*resource.NewMilliQuantity(repeated, resource.DecimalSI))
			limit, whole := limits[name], sum.DeepCopy()
			whole.Add(rest[name])
			if sum.Cmp(limit) > 0 {
				found = append(found, suspect(LimitIsALimit, p, p.bound+h.Lag,
					"its bind took queue %s to %s of %s, with a limit of %s", queue, &sum, name, &limit))
			} else if whole.Cmp(limit) > 0 {
				found = append(found, suspect(WholeOrNothing, p, p.bound+h.Lag,
					"bound, although its whole minimum would take queue %s to %s of %s, with a limit of %s", queue, &whole, name, &limit))
			}
		}
	}
	return found
}

// specsAtBind returns what the scheduler can have taken the queue to be when it bound p. It returns nothing for
// a queue that was deleted about then.
func (h *history) specsAtBind(queue string, p *pod) []v1alpha1.QueueSpec {
	versions := h.queues[queue]
	if n := len(versions); n > 0 && versions[n-1].until <= p.bound+h.Lag {
		return nil
	}
	return versions.knowable(p.bind, p.bound-h.Lag)
}

// ancestry returns a queue and those that were certainly above it when p was bound.
func (h *history) ancestry(queue string, p *pod) (path []string) {
	for queue != "" && !slices.Contains(path, queue) {
		path = append(path, queue)
		specs := h.specsAtBind(queue, p)
		if len(specs) == 0 {
			break
		}
		queue = specs[0].Parent
		for _, spec := range specs {
			if spec.Parent != queue {
				return path
			}
		}
	}
	return path
}

// highestLimit returns the most that the scheduler can have taken the queue's limit to be when it bound p.
func (h *history) highestLimit(queue string, p *pod) corev1.ResourceList {
	return highest(h.specsAtBind(queue, p), func(spec v1alpha1.QueueSpec) corev1.ResourceList { return spec.Limit })
}

func highest(specs []v1alpha1.QueueSpec, limitOf func(v1alpha1.QueueSpec) corev1.ResourceList) corev1.ResourceList {
	if len(specs) == 0 {
		return nil
	}
	most := maps.Clone(limitOf(specs[0]))
	for _, spec := range specs[1:] {
		for name, limit := range most {
			if other, limited := limitOf(spec)[name]; !limited {
				delete(most, name)
			} else if other.Cmp(limit) > 0 {
				most[name] = other
			}
		}
	}
	return most
}

// lostCharges finds the binds that left no record from which a new scheduler could rebuild the charge.
func (h *history) lostCharges() (found []suspicion) {
	for _, p := range h.pods {
		if p.bind != 0 && p.queue == "" {
			found = append(found, suspect(CrashLosesNothing, p, p.bound, "bound with no record of the queue that admitted it"))
		}
	}
	return found
}
