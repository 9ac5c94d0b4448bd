package decide

import (
	"slices"
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/lineup"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/preempt"
)

// UnfinishedEviction returns the victims that an earlier leader has only marked. All of a gang's victims are marked before
// any is deleted, so only a mark on a pod that is not terminating can mean that others were to go too.
func UnfinishedEviction(g *cluster.Gang) []preempt.Victim {
	if g.Evicting() == 0 {
		return nil
	}
	running := func(p *cluster.Pod) bool { return p.Node() != nil && p.GraceEnds.IsZero() }
	var marked time.Time
	for p := range g.Members() {
		if running(p) && !p.EvictedAlone {
			marked = moment.Latest(marked, p.Evicted)
		}
	}
	whole := !marked.IsZero() && g.Need() > 0
	rest := g.PodsThat(func(p *cluster.Pod) bool { return running(p) && (p.Victim() || whole && !p.Started.After(marked)) })
	if len(rest) == 0 {
		return nil
	}
	if !whole {
		rest = append(rest, lineup.LeftOver(g, func(p *cluster.Pod) bool {
			return running(p) && slices.ContainsFunc(rest, func(victim *cluster.Pod) bool { return victim.Cell() == p.Cell() })
		})...)
	}
	return []preempt.Victim{{Gang: g, Pods: rest, Cause: preempt.Recovery, Whole: whole}}
}

// MissingRooms returns one with no node for each member that a new leader finds a partly bound minimum or group to lack.
func MissingRooms(v fit.View, g *cluster.Gang) (rooms []hold.Room) {
	live := g.LivePods()
	known := slices.Concat(g.Pending(), live)
	last := known[len(known)-1]
	until := last.BackfillUntil
	placed, waiting := g.LiveTally(), g.Bindable()
	for _, slot := range v.Holds.PodSlots(g) {
		placed.Add(g.CellOf(slot.Like, slot.Node), 1)
	}
	add := func(cell cluster.Cell, example *cluster.Pod) {
		if i := slices.IndexFunc(waiting, func(p *cluster.Pod) bool { return p.Role == cell.Role && p.Cell().Range == cell.Range }); i >= 0 {
			example = waiting[i]
			waiting = slices.Delete(waiting, i, i+1)
		}
		room := hold.RoomFor(example, nil)
		room.Like.BackfillUntil, rooms = until, append(rooms, room)
		placed.Add(cell, 1)
	}
	for _, p := range live {
		for placed.LeftOver(p.Cell()) > 0 {
			add(p.Cell(), p)
		}
	}
	minimum, _ := lineup.Arrange(g, g.Bindable())
	for _, group := range minimum {
		if !group.Joins && placed.NeedOf(g.Spec().Role(group.Role)) > 0 {
			for _, p := range group.Members {
				add(group.Cell, p)
			}
		}
	}
	for i := range g.Spec().Roles {
		role := &g.Spec().Roles[i]
		for example := exampleOf(g, role); example != nil && role.Together() == 1 && placed.NeedOf(role) > 0; {
			add(g.CellOf(example, nil), example)
		}
	}
	for !g.Spec().Structured() && placed.Need() > 0 {
		if len(waiting) > 0 {
			last = waiting[0]
		}
		add(last.Cell(), last)
	}
	return rooms
}

// exampleOf returns nil if nothing tells what the role's pods are like.
func exampleOf(g *cluster.Gang, role *cluster.Role) *cluster.Pod {
	if pods := g.PodsThat(func(p *cluster.Pod) bool { return p.Role == role.Name }); len(pods) > 0 {
		return pods[len(pods)-1]
	}
	return g.Expected(role)
}
