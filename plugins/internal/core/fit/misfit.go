package fit

import (
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Misfit is why a batch found no placement.
type Misfit struct {
	// Verdict is about the first member that found no node, after Placed had.
	Verdict
	Placed int
	// Role is that member's, in a gang that has several.
	Role RoleFit
	// Unplaced is what the others ask for.
	Unplaced resource.Amounts
	// Scope words where the room has to be, and Best is the domain that came closest.
	Scope, Best string
	// Obstacle is set in place of a Verdict.
	Obstacle string
	// Short is set if nodes have room, but the queue cannot pay for it.
	Short quota.Shortage
}

// RoleFit is how many of a role's members in a batch have found a node.
type RoleFit struct {
	Role         string
	Placed, Need int
}

// diagnose is for a member that finds no node beside the spots so far.
func (f *fitter) diagnose(stuck *cluster.Pod, d cluster.Domain) {
	if !f.explain || f.miss != nil {
		return
	}
	b := f.Batch
	f.miss = &Misfit{Verdict: f.placer.Explain(f.scope.wish(stuck, d.Nodes)), Placed: len(f.spots), Short: f.short}
	var placed resource.Counter[*cluster.Pod]
	ofRole := RoleFit{Role: stuck.Role}
	for _, at := range f.spots {
		placed.Add(at.Pod, 1)
	}
	unplaced := b.Need - len(f.spots)
	for _, p := range b.Members {
		fits := placed[p] > 0
		if fits {
			placed.Add(p, -1)
		} else if unplaced--; unplaced >= 0 {
			f.miss.Unplaced = f.miss.Unplaced.Plus(p.Request)
		}
		if p.Role == stuck.Role {
			if ofRole.Need++; fits {
				ofRole.Placed++
			}
		}
	}
	if stuck.Role != "" && !b.Loose() && (ofRole.Need < b.Need || len(b.Gang.Spec().Roles) > 1) {
		f.miss.Role = ofRole
	}
}
