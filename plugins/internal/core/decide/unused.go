package decide

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/ordering"
)

// UnusedPreemptions returns those that no pending pod waits for, and such slots of the others.
func UnusedPreemptions(v fit.View, g *cluster.Gang) (holds []*hold.Hold, slots sets.Set[*hold.Slot]) {
	if v.Holds.Find(g, hold.Preemption) == nil || (g.Need() > 0 || g.Spec().Grouped()) && lineup.Complete(g) {
		return nil, nil
	}
	awaited, slots := sets.New[*hold.Slot](), sets.New[*hold.Slot]()
	if lineup.Complete(g) {
		awaited.Insert(slices.Collect(maps.Values(v.Pairs(g)))...)
	}
	for _, h := range v.Holds.Of(g) {
		switch {
		case h.Kind() != hold.Preemption:
		case slices.ContainsFunc(h.Slots(), awaited.Has):
			slots.Insert(h.Slots()...)
		default:
			holds = append(holds, h)
		}
	}
	return holds, slots.Difference(awaited)
}

// UnusedRepair returns the slots beyond one for each pod that is pending or stranded, or that the owner may yet create.
func UnusedRepair(v fit.View, g *cluster.Gang, stranded int) sets.Set[*hold.Slot] {
	h := v.Holds.Find(g, hold.Repair)
	// A plan that is under way may count on any of the slots.
	if h == nil || g.Spec().Structured() && g.Underway() > 0 && stranded == 0 {
		return nil
	}
	wanted := max(g.Spec().Keep-staying(g), len(g.Pending())) + stranded
	if g.Underway() > 0 {
		wanted = max(wanted, g.Need())
	}
	for _, slot := range v.Holds.PodSlots(g) {
		if slot.Hold() != h {
			wanted--
		}
	}
	// A gang that lost all its members before one was bound has nothing to repair.
	if !g.HasRun() && g.Live() == 0 && !g.Spec().CreatesPodsGradually {
		wanted = 0
	}
	ofRole := wantedByRole(g)
	if len(h.Slots()) <= wanted && !anyRoleExceeds(h.Slots(), ofRole) {
		return nil
	}
	useful := sets.New[cluster.Likeness]()
	for _, p := range g.Pending() {
		useful.Insert(p.Likeness())
	}
	slots := slices.SortedStableFunc(slices.Values(h.Slots()), func(a, b *hold.Slot) int {
		return cmp.Or(ordering.TrueFirst(a.Housed(), b.Housed()), ordering.TrueFirst(useful.Has(a.Like.Likeness()), useful.Has(b.Like.Likeness())))
	})
	unused := sets.New[*hold.Slot]()
	for _, slot := range slots {
		if left, listed := ofRole[slot.Like.Role]; wanted <= 0 || listed && left+stranded <= 0 {
			unused.Insert(slot)
		} else if wanted--; listed {
			ofRole[slot.Like.Role]--
		}
	}
	return unused
}

// staying counts the live members that the owner still counts on. It may hear of a success before the pod is gone here.
func staying(g *cluster.Gang) int {
	unwanted := 0
	for i := range g.Spec().Roles {
		live, _ := g.CountOf(&g.Spec().Roles[i])
		unwanted += max(0, live-g.Spec().Roles[i].Keep)
	}
	return g.Live() - max(unwanted, g.Succeeding())
}

func anyRoleExceeds(slots []*hold.Slot, wanted map[string]int) bool {
	for role, left := range wanted {
		if left >= len(slots) {
			continue
		}
		for _, slot := range slots {
			if slot.Like.Role == role {
				left--
			}
		}
		if left < 0 {
			return true
		}
	}
	return false
}

// wantedByRole is how many pods of each listed role are pending or may yet be created.
func wantedByRole(g *cluster.Gang) map[string]int {
	wanted := map[string]int{}
	for i := range g.Spec().Roles {
		role := &g.Spec().Roles[i]
		live, pending := g.CountOf(role)
		wanted[role.Name] = max(role.Keep-live+g.Succeeding(), pending)
	}
	return wanted
}

// Nominations pairs the pending pods with the nodes that a preemption frees for them.
func Nominations(v fit.View, g *cluster.Gang) map[*cluster.Pod]string {
	if v.Holds.Find(g, hold.Preemption) == nil {
		return nil
	}
	nominated := map[*cluster.Pod]string{}
	for p, slot := range v.Pairs(g) {
		if slot.Hold().Kind() == hold.Preemption {
			nominated[p] = slot.Node.Name
		}
	}
	return nominated
}
