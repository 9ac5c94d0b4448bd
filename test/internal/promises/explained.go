package promises

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// needsNumbers has the reasons that a waiting pod may give, and whether the message must have an amount in it.
var needsNumbers = map[v1alpha1.Reason]bool{
	v1alpha1.WaitingForMembers:    false,
	v1alpha1.InvalidSpec:          false,
	v1alpha1.QueueNotFound:        false,
	v1alpha1.QueueNotAllowed:      false,
	v1alpha1.QueueSuspended:       false,
	v1alpha1.BehindQueueHead:      false,
	v1alpha1.WaitingForVictims:    false,
	v1alpha1.Starting:             false,
	v1alpha1.ExceedsQueueLimit:    true,
	v1alpha1.WaitingForQuota:      true,
	corev1.PodReasonUnschedulable: true,
}

// silence tracks the stretches in which a pod waits with no explanation.
type silence struct {
	// since is never unless one is going on.
	since   time.Duration
	longest time.Duration
	fault   string
}

func (s *silence) observe(now time.Duration, waits bool, object *corev1.Pod) {
	if !waits {
		s.end(now)
	} else if fault := explanationFault(object); fault == "" {
		s.end(now)
	} else {
		s.since, s.fault = min(s.since, now), fault
	}
}

func (s *silence) end(now time.Duration) { s.longest, s.since = max(s.longest, now-s.since), never }

func explanationFault(object *corev1.Pod) string {
	for _, c := range object.Status.Conditions {
		if c.Type != corev1.PodScheduled || c.Status != corev1.ConditionFalse {
			continue
		}
		numbers, known := needsNumbers[v1alpha1.Reason(c.Reason)]
		if !known || c.Message == "" || numbers && !strings.ContainsAny(c.Message, "0123456789") {
			return fmt.Sprintf("only the reason %q and the message %q", c.Reason, c.Message)
		}
		return ""
	}
	return "no PodScheduled condition"
}

// silentWaits finds the pods that waited too long for an explanation.
func (h *history) silentWaits() (found []suspicion) {
	for _, p := range h.pods {
		due := p.silence.since + h.Patience
		if p.silence.longest > h.Patience {
			due = 0
		}
		if due < never {
			found = append(found, suspect(EveryWaitExplained, p, due, "waited for %s with %s", h.Patience, p.silence.fault))
		}
	}
	return found
}
