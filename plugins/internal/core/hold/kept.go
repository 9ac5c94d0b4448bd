package hold

import (
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
)

// keptRoom saves going through a node's slots for each pod that is tried there.
type keptRoom struct {
	on map[*cluster.Node]resource.Amounts
	// changes has the nodes of which that may have changed, in order. forgotten counts those before it.
	changes   []*cluster.Node
	forgotten int
}

// maxChanges bounds the list. A Follower that is further behind looks at every node with a slot.
const maxChanges = 4096

func (k *keptRoom) touch(n *cluster.Node) {
	if n == nil {
		return
	}
	if len(k.changes) == 2*maxChanges {
		k.forgotten, k.changes = k.forgotten+maxChanges, slices.Delete(k.changes, 0, maxChanges)
	}
	delete(k.on, n)
	k.changes = append(k.changes, n)
}

func (k *keptRoom) touchAll() { *k = keptRoom{forgotten: k.latest() + 1} }

func (k *keptRoom) latest() int { return k.forgotten + len(k.changes) }

// KeptOn is the Total of KeepingOn for a gang that has no holds, with nothing cleared away.
func (l *List) KeptOn(n *cluster.Node) resource.Amounts {
	if len(l.on[n]) == 0 {
		return nil
	}
	kept, known := l.room.on[n]
	if !known {
		if kept = Total(l.KeepingOn(n, n.Used(), &WhatIf{})); l.room.on == nil {
			l.room.on = map[*cluster.Node]resource.Amounts{}
		}
		l.room.on[n] = kept
	}
	return kept
}

// Follower is KeptOn by the nodes' names, for somebody who has to know where it changes. Its zero value keeps nothing.
type Follower struct {
	list *List
	seen int
	on   map[string]resource.Amounts
}

// On is as of the last Follow.
func (f *Follower) On(node string) resource.Amounts { return f.on[node] }

// Follow catches up with a list, which may be another than the last.
func (f *Follower) Follow(l *List, changed func(node string)) {
	update := func(name string) {
		kept := l.KeptOn(l.cluster.Node(name))
		if slices.Equal(kept, f.on[name]) {
			return
		}
		if f.on[name] = kept; len(kept) == 0 {
			delete(f.on, name)
		}
		changed(name)
	}
	if f.on == nil {
		f.on = map[string]resource.Amounts{}
	}
	if f.list == l && f.seen >= l.room.forgotten {
		for _, n := range l.room.changes[f.seen-l.room.forgotten:] {
			update(n.Name)
		}
	} else {
		for name := range f.on {
			update(name)
		}
		for n := range l.on {
			update(n.Name)
		}
	}
	f.list, f.seen = l, l.room.latest()
}
