package explain

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// Write prints the report for a person. Wide adds the pods.
func (r Report) Write(w io.Writer, wide bool, now time.Time) {
	fmt.Fprintln(w, terminal.Escape(r.Summary))
	writeList(w, "Problems:", r.Problems)
	writeList(w, "Evictions:", evictionLines(r.Evictions, now))
	for _, gang := range r.Gangs {
		fmt.Fprintln(w)
		terminal.Table(w, gang.rows(now))
		writeList(w, "What you can do:", gang.Advice)
		if gang.Untried != "" {
			fmt.Fprintf(w, "\nNote: %s.\n", terminal.Escape(gang.Untried))
		}
	}
	if wide && len(r.pods) > 0 {
		fmt.Fprintln(w)
		terminal.Table(w, podRows(r.pods))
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

// sheet is the rows of a table with headings on the left.
type sheet [][]string

// add leaves out empty lines, and the heading if there are only such.
func (t *sheet) add(heading string, lines ...string) {
	for _, line := range lines {
		if line != "" {
			*t, heading = append(*t, []string{heading, line}), ""
		}
	}
}

func (t *sheet) addWait(g Gang, now time.Time) {
	t.add("Reason:", string(g.Status.Reason), g.Status.Message)
	t.add("Short of:", g.shortfall()...)
	t.add("Ruled out:", ruledOut(g.Status.Shortfall)...)
	t.add("Awaits:", awaits(g.Status.Awaiting))
	t.add("Start:", start(g, now))
}

func (g Gang) rows(now time.Time) [][]string {
	var t sheet
	status := &g.Status
	t.add("Gang:", fmt.Sprintf("%s, %s, priority %d, %s old", g.Name, status.Phase, status.Priority, terminal.Age(g.Created, now)))
	t.add("User:", status.User)
	t.add("Pods:", members(status, "have a node"))
	t.add("Queue:", g.place())
	t.add("Ahead:", g.ahead()...)
	t.addWait(g, now)
	return t
}

func podRows(pods []*corev1.Pod) [][]string {
	rows := [][]string{{"POD", "NODE", "PHASE"}}
	for _, pod := range pods {
		rows = append(rows, []string{pod.Name, cmp.Or(pod.Spec.NodeName, "-"), string(pod.Status.Phase)})
	}
	return rows
}

func members(status *visibilityv1alpha1.GangStatus, placed string) string {
	text := fmt.Sprintf("%d of %d %s", status.Bound, status.Members, placed)
	switch {
	case status.MinMember == 0:
		return text
	case len(status.Requests) == 0:
		return fmt.Sprintf("%s; the minimum to start is %d", text, status.MinMember)
	}
	return fmt.Sprintf("%s; the minimum to start is %d, with %s in all", text, status.MinMember, terminal.Amounts(status.Requests))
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
			amounts = "room for " + terminal.Count(shortfall.Members, "pod") + amounts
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
		lines = append(lines, terminal.Count(constraint.Nodes, "node")+": "+plainly(constraint.Message))
	}
	return lines
}

// constraints has the start of kube-scheduler's commonest causes, in words for those who do not know it.
var constraints = []struct{ prefix, plain string }{
	{"Too many pods", "no room for one more pod"},
	{"node(s) had untolerated taint", "a taint that the pods do not tolerate"},
	{"node(s) were unschedulable", "cordoned"},
	{"node(s) didn't match Pod's node affinity/selector", "not selected by the pods' nodeSelector or node affinity"},
	{"cannot allocate all claims", "too few free devices for the pods' resourceClaims"},
}

func plainly(cause string) string {
	if resource, short := strings.CutPrefix(cause, "Insufficient "); short {
		return "too little free " + resource
	}
	for _, c := range constraints {
		if strings.HasPrefix(cause, c.prefix) {
			return c.plain
		}
	}
	return strings.TrimPrefix(cause, "node(s) ")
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

func start(g Gang, now time.Time) string {
	status := &g.Status
	if g.Outcome == visibilityv1alpha1.Never {
		return "never, unless the workload, its queue or the nodes change"
	}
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
			return "not known: an estimate needs " + musterv1alpha1.ExpectedRuntimeAnnotation + " on the work in its way"
		}
	}
	return ""
}
