package scale_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"muster.dev/muster/plugins/internal/core/forecast"
)

// Fifty of the gangs fit at once, so the true starts are known.
func TestTheEndOfALongLineHasARoughEstimate(t *testing.T) {
	const nodes, gangs = 100, 3000
	r := newRig(t, nodes)
	begin := r.now
	r.fill(nodes, job{pods: 1, gpus: 8, runtime: time.Hour})
	for range gangs {
		r.submit(job{pods: 2, gpus: 8, runtime: time.Hour})
	}
	r.after(pace)
	starts := slices.SortedFunc(maps.Values(forecast.Of(r.state).Play(func() bool { return true })), time.Time.Compare)
	r.expect("estimates", len(starts), gangs)
	rough := 0
	for i, start := range starts {
		want := time.Duration(1+i/(nodes/2)) * time.Hour
		if off := (start.Sub(begin) - want).Abs(); off > want/50 || i < nodes && off > 0 {
			t.Fatalf("gang %d is to start after %s, but does after %s", i, start.Sub(begin), want)
		} else if off > 0 {
			rough++
		}
	}
	if rough == 0 {
		t.Error("the line is too short to test the rough estimates")
	}
}
