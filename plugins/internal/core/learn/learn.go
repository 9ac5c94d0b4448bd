// Package learn guesses run times from those of similar gangs. Only forecasts may use a guess: no decision does.
package learn

import (
	"slices"
	"strings"
	"time"
	"unicode"
)

// Traits is what gangs are compared in.
type Traits struct {
	Namespace, User, Queue, Name string
	Accelerators                 int64
}

// classes goes from the most alike to the least.
func (t Traits) classes() [4]class {
	return [...]class{
		{0, Traits{Namespace: t.Namespace, User: t.User, Accelerators: t.Accelerators, Name: stem(t.Name)}},
		{1, Traits{Namespace: t.Namespace, User: t.User, Accelerators: t.Accelerators}},
		{2, Traits{Namespace: t.Namespace, User: t.User}},
		{3, Traits{Queue: t.Queue}},
	}
}

type class struct {
	breadth int
	Traits
}

// stem leaves out the words that number a run or a trial, as in job-sweep-17.
func stem(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '-' || r == '.' })
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return strings.ContainsFunc(word, unicode.IsDigit) }), "-")
}

// A class has its latest runs, and gives a guess only from several.
const remembered, fewest = 32, 3

// Runs is run times by class. Its zero value has none.
type Runs struct{ byClass map[class][]time.Duration }

// Empty means that there is no run to guess from.
func (r *Runs) Empty() bool { return len(r.byClass) == 0 }

// Add takes runs in the order of their ends.
func (r *Runs) Add(of Traits, ran time.Duration) {
	if r.byClass == nil {
		r.byClass = map[class][]time.Duration{}
	}
	for _, c := range of.classes() {
		runs := r.byClass[c]
		r.byClass[c] = append(runs[max(0, len(runs)+1-remembered):], ran)
	}
}

// Guess returns the whole run time of a pod that has run so far, or zero. It is the median of the longer runs in the
// narrowest class that has enough of them.
func (r *Runs) Guess(of Traits, soFar time.Duration) time.Duration {
	for _, c := range of.classes() {
		longer := slices.DeleteFunc(slices.Clone(r.byClass[c]), func(ran time.Duration) bool { return ran <= soFar })
		if len(longer) >= fewest {
			slices.Sort(longer)
			return longer[len(longer)/2]
		}
	}
	return 0
}
