package explain

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/fleet"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// NodeReport is the answer to "why node/NAME", and what -o json prints.
type NodeReport struct {
	Summary string                       `json:"summary"`
	Node    visibilityv1alpha1.NodeUsage `json:"node"`
	// Taints has those that keep pods away. It is absent for a user who may not read the Node.
	Taints []string `json:"taints,omitempty"`
}

// Node tells what takes up a node, and why the rest of it is idle.
func Node(ctx context.Context, client *cluster.Client, namespace, name string) (NodeReport, error) {
	nodes, err := client.Nodes(ctx, cluster.NodeQuery{Name: name}, namespace)
	if err != nil {
		return NodeReport{}, err
	}
	if len(nodes) == 0 {
		return NodeReport{}, fmt.Errorf("there is no node %q", name)
	}
	report := NodeReport{Node: nodes[0], Summary: nodeSummary(&nodes[0])}
	for _, taint := range client.Taints(ctx, name) {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			report.Taints = append(report.Taints, taint.ToString())
		}
	}
	return report, nil
}

func nodeSummary(node *visibilityv1alpha1.NodeUsage) string {
	if node.Closed != "" {
		state := map[string]string{"Cordoned": "cordoned", "NotReady": "not ready"}[node.Closed]
		return fmt.Sprintf("node/%s takes no new pods, since it is %s.", node.Name, cmp.Or(state, node.Closed))
	}
	resource := fleet.Measure(node)
	text := fmt.Sprintf("node/%s has %s of its %s %s free", node.Name, terminal.Amount(node.Free, resource), terminal.Amount(node.Capacity, resource), resource)
	if reserved := node.Reserved[resource]; !reserved.IsZero() {
		text += fmt.Sprintf("; %s more are idle, but reserved for a gang", &reserved)
	}
	if stranded := node.Stranded[resource]; !stranded.IsZero() {
		lacking := "too little " + string(node.StrandedBy) + " is left beside them for a typical pod"
		if node.StrandedBy == corev1.ResourcePods {
			lacking = "it runs as many pods as it may"
		}
		text += fmt.Sprintf("; %s more are idle, but %s", &stranded, lacking)
	}
	return text + "."
}

// Write prints the report for a person.
func (r NodeReport) Write(w io.Writer, wide bool, now time.Time) {
	node := &r.Node
	fmt.Fprintf(w, "%s\n\n", terminal.Escape(r.Summary))
	rows := [][]string{{"RESOURCE", "CAPACITY", "USED", "RESERVED", "FREE", "STRANDED"}}
	for _, resource := range terminal.Resources(node.Capacity) {
		row := []string{string(resource)}
		for _, list := range []corev1.ResourceList{node.Capacity, node.Used, node.Reserved, node.Free, node.Stranded} {
			row = append(row, terminal.Amount(list, resource))
		}
		rows = append(rows, row)
	}
	terminal.Table(w, rows)

	var running, kept []string
	for i := range node.Occupants {
		if o := &node.Occupants[i]; o.Hold == "" {
			running = append(running, occupantLine(o, now))
		} else {
			kept = append(kept, holdLine(o, now))
		}
	}
	if len(running) == 0 {
		running = []string{"nothing"}
	}
	var t sheet
	t.add("Pool:", node.Pool)
	t.add("Runs:", firstLines(running, "more gang", wide)...)
	t.add("Reserved:", kept...)
	for _, taint := range r.Taints {
		t.add("Taint:", taint+", so only pods that tolerate it can start here")
	}
	fmt.Fprintln(w)
	terminal.Table(w, t)
}

func occupantName(o *visibilityv1alpha1.Occupant) string {
	switch {
	case o.Queue == "":
		return "other schedulers"
	case o.Gang == "":
		return "a gang in another namespace, in queue " + o.Queue
	}
	return o.Namespace + "/" + o.Gang + ", in queue " + o.Queue
}

func occupantLine(o *visibilityv1alpha1.Occupant, now time.Time) string {
	line := terminal.Count(o.Pods, "pod")
	if len(o.Requests) > 0 {
		line += " (" + terminal.Amounts(o.Requests) + ")"
	}
	if line += " of " + occupantName(o); !o.Since.IsZero() {
		line += ", for " + terminal.Age(o.Since, now)
	}
	if o.Leaving > 0 {
		line += fmt.Sprintf("; %d exiting", o.Leaving)
	} else if !o.Until.IsZero() {
		line += "; should end " + terminal.Until(o.Until, now)
	}
	return line
}

var holds = map[string]string{
	"repair":       "it is waiting for missing pods",
	"minResources": "its PodGroup's minResources keep it",
	"preemption":   "it starts once the pods that it evicted have exited",
	"reservation":  "it is next, and collects room as pods end",
}

func holdLine(o *visibilityv1alpha1.Occupant, now time.Time) string {
	line := fmt.Sprintf("%s for %s: %s", cmp.Or(terminal.Amounts(o.Requests), "room"), occupantName(o), cmp.Or(holds[o.Hold], o.Hold))
	if !o.Until.IsZero() {
		line += "; should start " + terminal.Until(o.Until, now)
	}
	return line
}
