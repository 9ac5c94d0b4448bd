package memory

import (
	"time"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/moment"
)

// starvesAt is zero for never.
func (g *Gang) starvesAt() time.Time {
	if g.Queue().StarvationTimeout == 0 {
		return time.Time{}
	}
	return moment.After(g.waitingSince, g.Queue().StarvationTimeout)
}

// Starved means that the gang has waited long enough for a reservation.
func (g *Gang) Starved() bool { return g.view.Passed(g.starvesAt()) }

// ReservationEnds is when the gang's reservation has got nowhere: for the queue's timeout no awaited pod has ended,
// and its start has not been known. It is zero for never.
func (g *Gang) ReservationEnds() time.Time {
	h, timeout := g.view.Holds.Find(g.Gang, hold.Reservation), g.Queue().ReservationTimeout
	if h == nil || timeout == 0 {
		return time.Time{}
	}
	return moment.Latest(h.Progressed(), moment.After(g.view.Holds.Span(h).First, cluster.OverdueAfter)).Add(timeout)
}

// NoteStalled is for how long a reservation that ends has got nowhere.
func (g *Gang) NoteStalled(d time.Duration) { g.stalled = d }

// LastProgress is from when a new reservation counts as getting nowhere.
func (g *Gang) LastProgress() time.Time { return g.now().Add(-g.stalled) }

// wavers is how many reservations a gang has given up since an event. A reservation changes what the other holds keep,
// and so what is best to reserve. Without a bound, a gang could go back and forth between two for ever.
type wavers struct {
	event uint64
	count int
}

const maxWavers = 3

// NoteWaver is for a reservation that the gang gives up or loses.
func (g *Gang) NoteWaver(epoch Epoch) {
	if g.wavers.event != epoch.Events {
		g.wavers = wavers{event: epoch.Events}
	}
	g.wavers.count++
}

// Wavered means that the next reservation has to stand.
func (g *Gang) Wavered(epoch Epoch) bool {
	return g.wavers.event == epoch.Events && g.wavers.count >= maxWavers
}
