package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/types"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/dashboard/panel"
)

const (
	mostRows    = 100
	mostDays    = 90
	longestText = 1024
)

// question is a request's parameters. Only label, per, days and gang ever reach the cluster.
type question struct {
	search, queue, resource, reason, node string
	waiting                               bool
	rows                                  panel.Rows

	label string
	per   visibilityv1alpha1.UsageKey
	days  int
	gang  types.NamespacedName
}

func parseQuestion(values url.Values) (question, error) {
	p := parser{values: values}
	q := question{
		search: p.text("q"), queue: p.text("queue"), resource: p.text("resource"), reason: p.text("reason"), node: p.text("node"),
		waiting: p.oneOf("phase", "waiting", "running") == "waiting",
		rows:    panel.Rows{Offset: p.number("offset", 0, 0, math.MaxInt32), Limit: p.number("limit", mostRows, 1, mostRows)},
		label:   p.label("by"),
		per:     visibilityv1alpha1.UsageKey(p.oneOf("per", string(visibilityv1alpha1.ByQueue), string(visibilityv1alpha1.ByUser), string(visibilityv1alpha1.ByPool))),
		days:    p.number("days", mostDays, 1, mostDays),
		gang:    p.gang("gang"),
	}
	return q, errors.Join(p.errs...)
}

type parser struct {
	values url.Values
	errs   []error
}

func (p *parser) reject(name, wanted string) {
	p.errs = append(p.errs, fmt.Errorf("%s is %.80q, but must be %s", name, p.values.Get(name), wanted))
}

func (p *parser) text(name string) string {
	text := strings.TrimSpace(p.values.Get(name))
	if len(text) > longestText {
		p.reject(name, fmt.Sprintf("at most %d bytes long", longestText))
	}
	return text
}

// oneOf defaults to the first choice.
func (p *parser) oneOf(name string, choices ...string) string {
	choice := cmp.Or(p.text(name), choices[0])
	if !slices.Contains(choices, choice) {
		p.reject(name, "one of "+strings.Join(choices, ", "))
	}
	return choice
}

func (p *parser) number(name string, absent, least, most int) int {
	n, err := strconv.Atoi(cmp.Or(p.text(name), strconv.Itoa(absent)))
	if err != nil || n < least || n > most {
		p.reject(name, fmt.Sprintf("a number from %d to %d", least, most))
	}
	return n
}

// label is empty for pools.
func (p *parser) label(name string) string {
	key := p.text(name)
	if key == "" || key == "pool" {
		return ""
	}
	if len(content.IsLabelKey(key)) > 0 {
		p.reject(name, "the key of a node label, such as topology.kubernetes.io/zone")
	}
	return key
}

func (p *parser) gang(name string) types.NamespacedName {
	text := p.text(name)
	namespace, gang, _ := strings.Cut(text, "/")
	if text != "" && (gang == "" || len(content.IsDNS1123Label(namespace)) > 0) {
		p.reject(name, "NAMESPACE/GANG")
	}
	return types.NamespacedName{Namespace: namespace, Name: gang}
}
