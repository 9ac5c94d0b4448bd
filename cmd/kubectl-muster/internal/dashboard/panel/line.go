package panel

import (
	"cmp"
	"math"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// Line is the gangs by position, so that a first page has the head of every queue.
type Line struct {
	// Namespace is empty if these are the gangs of all.
	Namespace string
	entries   []entry
	totals    LineTotals
}

type entry struct {
	*visibilityv1alpha1.Gang
	text searchable
}

func (e entry) waits() bool { return e.Status.Phase == visibilityv1alpha1.Pending }

func (e entry) key() types.NamespacedName {
	return types.NamespacedName{Namespace: e.Namespace, Name: e.Name}
}

// LineTotals are about all gangs, whatever the filter.
type LineTotals struct {
	Running int   `json:"running"`
	Pods    int32 `json:"pods"`
	Waiting int   `json:"waiting"`
	// Oldest is when the oldest of those that wait was created.
	Oldest *metav1.Time `json:"oldest,omitempty"`
	// Next is the gang with the earliest estimate.
	Next      string       `json:"next,omitempty"`
	NextStart *metav1.Time `json:"nextStart,omitempty"`
}

// NewLine keeps the gangs.
func NewLine(gangs []visibilityv1alpha1.Gang, namespace string) *Line {
	l := &Line{Namespace: namespace, entries: make([]entry, len(gangs))}
	for i := range gangs {
		g := &gangs[i]
		l.entries[i] = entry{g, index(g.Namespace+"/"+g.Name, g.Status.Queue, g.Status.User, string(g.Status.Reason))}
	}
	slices.SortFunc(l.entries, func(a, b entry) int {
		return cmp.Or(
			cmp.Compare(cmp.Or(a.Status.Position, math.MaxInt32), cmp.Or(b.Status.Position, math.MaxInt32)),
			cmp.Compare(a.Status.Queue, b.Status.Queue), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, e := range l.entries {
		l.totals.add(e)
	}
	return l
}

func (t *LineTotals) add(e entry) {
	if !e.waits() {
		t.Running, t.Pods = t.Running+1, t.Pods+e.Status.Bound
		return
	}
	t.Waiting++
	if t.Oldest == nil || e.CreationTimestamp.Before(t.Oldest) {
		t.Oldest = &e.CreationTimestamp
	}
	if start := e.Status.EstimatedStart; start != nil && (t.NextStart == nil || start.Before(t.NextStart)) {
		t.Next, t.NextStart = e.Name, start
	}
}

// Gangs is a page of the line.
type Gangs struct {
	Page[Gang]
	// Waiting and Running count what the filter selects, and Reasons those of them that are in the phase shown.
	Waiting int                           `json:"waiting"`
	Running int                           `json:"running"`
	Reasons map[musterv1alpha1.Reason]int `json:"reasons"`
	Totals  LineTotals                    `json:"totals"`
}

// Gang is a row of the line.
type Gang struct {
	visibilityv1alpha1.GangStatus
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	Created   metav1.Time `json:"created"`
	Asks      string      `json:"asks,omitempty"`
}

// Gangs returns those that wait or those that do not. An empty reason selects all.
func (l *Line) Gangs(filter Filter, waiting bool, reason string, rows Rows) Gangs {
	shown := Gangs{Reasons: map[musterv1alpha1.Reason]int{}, Totals: l.totals}
	var selected []entry
	for _, e := range l.entries {
		if !filter.selects(e.text, e.Status.Queue) {
			continue
		}
		if e.waits() {
			shown.Waiting++
		} else {
			shown.Running++
		}
		if e.waits() != waiting {
			continue
		}
		if e.Status.Reason != "" {
			shown.Reasons[e.Status.Reason]++
		}
		if reason == "" || reason == string(e.Status.Reason) {
			selected = append(selected, e)
		}
	}
	shown.Page = convert(pageOf(selected, rows), func(e entry) Gang {
		return Gang{GangStatus: e.Status, Namespace: e.Namespace, Name: e.Name, Created: e.CreationTimestamp, Asks: asks(e.Status.Requests)}
	})
	return shown
}

// GangDetail has no gang if none of the name runs or waits.
type GangDetail struct {
	Gang *visibilityv1alpha1.Gang `json:"gang"`
}

// Detail finds one gang.
func (l *Line) Detail(gang types.NamespacedName) GangDetail {
	if i := slices.IndexFunc(l.entries, func(e entry) bool { return e.key() == gang }); i >= 0 {
		return GangDetail{l.entries[i].Gang}
	}
	return GangDetail{}
}
