// Package placement tries placements with a profile's real plugins, on kube-scheduler's own snapshot.
//
// Most plugins judge a node by that node alone, and their answers are kept per pod shape until the node changes.
// The others (pod affinity, spread, volumes, devices, and any that is not known here) run for every member.
package placement

import (
	"context"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/lru"

	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/devices"
	"muster.dev/muster/plugins/internal/packing"
)

// maxRows bounds the tables' memory: one takes about 130 bytes a node. A small cluster has up to maxTables.
const maxRows, maxTables = 1 << 19, 512

// Nodes is what trials remember of the nodes. It is not safe for concurrent use.
type Nodes struct {
	snapshot *cache.Snapshot
	// infos is nil after Reset.
	infos  []*framework.NodeInfo
	index  map[string]int32
	recent *lru.Cache
	tables map[tableKey]*table
	// touched has the nodes that changed lately. Each table takes them in a batch, which is far quicker than one by one.
	touched []int32
	// rooms serves the costs of all tables.
	rooms    []room
	censuses []census
	layouts  layouts
	// held is what the holds keep of each node.
	held hold.Follower
	// phantoms numbers the pods that trials make up.
	phantoms uint64
	trials   uint64
	profiles map[string]*profile
}

type room struct {
	packing.Room
	known bool
}

type tableKey struct {
	profile       string
	shape, images uint64
}

// NewNodes returns the memory for trials on that snapshot.
func NewNodes(snapshot *cache.Snapshot) *Nodes {
	return &Nodes{snapshot: snapshot, profiles: map[string]*profile{}}
}

// Reset is for a node that comes or goes, or a change that affects all of them.
func (n *Nodes) Reset() { n.infos, n.tables = nil, nil }

// Touch is for a change to a node or its pods.
func (n *Nodes) Touch(name string) {
	if i, known := n.index[name]; known {
		n.rooms[i].known, n.censuses[i].known, n.layouts.checked[i] = false, false, false
		n.touched = append(n.touched, i)
	}
	if len(n.touched) > len(n.infos) {
		for _, t := range n.tables {
			t.catchUp(n.touched)
			t.heard = 0
		}
		n.touched = n.touched[:0]
	}
}

// list starts anew from the snapshot. It keeps the censuses, which take longest to make.
func (n *Nodes) list() {
	list, _ := n.snapshot.List() // It never fails.
	index, censuses := make(map[string]int32, len(list)), make([]census, len(list))
	n.infos = make([]*framework.NodeInfo, len(list))
	for i, info := range list {
		n.infos[i], index[info.Node().Name] = info.(*framework.NodeInfo), int32(i)
		if was, known := n.index[info.Node().Name]; known {
			censuses[i] = n.censuses[was]
		}
	}
	n.index, n.censuses, n.layouts = index, censuses, newLayouts(len(list))
	n.rooms, n.tables, n.touched = make([]room, len(list)), map[tableKey]*table{}, nil
	n.recent = lru.NewWithEvictionFunc(min(maxTables, 1+maxRows/(1+len(list))), func(key lru.Key, _ any) { delete(n.tables, key.(tableKey)) })
}

// Aids is what a trial has beside its profile's plugins. Either may be nil.
type Aids struct {
	// Devices takes the place of the plugin DynamicResources.
	Devices *devices.Trial
	// Demand chooses among the nodes that a pod likes equally. A profile has it in all its trials or in none.
	Demand *packing.Demand
}

// Trial begins one. The snapshot has to be up to date, and stay untouched by others until the trial is undone.
func (n *Nodes) Trial(ctx context.Context, plugins framework.Framework, aids Aids) *Trial {
	if aids.Demand != nil && aids.Demand.Revise() {
		clear(n.rooms)
		for _, t := range n.tables {
			t.forgetCosts()
		}
	}
	if n.infos == nil {
		n.list()
	}
	p := n.profiles[plugins.ProfileName()]
	if p == nil {
		p = newProfile(plugins)
		n.profiles[plugins.ProfileName()] = p
	}
	n.trials++
	return &Trial{ctx: ctx, Nodes: n, Aids: aids, profile: p}
}

func (n *Nodes) table(key tableKey) *table {
	if _, known := n.recent.Get(key); !known {
		n.recent.Add(key, nil)
		n.tables[key] = newTable(len(n.infos))
	}
	n.tables[key].catchUp(n.touched)
	return n.tables[key]
}

const trialKey fwk.StateKey = "muster.dev/trial"

type trialMark struct{}

func (trialMark) Clone() fwk.StateData { return trialMark{} }

// InTrial tells a plugin that the cycle is not real.
func InTrial(state fwk.CycleState) bool {
	_, err := state.Read(trialKey)
	return err == nil
}
