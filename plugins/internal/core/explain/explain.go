// Package explain has what users are told of a wait.
package explain

import (
	"fmt"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// Wait says why pods wait. A message names nothing in another namespace.
type Wait struct {
	Reason  v1alpha1.Reason
	Message string
}

// Waitf formats a Wait.
func Waitf(reason v1alpha1.Reason, format string, args ...any) Wait {
	return Wait{reason, fmt.Sprintf(format, args...)}
}

// And adds a note, if there is one.
func (w Wait) And(note string) Wait {
	if note != "" {
		w.Message += "; " + note
	}
	return w
}

// RepairNote ends the message of a nominated pod whose gang has started, and lost all its pods since. Nothing else tells
// the next leader of the repair.
const RepairNote = "it replaces pods that it has lost"

// Explanation is a wait with its numbers.
type Explanation struct {
	Wait
	// Gist is the message without the numbers that change as other pods come and go. While it stays, so does the
	// message, since each change is a write to every pod of the gang.
	Gist      string
	Shortfall *visibilityv1alpha1.Shortfall
}

// Plainly is for a wait whose every word counts.
func Plainly(wait Wait) Explanation { return Explanation{Wait: wait, Gist: wait.Message} }

// And adds a note whose every word counts.
func (e Explanation) And(note string) Explanation {
	e.Wait, e.Gist = e.Wait.And(note), e.Gist+note
	return e
}

// Pods words a number of them.
func Pods(n int) string {
	if n == 1 {
		return "1 pod"
	}
	return fmt.Sprintf("%d pods", n)
}
