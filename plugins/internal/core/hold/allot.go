package hold

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// WhatIf is the list as one gang would find it. The zero value is the list as it is, for a gang that has no holds.
type WhatIf struct {
	// Gang may use its own slots, apart from those that are Provided for others of its pods.
	Gang     *cluster.Gang
	Provided sets.Set[*Slot]
	// Gone has pods that have left their nodes, and Lifted has holds that are released.
	Gone   resource.Counter[*cluster.Pod]
	Lifted resource.Counter[*Hold]
}

// Usable reports whether the slot is the gang's to fill.
func (w *WhatIf) Usable(slot *Slot) bool {
	return slot.hold.gang == w.Gang && w.Lifted[slot.hold] == 0 && !w.Provided.Has(slot)
}

// allotment is one pass down the list, for one node or one queue's limit. Each hold first counts on the pods that it
// awaits, and then takes of what the holds ahead of it have left free. So a hold takes up the larger of its slots and
// its awaited pods, and others can use all the rest.
type allotment struct {
	*List
	whatIf *WhatIf
	// free matters only to a gang with a hold here: those behind that hold must not take what it has.
	free   resource.Amounts
	capped bool
	// credited is how much of each awaited pod the holds so far count on.
	credited map[*cluster.Pod]resource.Amounts
}

// allot returns what a hold takes of the free room.
func (a *allotment) allot(need resource.Amounts, awaited []*cluster.Pod, size func(*cluster.Pod) resource.Amounts) resource.Amounts {
	return a.takeFree(a.credit(need, awaited, size))
}

// allotOwn is for the gang that asks. It takes free room before that of pods which other holds can count on too.
func (a *allotment) allotOwn(need resource.Amounts, awaited []*cluster.Pod, size func(*cluster.Pod) resource.Amounts) {
	if len(need) == 0 {
		return
	}
	need = a.credit(need, slices.DeleteFunc(slices.Clone(awaited), func(p *cluster.Pod) bool { return len(a.awaitedBy[p]) > 1 }), size)
	a.credit(need.Minus(a.takeFree(need)), awaited, size)
}

// credit returns what the awaited pods leave of the need.
func (a *allotment) credit(need resource.Amounts, awaited []*cluster.Pod, size func(*cluster.Pod) resource.Amounts) resource.Amounts {
	for _, p := range awaited {
		if len(need) == 0 {
			break
		}
		if a.whatIf.Gone[p] > 0 || a.cluster.Stuck(p) {
			continue
		}
		credit := size(p).Beyond(a.credited[p]).AtMost(need)
		if need = need.Minus(credit); len(a.awaitedBy[p]) > 1 || a.capped {
			if a.credited == nil {
				a.credited = map[*cluster.Pod]resource.Amounts{}
			}
			a.credited[p] = a.credited[p].Plus(credit)
		}
	}
	return need
}

func (a *allotment) takeFree(need resource.Amounts) resource.Amounts {
	if a.capped {
		need = need.AtMost(a.free)
		a.free = a.free.Minus(need)
	}
	return need
}

// Keeping is what one hold keeps from a gang, beyond the pods that it awaits.
type Keeping struct {
	Hold    *Hold
	Amounts resource.Amounts
}

// KeepingOn returns what each hold keeps of a node, whose pods take that much.
func (l *List) KeepingOn(n *cluster.Node, used resource.Amounts, w *WhatIf) (keeping []Keeping) {
	slots := l.on[n]
	if len(slots) == 0 {
		return nil
	}
	a := allotment{List: l, whatIf: w}
	if a.capped = slices.ContainsFunc(slots, w.Usable); a.capped {
		a.free = n.Capacity().Beyond(used)
	}
	for len(slots) > 0 {
		h := slots[0].hold
		var kept, usable resource.Amounts
		for ; len(slots) > 0 && slots[0].hold == h; slots = slots[1:] {
			if w.Usable(slots[0]) {
				usable = usable.Plus(slots[0].Request)
			} else {
				kept = kept.Plus(slots[0].Request)
			}
		}
		if w.Lifted[h] > 0 {
			continue
		}
		awaited, size := h.awaitedOn(n), func(p *cluster.Pod) resource.Amounts { return p.Request }
		if len(kept) > 0 {
			keeping = append(keeping, Keeping{h, a.allot(kept, awaited, size)})
		}
		a.allotOwn(usable, awaited, size)
	}
	return keeping
}

func (h *Hold) awaitedOn(n *cluster.Node) (pods []*cluster.Pod) {
	for _, p := range n.Pods() {
		if h.awaited.Has(p) {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, cluster.OlderFirst)
	return pods
}

// KeepingIn returns what each hold keeps of a share's quota, of which pods take that much.
func (l *List) KeepingIn(sh quota.Share, used resource.Amounts, w *WhatIf) (keeping []Keeping) {
	a := allotment{List: l, whatIf: w}
	if a.capped = len(l.of[w.Gang]) > 0; a.capped {
		a.free = sh.Cap().Beyond(used)
	}
	for _, h := range l.all {
		if w.Lifted[h] > 0 || !sh.Counts(h.gang.Queue(), h.gang.User()) {
			continue
		}
		kept, usable := h.charge, resource.Amounts(nil)
		if h.gang == w.Gang {
			kept = nil
			for slot := range w.Provided {
				if slot.hold == h {
					kept = kept.Plus(slot.Charge())
				}
			}
			usable = h.charge.Minus(kept)
		}
		awaited, size := l.awaitedIn(h, sh), func(p *cluster.Pod) resource.Amounts { return l.cluster.ChargeIn(sh, p) }
		if len(kept) > 0 {
			keeping = append(keeping, Keeping{h, a.allot(kept, awaited, size)})
		}
		a.allotOwn(usable, awaited, size)
	}
	return keeping
}

// awaitedIn has the pods that no other hold awaits first. Only for the rest does the order matter.
func (l *List) awaitedIn(h *Hold, sh quota.Share) (pods []*cluster.Pod) {
	var shared []*cluster.Pod
	for p := range h.awaited {
		switch {
		case !sh.Counts(p.Queue(), p.User()):
		case len(l.awaitedBy[p]) > 1:
			shared = append(shared, p)
		default:
			pods = append(pods, p)
		}
	}
	slices.SortFunc(shared, cluster.OlderFirst)
	return append(pods, shared...)
}

// Total is the sum over the holds.
func Total(keeping []Keeping) (sum resource.Amounts) {
	for _, k := range keeping {
		sum = sum.Plus(k.Amounts)
	}
	return sum
}

// KeptIn is the Total of KeepingIn for a gang that has no holds, with nothing cleared away.
func (l *List) KeptIn(sh quota.Share) resource.Amounts {
	if len(l.all) == 0 {
		return nil
	}
	sums := l.currentSums()
	kept, known := sums.kept[sh]
	if !known {
		kept = Total(l.KeepingIn(sh, sh.Usage().Used, &WhatIf{}))
		sums.kept[sh] = kept
	}
	return kept
}
