package visibility

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
)

type field func(*visibilityv1alpha1.Gang) string

var selectableFields = map[string]field{
	"metadata.name":      func(g *visibilityv1alpha1.Gang) string { return g.Name },
	"metadata.namespace": func(g *visibilityv1alpha1.Gang) string { return g.Namespace },
	"status.queue":       func(g *visibilityv1alpha1.Gang) string { return g.Status.Queue },
	"status.phase":       func(g *visibilityv1alpha1.Gang) string { return string(g.Status.Phase) },
	"status.reason":      func(g *visibilityv1alpha1.Gang) string { return string(g.Status.Reason) },
}

// checkField runs on every term of a field selector before a list does.
func checkField(name, value string) (string, string, error) {
	if selectableFields[name] == nil {
		known := strings.Join(slices.Sorted(maps.Keys(selectableFields)), ", ")
		return "", "", fmt.Errorf("gangs cannot be selected by the field %q: use one of %s", name, known)
	}
	return name, value, nil
}

// selector picks the gangs of one list request.
type selector struct {
	// namespace is empty for all of them.
	namespace string
	labels    labels.Selector
	terms     []term
}

type term struct {
	field field
	value string
	equal bool
}

func newSelector(namespace string, options *metainternalversion.ListOptions) selector {
	s := selector{namespace: namespace, labels: options.LabelSelector}
	var requirements fields.Requirements
	if options.FieldSelector != nil {
		requirements = options.FieldSelector.Requirements()
	}
	for _, r := range requirements {
		s.terms = append(s.terms, term{selectableFields[r.Field], r.Value, r.Operator != selection.NotEquals})
	}
	return s
}

func (s selector) matches(gang *visibilityv1alpha1.Gang) bool {
	if s.namespace != "" && s.namespace != gang.Namespace {
		return false
	}
	for _, t := range s.terms {
		if (t.field(gang) == t.value) != t.equal {
			return false
		}
	}
	return s.labels == nil || s.labels.Matches(labels.Set(gang.Labels))
}

// in yields the matches in the snapshot's order: by queue, and in each the line first.
func (s selector) in(snapshot *board.Snapshot) iter.Seq[*visibilityv1alpha1.Gang] {
	return func(yield func(*visibilityv1alpha1.Gang) bool) {
		for _, queue := range snapshot.Queues {
			for i := range queue.Gangs {
				if gang := &queue.Gangs[i]; s.matches(gang) && !yield(gang) {
					return
				}
			}
		}
	}
}
