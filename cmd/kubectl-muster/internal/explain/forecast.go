package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// linesShown is how many nodes or victims the text has, unless it is wide.
const linesShown = 8

var bestFirst = []visibilityv1alpha1.Outcome{visibilityv1alpha1.Starts, visibilityv1alpha1.Preempts, visibilityv1alpha1.Waits, visibilityv1alpha1.Never}

// Forecast is the answer to "try -f", and what -o json prints.
type Forecast struct {
	// Outcome is the worst of the gangs'.
	Outcome  visibilityv1alpha1.Outcome `json:"outcome"`
	Gangs    []ForeseenGang             `json:"gangs"`
	Warnings []string                   `json:"warnings,omitempty"`
}

// ForeseenGang is what would become of one gang.
type ForeseenGang struct {
	Namespace                    string `json:"namespace"`
	visibilityv1alpha1.TrialGang `json:",inline"`
}

// NewForecast has no gangs yet.
func NewForecast(warnings []string) *Forecast {
	return &Forecast{Outcome: visibilityv1alpha1.Starts, Gangs: []ForeseenGang{}, Warnings: warnings}
}

// Add takes the trial of one namespace's objects.
func (f *Forecast) Add(namespace string, objects []runtime.RawExtension, status visibilityv1alpha1.TrialStatus) {
	if rank := slices.Index(bestFirst, status.Outcome); rank < 0 || rank > slices.Index(bestFirst, f.Outcome) {
		f.Outcome = status.Outcome
	}
	for _, gang := range status.Gangs {
		f.Gangs = append(f.Gangs, ForeseenGang{namespace, gang})
	}
	for _, warning := range slices.Concat(status.Warnings, slipsIn(objects)) {
		if !slices.Contains(f.Warnings, warning) {
			f.Warnings = append(f.Warnings, warning)
		}
	}
}

// slipsIn looks at each object's own keys, and at those of its spec.template.
func slipsIn(objects []runtime.RawExtension) (found []string) {
	for _, raw := range objects {
		var object struct {
			Kind     string            `json:"kind"`
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     struct {
				Template struct {
					Metadata metav1.ObjectMeta `json:"metadata"`
				} `json:"template"`
			} `json:"spec"`
		}
		// A kind whose spec has another shape still gives what fits this one.
		_ = json.Unmarshal(raw.Raw, &object)
		ref := strings.ToLower(object.Kind) + "/" + object.Metadata.Name
		found = slices.Concat(found, slips(&object.Metadata, ref), slips(&object.Spec.Template.Metadata, "the pods of "+ref))
	}
	return found
}

// Write prints the forecast for a person.
func (f *Forecast) Write(w io.Writer, wide bool, now time.Time) {
	for i := range f.Gangs {
		gang := &f.Gangs[i]
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "%s\n\n", terminal.Escape(gang.Name+" "+gang.summary(now)+"."))
		terminal.Table(w, gang.rows(wide, now))
		advice := proven(&gang.TrialGang)
		if gang.Status.Reason == musterv1alpha1.ExceedsQueueLimit {
			advice = append(advice, raiseLimit(gang.Status.Shortfall)...)
		}
		writeList(w, "What you can do:", advice)
	}
}

func (g *ForeseenGang) summary(now time.Time) string {
	status := &g.Status
	var rest string
	if waiting := status.Members - status.Bound; waiting > 0 {
		rest = ", and " + terminal.Count(waiting, "more pod") + " would wait"
	}
	switch g.Outcome {
	case visibilityv1alpha1.Starts:
		if len(g.Victims) > 0 {
			rest = ", and its pods beyond the minimum would evict " + evicted(g.Victims) + rest
		}
		return "would start now, on " + terminal.Count(len(g.Nodes), "node") + rest
	case visibilityv1alpha1.Preempts:
		return "would start after evicting " + evicted(g.Victims) + rest
	case visibilityv1alpha1.Never:
		return "would never start as it is: waiting would not help"
	}
	text := "would wait"
	if status.Position > 0 {
		text += fmt.Sprintf(", at position %d in queue %s", status.Position, status.Queue)
	}
	if status.EstimatedStart != nil {
		text += ", and should start " + terminal.Until(*status.EstimatedStart, now)
	}
	return text
}

func (g *ForeseenGang) rows(wide bool, now time.Time) [][]string {
	var t sheet
	status := &g.Status
	t.add("Gang:", fmt.Sprintf("%s in namespace %s, priority %d", g.Name, g.Namespace, status.Priority))
	t.add("User:", status.User)
	t.add("Pods:", members(status, "would get a node"))
	t.add("Queue:", status.Queue)
	t.add("Nodes:", firstLines(landings(g.Nodes), "more node", wide)...)
	t.add("Evicts:", firstLines(victimLines(g.Victims), "more gang", wide)...)
	t.addWait(Gang{Status: g.Status, Outcome: g.Outcome}, now)
	return t
}

func firstLines(lines []string, noun string, all bool) []string {
	if all || len(lines) <= linesShown+1 {
		return lines
	}
	return append(lines[:linesShown], terminal.Count(len(lines)-linesShown, noun)+", which -o wide lists")
}

func landings(nodes []visibilityv1alpha1.Landing) (lines []string) {
	for _, at := range nodes {
		line := terminal.Count(at.Pods, "pod") + " on " + at.Node
		if at.Pool != "" {
			line += ", in pool " + at.Pool
		}
		lines = append(lines, line)
	}
	return lines
}

func evicted(victims []visibilityv1alpha1.Victim) string {
	var pods int32
	for _, victim := range victims {
		pods += victim.Pods
	}
	return terminal.Count(pods, "pod") + " of " + terminal.Count(len(victims), "gang")
}

var causes = map[string]string{
	"priority":         "it has a lower priority",
	"reclaim":          "it has borrowed what this queue is guaranteed",
	"queue_priority":   "it borrows, and its queue has a lower priority",
	"max_runtime":      "it has run for its queue's maxRuntime",
	"backfill_overrun": "it has run past its expected run time",
	"move":             "it would move whole, to where all of it fits",
}

func victimLines(victims []visibilityv1alpha1.Victim) (lines []string) {
	for _, victim := range victims {
		who := "a gang in another namespace"
		if victim.Gang != "" {
			who = victim.Namespace + "/" + victim.Gang
		}
		pods := terminal.Count(victim.Pods, "pod")
		if len(victim.Requests) > 0 {
			pods += " (" + terminal.Amounts(victim.Requests) + ")"
		}
		if !victim.Whole {
			pods += " beyond the minimum"
		}
		lines = append(lines, fmt.Sprintf("%s of %s, in queue %s: %s", pods, who, victim.Queue, cmp.Or(causes[victim.Cause], victim.Cause)))
	}
	return lines
}
