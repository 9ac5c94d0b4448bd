package forecast

import (
	"math/bits"
	"time"
)

const (
	// exactEffort is how far the queues are played as they are: about a second of CPU. A turn takes one for each node and
	// each waiting gang, so that the same cluster gets the same estimates on any machine.
	exactEffort = 4_000_000
	// precision is into how many steps a run time is cut at the least, once the play is rough.
	precision = 32
)

func (sim *simulation) rough() bool { return sim.effort >= exactEffort }

// spend turns to rough play once the exact one has had its share. Every queue is then StrictFIFO and reserves nothing, so
// that an exit costs a look at its head, and not at all who wait.
func (sim *simulation) spend() {
	if sim.rough() {
		return
	}
	if sim.effort += len(sim.forecast.nodes) + len(sim.waiting); sim.rough() {
		for q := range sim.View().Queues() {
			if spec := q.Spec; q.Exists() {
				spec.Strict, spec.StarvationTimeout = true, 0
				sim.SetQueue(spec)
			}
		}
	}
}

// rounded has the pods of a rough play end together, some a little earlier and some later.
func (sim *simulation) rounded(end time.Time) time.Time {
	step := end.Sub(sim.View().Now()) / precision
	if !sim.rough() || step <= 0 {
		return end
	}
	return end.Round(1 << (bits.Len64(uint64(step)) - 1))
}
