package explain

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// Write prints the report for a person.
func (r Report) Write(w io.Writer, now time.Time) {
	fmt.Fprintln(w, terminal.Escape(r.Summary))
	writeList(w, "Problems:", r.Problems)
	writeList(w, "Evictions:", evictionLines(r.Evictions, now))
	for _, gang := range r.Gangs {
		fmt.Fprintln(w)
		terminal.Table(w, gang.rows(now))
		writeList(w, "What you can do:", gang.Advice)
	}
}

func writeList(w io.Writer, heading string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(w, "\n%s\n", heading)
	}
	for _, item := range items {
		fmt.Fprintln(w, "  -", terminal.Escape(item))
	}
}

func (g Gang) rows(now time.Time) (rows [][]string) {
	add := func(heading string, lines ...string) {
		for _, line := range lines {
			if line != "" {
				rows = append(rows, []string{heading, line})
				heading = ""
			}
		}
	}
	status := &g.Status
	add("Gang:", fmt.Sprintf("%s, %s, priority %d, %s old", g.Name, status.Phase, status.Priority, terminal.Age(g.Created, now)))
	add("User:", status.User)
	add("Members:", members(status))
	add("Queue:", g.place())
	add("Ahead:", g.ahead()...)
	add("Reason:", string(status.Reason), status.Message)
	add("Short of:", g.shortfall()...)
	add("Ruled out:", ruledOut(status.Shortfall)...)
	add("Awaits:", awaits(status.Awaiting))
	add("Start:", start(status, now))
	return rows
}

func members(status *visibilityv1alpha1.GangStatus) string {
	text := fmt.Sprintf("%d of %s bound", status.Bound, terminal.Count(status.Members, "pod"))
	switch {
	case status.MinMember == 0:
		return text
	case len(status.Requests) == 0:
		return fmt.Sprintf("%s; the minimum is %d", text, status.MinMember)
	}
	return fmt.Sprintf("%s; the minimum of %d asks for %s", text, status.MinMember, terminal.Amounts(status.Requests))
}

func (g Gang) place() string {
	text := cmp.Or(g.Status.Queue, "unknown")
	if g.Status.Position > 0 {
		text += fmt.Sprint(", position ", g.Status.Position)
	}
	if g.PendingInQueue > 0 {
		text += fmt.Sprint(" of ", g.PendingInQueue)
	}
	return text
}

func (g Gang) ahead() []string {
	var lines []string
	for _, other := range g.Ahead {
		line := fmt.Sprintf("%d. %s/%s, priority %d", other.Position, other.Namespace, other.Name, other.Priority)
		if len(other.Requests) > 0 {
			line += ", asks for " + terminal.Amounts(other.Requests)
		}
		lines = append(lines, line)
	}
	if more := int(g.Status.Position-1-g.AheadUnseen) - len(g.Ahead); more > 0 {
		lines = append(lines, terminal.Count(more, "more gang"))
	}
	if g.AheadUnseen > 0 {
		lines = append(lines, terminal.Count(g.AheadUnseen, "gang")+" in other namespaces")
	}
	return lines
}

func (g Gang) shortfall() []string {
	shortfall := g.Status.Shortfall
	if shortfall == nil {
		return nil
	}
	amounts := terminal.Amounts(shortfall.Resources)
	if shortfall.Pool != "" && amounts != "" {
		amounts += " in pool " + shortfall.Pool
	}
	if shortfall.Queue == "" {
		if amounts != "" && shortfall.Members > 0 {
			amounts = ": " + amounts
		}
		if shortfall.Members > 0 {
			amounts = "room for " + terminal.Count(shortfall.Members, "member") + amounts
		}
		return []string{amounts}
	}
	if shortfall.User != "" {
		return []string{fmt.Sprintf("%s under the userLimit of queue %s, for user %s", amounts, shortfall.Queue, shortfall.User)}
	}
	lines := []string{amounts + " under the limit of queue " + shortfall.Queue}
	for _, quota := range g.Quota {
		lines = append(lines, fmt.Sprintf("%s: limit %s, used %s, reserved %s", quota.Resource, &quota.Limit, &quota.Used, &quota.Reserved))
	}
	return lines
}

func ruledOut(shortfall *visibilityv1alpha1.Shortfall) []string {
	if shortfall == nil {
		return nil
	}
	var lines []string
	for _, constraint := range shortfall.Constraints {
		lines = append(lines, terminal.Count(constraint.Nodes, "node")+": "+constraint.Message)
	}
	return lines
}

func awaits(awaiting *visibilityv1alpha1.Awaiting) string {
	if awaiting == nil || awaiting.Count == 0 {
		return ""
	}
	text := "the exit of " + terminal.Count(awaiting.Count, "pod")
	switch others := int(awaiting.Count) - len(awaiting.Pods); {
	case len(awaiting.Pods) == 0:
		return text + " in other namespaces"
	case others > 0:
		return fmt.Sprintf("%s: %s and %d more", text, strings.Join(awaiting.Pods, ", "), others)
	}
	return text + ": " + strings.Join(awaiting.Pods, ", ")
}

func start(status *visibilityv1alpha1.GangStatus, now time.Time) string {
	if estimate := status.EstimatedStart; estimate != nil {
		text := fmt.Sprintf("estimated %s, at %s", terminal.Until(*estimate, now), estimate.UTC().Format(time.RFC3339))
		if status.EstimateLearned {
			text += " (learned from the run times of similar gangs)"
		}
		return text
	}
	switch status.Reason {
	case musterv1alpha1.WaitingForQuota, musterv1alpha1.BehindQueueHead, musterv1alpha1.WaitingForNodes, musterv1alpha1.WaitingForVictims:
		if status.Position > 0 {
			return "no estimate; one needs " + musterv1alpha1.ExpectedRuntimeAnnotation + " on the gangs in the way"
		}
	}
	return ""
}
