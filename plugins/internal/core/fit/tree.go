package fit

import (
	"fmt"
	"slices"

	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
)

// fit places the batch, and on a node that is avoided only if it has to.
func (f *fitter) fit(b *batch.Batch) bool {
	if len(f.avoided) == 0 {
		return f.inFewPools(b)
	}
	avoided, restore := f.avoided, f.quietly()
	defer func() { f.avoided = avoided }()
	fits := f.inFewPools(b)
	f.avoided = nil
	restore()
	return fits || f.inFewPools(b)
}

// place is the one recursion down a batch's tree. A part that requires one domain gets the one that its members are in,
// or else the tightest that fits.
func (f *fitter) place(pt *batch.Part, outer cluster.Domain) bool {
	if pt.Required == "" {
		return f.withBulk(pt, outer)
	}
	prospects := f.prospects(pt, outer, pt.Required)
	// The rest of a group may be outside the domain that the search is in.
	atHome := len(prospects) > 0 && prospects[0].home || pt.Group != nil && len(f.homeDomains(pt, pt.Required)) > 0
	if atHome {
		prospects = slices.DeleteFunc(prospects, func(p prospect) bool { return !p.home })
	}
	restore := f.quietly()
	fits := slices.ContainsFunc(prospects, func(p prospect) bool { return p.room >= pt.Gauged && f.withBulk(pt, p.Domain) })
	if restore(); fits || !f.explain || f.miss != nil {
		return fits
	}
	switch {
	case len(prospects) > 0:
		best := f.closest(pt, prospects)
		if f.withBulk(pt, best.Domain) {
			return true
		}
		f.miss.Best = best.Value
	case atHome:
		f.miss = &Misfit{Obstacle: "no node that it may use is in that domain"}
	default:
		f.miss = &Misfit{Obstacle: "no node has that label"}
	}
	f.miss.Scope = wordScope(pt, atHome) + f.miss.Scope
	return false
}

// wordScope says where the part has to be.
func wordScope(pt *batch.Part, atHome bool) string {
	switch {
	case pt.Group == nil && atHome:
		return fmt.Sprintf(" in the domain of %q where its other members run", pt.Required)
	case pt.Group == nil:
		return fmt.Sprintf(" in one domain of %q", pt.Required)
	case atHome:
		return fmt.Sprintf(" with %s in the domain of %q where the rest of their group runs", explain.Pods(pt.Need), pt.Required)
	default:
		return fmt.Sprintf(" with each group of %d in one domain of %q", pt.Need, pt.Required)
	}
}

// inTurn takes the part's steps from one on, until one finds no room. It returns that one, and leaves the others placed.
func (f *fitter) inTurn(pt *batch.Part, from int, d cluster.Domain) int {
	if len(pt.Parts) == 0 {
		return from + f.inOrder(pt.Members[from:], d, nil)
	}
	for from < len(pt.Parts) && f.place(pt.Parts[from], d) {
		from++
	}
	return from
}

// inAnyTurn lets a part that finds no room go first, unless that is just like the others.
func (f *fitter) inAnyTurn(pt *batch.Part, d cluster.Domain) bool {
	start, order := len(f.spots), *pt
	for range maxReorders {
		failed := f.inTurn(&order, 0, d)
		if failed == len(pt.Parts) {
			return true
		}
		f.rewind(start)
		stuck, first := order.Parts[failed], order.Parts[0]
		if f.budget -= 8; failed == 0 || f.budget <= 0 || pt.Uniform && stuck.Need == first.Need && stuck.Required == first.Required {
			break
		}
		order.Parts = slices.Concat([]*batch.Part{stuck}, order.Parts[:failed], order.Parts[failed+1:])
	}
	return false
}
