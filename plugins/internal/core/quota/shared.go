package quota

import (
	"slices"

	"muster.dev/muster/plugins/internal/core/resource"
)

// Payment is what a queue's own gangs are charged for a device that pods share.
type Payment struct {
	Queue   *Queue
	Pool    *Pool
	Request resource.Amounts
	Leaving bool
}

// SetPayments takes all that are made for one device. A level above several of the queues counts only the first.
func (t *Tree) SetPayments(device string, payments []Payment) {
	t.countRepeats(t.payments[device], 1)
	if t.payments[device] = payments; len(payments) < 2 {
		delete(t.payments, device)
	}
	t.countRepeats(payments, -1)
}

func (t *Tree) countRepeats(payments []Payment, sign int) {
	for i, repeat := range payments {
		for _, level := range repeat.Queue.chain {
			if slices.ContainsFunc(payments[:i], func(earlier Payment) bool { return earlier.Queue.Under(level) }) {
				t.count(level, repeat.Pool, usageOf(repeat.Pool.Charge(repeat.Request), repeat.Leaving, sign))
			}
		}
	}
}
