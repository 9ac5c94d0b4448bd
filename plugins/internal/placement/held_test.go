package placement

import (
	"context"
	"testing"

	"k8s.io/klog/v2"
	"pgregory.net/rapid"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
	"muster.dev/muster/plugins/internal/packing"
)

func TestATrialTakesTheCheapestNodeBesideTheHoldsAsTheyComeAndGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		b, store := newBench(ctx, t), cluster.NewStore(quota.NewTree())
		for range rapid.IntRange(1, 12).Draw(t, "nodes") {
			b.addNode(rapid.IntRange(4, 16).Draw(t, "cpus"), rapid.IntRange(0, 8).Draw(t, "gpus"), "a")
		}
		b.trial()
		for _, info := range b.nodes.infos {
			store.SetNode(info.Node())
		}
		demand, holds, holder := packing.NewDemand(&store.View), hold.NewBook(&store.View, func(*hold.Hold, *hold.Room) {}), &cluster.Gang{}
		draw := func() *cluster.Pod {
			p := b.pod(rapid.IntRange(1, 2).Draw(t, "cpus"), rapid.IntRange(1, 2).Draw(t, "gpus"), nil)
			p.Request = resource.AmountsOf(p.Object.Spec.Containers[0].Resources.Requests, resource.MaxRequest)
			demand.Note(p)
			return p
		}
		for range 30 {
			if rapid.IntRange(0, 5).Draw(t, "release") == 0 {
				holds.ReleaseAll(holder)
			} else if rapid.Bool().Draw(t, "keep") {
				holds.Add(holder, hold.Repair, hold.RoomFor(draw(), rapid.SampledFrom(store.Nodes()).Draw(t, "held")), "")
			}
			p := draw()
			b.must(b.cache.UpdateSnapshot(klog.Background(), b.nodes.snapshot))
			trial := b.nodes.Trial(ctx, b.plugins, Aids{Demand: demand})
			trial.Heed(&holds.List)
			cost := func(node string) int64 {
				return demand.Costs(p)(new(demand.Room(node, holds.KeptOn(store.Node(node)))))
			}
			least := int64(packing.Unfit)
			for _, n := range store.Nodes() {
				if n.RoomFor(p.Request, n.Used().Plus(holds.KeptOn(n))) > 0 {
					least = min(least, cost(n.Name))
				}
			}
			node := place(trial, p)
			if trial.Undo(0); (node == "") != (least == packing.Unfit) || cost(node) != least {
				t.Fatalf("the trial chose %q at a cost of %d, but the least is %d", node, cost(node), least)
			}
			if node != "" && rapid.Bool().Draw(t, "bind") {
				p.Object.Spec.NodeName, p.NodeName = node, node
				store.AddPod(p.PodSpec)
				b.must(b.cache.AddPod(klog.Background(), p.Object))
				b.nodes.Touch(node)
			}
		}
	})
}

func TestATrialMindsOnlyTheSlotsThatCouldMatterBeyondTheirRequests(t *testing.T) {
	b := newBench(t.Context(), t)
	plain, port, repelling, spread := b.pod(1, 1, nil), b.pod(1, 1, edits[3]), b.pod(1, 1, edits[5]), b.pod(1, 1, edits[6])
	stranger, device := b.pod(1, 1, nil), b.pod(1, 1, nil)
	stranger.Object.Labels, device.Devices = nil, &cluster.Devices{}
	disk := b.pod(1, 1, withDisk)
	for name, c := range map[string]struct {
		pod, slot *cluster.Pod
		minds     bool
	}{
		"both plain":                      {plain, plain, false},
		"only the slot has a port":        {plain, port, false},
		"both have ports":                 {port, port, true},
		"only the slot has devices":       {plain, device, false},
		"both have devices":               {device, device, true},
		"both have disks":                 {disk, disk, true},
		"the slot repels the pod":         {plain, repelling, true},
		"the slot repels only other pods": {stranger, repelling, false},
		"the pod repels":                  {repelling, plain, true},
		"the pod spreads":                 {spread, plain, true},
	} {
		if minds := b.trial().Minds([]*cluster.Pod{c.pod})(c.slot); minds != c.minds {
			t.Errorf("%s: minds is %t", name, minds)
		}
	}
}
