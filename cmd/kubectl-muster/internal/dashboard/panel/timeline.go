package panel

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Timeline has the running gangs that end first, and the waiting ones that start first. One offset pages through both.
type Timeline struct {
	Running  Page[Span] `json:"running"`
	Expected Page[Span] `json:"expected"`
	// Unestimated counts the waiting gangs that it cannot show.
	Unestimated int `json:"unestimated"`
}

// Span is when a gang runs. Until is absent if that is not known.
type Span struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Queue     string    `json:"queue"`
	Asks      string    `json:"asks,omitempty"`
	Since     time.Time `json:"since,omitzero"`
	Until     time.Time `json:"until,omitzero"`
	// Learned means that Since rests on learned run times.
	Learned bool `json:"learned,omitempty"`
}

type timed struct {
	entry
	since, until time.Time
}

// NewTimeline takes the gangs from the line, and the times of those that run from their nodes.
func NewTimeline(line *Line, fleet *Fleet, filter Filter, rows Rows) Timeline {
	var (
		t                 Timeline
		running, expected []timed
	)
	for _, e := range line.entries {
		switch {
		case !filter.selects(e.text, e.Status.Queue):
		case !e.waits():
			running = append(running, timeOn(e, fleet.places[e.key()]))
		case e.Status.EstimatedStart != nil:
			expected = append(expected, timed{entry: e, since: e.Status.EstimatedStart.Time})
		default:
			t.Unestimated++
		}
	}
	// Stable, so ties keep the line's order.
	slices.SortStableFunc(running, func(a, b timed) int { return cmp.Compare(orNever(a.until), orNever(b.until)) })
	slices.SortStableFunc(expected, func(a, b timed) int { return a.since.Compare(b.since) })

	rows = rows.within(max(len(running), len(expected)))
	t.Running, t.Expected = convert(cut(running, rows), timed.span), convert(cut(expected, rows), timed.span)
	return t
}

func orNever(t time.Time) int64 {
	if t.IsZero() {
		return math.MaxInt64
	}
	return t.Unix()
}

// timeOn lasts from the first pod's start to the last one's end, which is known only if each node's is.
func timeOn(e entry, places []Place) timed {
	t, open := timed{entry: e}, false
	for _, place := range places {
		if place.Hold != "" {
			continue
		}
		if orNever(place.Since.Time) < orNever(t.since) {
			t.since = place.Since.Time
		}
		if open = open || place.Until.IsZero(); place.Until.After(t.until) {
			t.until = place.Until.Time
		}
	}
	if open {
		t.until = time.Time{}
	}
	return t
}

func (t timed) span() Span {
	return Span{
		Namespace: t.Namespace, Name: t.Name, Queue: t.Status.Queue, Asks: asks(t.Status.Requests),
		Since: t.since, Until: t.until, Learned: t.Status.EstimateLearned,
	}
}
