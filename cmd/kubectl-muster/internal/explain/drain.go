package explain

import (
	"fmt"
	"io"
	"strings"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// WriteDrain prints the answer to "try --drain" for a person.
func WriteDrain(w io.Writer, nodes []string, status visibilityv1alpha1.DrainTrialStatus, wide bool) {
	fmt.Fprintln(w, terminal.Escape(drainSummary(nodes, status.Gangs)))
	for _, gang := range status.Gangs {
		var t sheet
		t.add("Gang:", fmt.Sprintf("%s/%s, in queue %s", gang.Namespace, gang.Name, gang.Queue))
		t.add("Loses:", losses(&gang))
		t.add("Then:", aftermath(&gang))
		t.add("Nodes:", firstLines(landings(gang.Nodes), "more node", wide)...)
		t.add("Evicts:", firstLines(victimLines(gang.Victims), "more gang", wide)...)
		t.add("Reason:", string(gang.Reason), gang.Message)
		fmt.Fprintln(w)
		terminal.Table(w, t)
	}
}

func drainSummary(nodes []string, gangs []visibilityv1alpha1.DrainedGang) string {
	drained := terminal.Count(len(nodes), "node")
	if len(nodes) <= 3 {
		drained = strings.Join(nodes, ", ")
	}
	if len(gangs) == 0 {
		return "Draining " + drained + " would take no pod from any gang."
	}
	var lost, placed int32
	for i := range gangs {
		lost, placed = lost+gangs[i].Lost, placed+gangs[i].Placed
	}
	return fmt.Sprintf("Draining %s would take %s from %s, and %d of %d would find room.",
		drained, terminal.Count(lost, "pod"), terminal.Count(len(gangs), "gang"), placed, lost)
}

func losses(gang *visibilityv1alpha1.DrainedGang) string {
	text := fmt.Sprintf("%d of %s", gang.Lost, terminal.Count(gang.Bound, "pod"))
	if gang.Bound-gang.Lost < gang.MinMember {
		return fmt.Sprintf("%s, which leaves it below its minimum of %d", text, gang.MinMember)
	}
	return fmt.Sprintf("%s, and keeps its minimum of %d", text, gang.MinMember)
}

func aftermath(gang *visibilityv1alpha1.DrainedGang) string {
	placed := fmt.Sprintf("%d of %d would find room", gang.Placed, gang.Lost)
	switch gang.Outcome {
	case visibilityv1alpha1.Starts:
		return placed + " at once"
	case visibilityv1alpha1.Preempts:
		return placed + " after evicting " + evicted(gang.Victims)
	case visibilityv1alpha1.Waits:
		return placed + " now, and the rest would wait"
	default:
		return placed + ", and the rest would not come back as things stand"
	}
}
