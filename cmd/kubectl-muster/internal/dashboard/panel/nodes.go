package panel

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/fleet"
)

// Fleet is the nodes by group, and the gangs on them.
type Fleet struct {
	nodes  []visibilityv1alpha1.NodeUsage
	groups []Group
	totals NodeTotals
	// places has only the gangs that the user may know by name.
	places map[types.NamespacedName][]Place
}

// NodeTotals counts in accelerators, which it calls GPUs, or without any in CPUs.
type NodeTotals struct {
	Nodes    int     `json:"nodes"`
	Closed   int     `json:"closed"`
	Unit     string  `json:"unit"`
	Capacity float64 `json:"capacity"`
	Used     float64 `json:"used"`
	Reserved float64 `json:"reserved"`
	Free     float64 `json:"free"`
	Stranded float64 `json:"stranded"`
}

// Group is a pool, or the nodes with one value of a label.
type Group struct {
	Name   string     `json:"name"`
	Totals NodeTotals `json:"totals"`
	// Largest says what gang its free room would take.
	Largest string `json:"largest,omitempty"`
	Cells   []Cell `json:"cells"`
}

// Cell is a node on the map, in its accelerator or else in CPUs.
type Cell struct {
	Name     string  `json:"name"`
	Capacity float64 `json:"capacity"`
	// Used is keyed by queue, with other schedulers' pods under "".
	Used     map[string]float64 `json:"used,omitempty"`
	Reserved float64            `json:"reserved,omitempty"`
	Free     float64            `json:"free,omitempty"`
	Stranded float64            `json:"stranded,omitempty"`
	CPU      bool               `json:"cpu,omitempty"`
	Closed   string             `json:"closed,omitempty"`
	// Dim is set if the filter does not select it.
	Dim bool `json:"dim,omitempty"`

	text   searchable
	queues []string
}

// NewFleet keeps the nodes, and reorders them.
func NewFleet(nodes []visibilityv1alpha1.NodeUsage) *Fleet {
	slices.SortFunc(nodes, func(a, b visibilityv1alpha1.NodeUsage) int { return compareNames(a.Name, b.Name) })
	f := &Fleet{nodes: nodes, totals: totalsOf(fleet.Sum("", nodes)), places: map[types.NamespacedName][]Place{}}
	cells := map[string][]Cell{}
	for i := range nodes {
		node := &nodes[i]
		cells[node.Group] = append(cells[node.Group], cellOf(node))
		for _, o := range node.Occupants {
			if gang := (types.NamespacedName{Namespace: o.Namespace, Name: o.Gang}); o.Gang != "" {
				f.places[gang] = append(f.places[gang], Place{Node: node.Name, Occupant: o})
			}
		}
	}
	for _, sum := range fleet.Groups(nodes) {
		group := Group{Name: sum.Name, Totals: totalsOf(sum), Cells: cells[sum.Name]}
		if len(sum.Largest) > 0 {
			group.Largest = "fits " + sum.Largest[0].String()
		}
		f.groups = append(f.groups, group)
	}
	slices.SortStableFunc(f.groups, func(a, b Group) int {
		if a.Name == "" || b.Name == "" {
			return cmp.Compare(b.Name, a.Name)
		}
		return compareNames(a.Name, b.Name)
	})
	return f
}

// compareNames puts node-2 before node-10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

func totalsOf(sum fleet.Group) NodeTotals {
	t := NodeTotals{
		Nodes: sum.Nodes, Closed: sum.Closed, Unit: "GPU",
		Capacity: amount(sum.Capacity, sum.Resources...), Used: amount(sum.Used, sum.Resources...), Reserved: amount(sum.Reserved, sum.Resources...),
		Free: amount(sum.Free, sum.Resources...), Stranded: amount(sum.Stranded, sum.Resources...),
	}
	if sum.Resources[0] == corev1.ResourceCPU {
		t.Unit = "CPU"
	}
	return t
}

func cellOf(node *visibilityv1alpha1.NodeUsage) Cell {
	measure := fleet.Measure(node)
	cell := Cell{
		Name: node.Name, Closed: node.Closed, CPU: measure == corev1.ResourceCPU, Used: map[string]float64{},
		Capacity: amount(node.Capacity, measure), Reserved: amount(node.Reserved, measure), Free: amount(node.Free, measure), Stranded: amount(node.Stranded, measure),
	}
	texts := []string{node.Name, node.Pool, node.Group, node.Closed}
	for _, o := range node.Occupants {
		texts, cell.queues = append(texts, o.Namespace+"/"+o.Gang, o.Queue), append(cell.queues, o.Queue)
		if o.Hold == "" {
			cell.Used[o.Queue] += amount(o.Requests, measure)
		}
	}
	maps.DeleteFunc(cell.Used, func(_ string, n float64) bool { return n == 0 })
	cell.text = index(texts...)
	return cell
}

// Map is a page of groups, each with all its nodes.
type Map struct {
	Page[Group]
	// Matching counts the nodes that the filter selects.
	Matching int        `json:"matching"`
	Totals   NodeTotals `json:"totals"`
}

// Map dims what the filter does not select. Where the groups take several pages, it leaves out those that are all dim.
// Nodes do not say whose their gangs are, so a search for a user needs the line, which may be nil.
func (f *Fleet) Map(filter Filter, line *Line, rows Rows) Map {
	m, hosts := Map{Totals: f.totals}, f.hosting(filter, line)
	var groups []Group
	for _, group := range f.groups {
		group.Cells = slices.Clone(group.Cells)
		before := m.Matching
		for i := range group.Cells {
			cell := &group.Cells[i]
			if cell.Dim = !hosts[cell.Name] && !filter.selects(cell.text, cell.queues...); !cell.Dim {
				m.Matching++
			}
		}
		if m.Matching > before || len(f.groups) <= rows.Limit {
			groups = append(groups, group)
		}
	}
	m.Page = pageOf(groups, rows)
	return m
}

func (f *Fleet) hosting(filter Filter, line *Line) map[string]bool {
	if line == nil {
		return nil
	}
	hosts := map[string]bool{}
	for _, e := range line.entries {
		if filter.selects(e.text, e.Status.Queue) {
			for _, place := range f.places[e.key()] {
				hosts[place.Node] = true
			}
		}
	}
	return hosts
}
