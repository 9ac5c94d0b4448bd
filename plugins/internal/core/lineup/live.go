package lineup

import (
	"cmp"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Divide returns the groups that live pods make up by themselves. Those that come first in a cell are its left-overs.
func Divide(g *cluster.Gang, pods []*cluster.Pod) (groups [][]*cluster.Pod) {
	var formed resource.Counter[cluster.Cell]
	open, live := map[cluster.Cell][]*cluster.Pod{}, g.LiveTally()
	for i, p := range pods {
		size := g.Spec().Role(p.Role).Together()
		if p.Cell().Range > 0 {
			size = live.In(p.Cell())
		}
		if size == 1 {
			groups = append(groups, pods[i:i+1:i+1])
			continue
		}
		if formed[p.Cell()] == 0 && p.Cell().Range == 0 {
			size = cmp.Or(live.LeftOver(p.Cell()), size)
		}
		if open[p.Cell()] = append(open[p.Cell()], p); len(open[p.Cell()]) == size {
			groups, open[p.Cell()] = append(groups, open[p.Cell()]), nil
			formed.Add(p.Cell(), 1)
		}
	}
	return groups
}

// LeftOver returns the live members that lack the rest of their group, and pass the test.
func LeftOver(g *cluster.Gang, test func(*cluster.Pod) bool) (pods []*cluster.Pod) {
	if !g.Broken() {
		return nil
	}
	var taken resource.Counter[cluster.Cell]
	live := g.LiveTally()
	for _, p := range slices.Backward(g.LivePods()) {
		if taken[p.Cell()] < live.LeftOver(p.Cell()) && test(p) {
			pods = append(pods, p)
			taken.Add(p.Cell(), 1)
		}
	}
	return pods
}

// Astray returns the cells whose left-overs could complete the groups in others, where the minimum lacks those and no
// more pods will come. An owner that scales down knows nothing of groups, and may leave a part of each.
func Astray(g *cluster.Gang) (cells []cluster.Cell) {
	if g.Need() == 0 {
		return nil
	}
	live := g.LiveTally()
	for i := range g.Spec().Roles {
		role := &g.Spec().Roles[i]
		broken, leftOver := live.Broken(role.Name), live.All(role.Name)-live.Counted(role.Name)
		if whole := leftOver / role.Together(); whole > 0 && broken[0].Range == 0 && role.Desired >= 0 && live.All(role.Name) >= role.Desired {
			cells = append(cells, broken[whole:]...)
		}
	}
	return cells
}
