package effect

import (
	"fmt"

	"muster.dev/muster/plugins/internal/core/preempt"
)

// Why words the eviction. It names a preemptor in another namespace only by its queue and UID.
func (v Victims) Why(preemptor Subject) string {
	by := fmt.Sprintf("gang %q of queue %q", preemptor.Key.GangName(), preemptor.Queue)
	if preemptor.Key.Namespace != v.Key.Namespace {
		by = fmt.Sprintf("a gang of queue %q in another namespace (%s %s)", preemptor.Queue, preemptor.Owner.Kind, preemptor.Owner.UID)
	}
	switch v.Cause {
	case preempt.Priority:
		return fmt.Sprintf("preempted by %s, which has a higher priority", by)
	case preempt.Reclaim:
		return fmt.Sprintf("preempted by %s, which takes back its guarantee from queue %q", by, v.Queue)
	case preempt.QueuePriority:
		return fmt.Sprintf("preempted by %s, whose queue has a higher priority for what queue %q borrows", by, v.Queue)
	case preempt.MaxRuntime:
		return fmt.Sprintf("preempted by %s, which was waiting when this gang had had the maxRuntime of queue %q", by, v.Queue)
	case preempt.Move:
		return "evicted to move with its gang to another domain or pool, since the one that it is bound to has no room for its missing members"
	case preempt.BackfillOverrun:
		return fmt.Sprintf("preempted by %s, in whose reserved room it has run past its expected run time", by)
	case preempt.RepairTimeout:
		return "evicted because its gang stayed short of its minimum past the queue's repairTimeout"
	}
	if v.Whole {
		return "preempted with the rest of its gang"
	}
	return "preempted"
}
