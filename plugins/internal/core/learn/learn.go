// Package learn guesses run times from those of similar gangs. Only forecasts may use a guess: no decision does.
package learn

import (
	"cmp"
	"math"
	"slices"
	"sort"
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

const (
	// A class has its latest runs, and gives a guess only from several.
	remembered, fewest = 256, 3
	// A pod that runs is guessed by the median. A line's wait is a sum of run times, in which the few long ones count
	// for more than the median tells, so a pod that has yet to run is guessed a little above it.
	runningQuantile, waitingQuantile = 0.5, 0.6
)

// Runs is run times by class. Its zero value has none. It is not safe for concurrent use, not even by Guess.
type Runs struct{ byClass map[class]*sample }

type sample struct {
	// latest is in the order of the ends.
	latest []time.Duration
	// longestFirst is made from that when a guess needs it, and is nil until then.
	longestFirst []step
}

// step is a run time, with the weight of that run and all longer ones.
type step struct {
	ran    time.Duration
	weight float64
}

// Empty means that there is no run to guess from.
func (r *Runs) Empty() bool { return len(r.byClass) == 0 }

// Add takes runs in the order of their ends.
func (r *Runs) Add(of Traits, ran time.Duration) {
	if r.byClass == nil {
		r.byClass = map[class]*sample{}
	}
	for _, c := range of.classes() {
		if r.byClass[c] == nil {
			r.byClass[c] = &sample{}
		}
		s := r.byClass[c]
		s.latest, s.longestFirst = append(s.latest[max(0, len(s.latest)+1-remembered):], ran), nil
	}
}

// Guess returns the whole run time of a pod that has run so far, from the longer runs in the narrowest class that has
// enough of them. One that has outlasted those of all its classes runs as long again. With too few runs it returns zero.
func (r *Runs) Guess(of Traits, soFar time.Duration) (guess time.Duration) {
	quantile := runningQuantile
	if soFar <= 0 {
		quantile = waitingQuantile
	}
	for _, c := range of.classes() {
		s := r.byClass[c]
		if s == nil || len(s.latest) < fewest {
			continue
		}
		steps := s.steps()
		if longer := sort.Search(len(steps), func(i int) bool { return steps[i].ran <= soFar }); longer >= fewest {
			above := (1 - quantile) * steps[longer-1].weight
			return steps[sort.Search(longer, func(i int) bool { return steps[i].weight > above })].ran
		}
		guess = 2 * max(0, soFar)
	}
	return guess
}

// steps lets weights fall slowly with age. The latest runs tell best what a user does now, but are too short as a
// sample: of the gangs that start together, the short ones end first.
func (s *sample) steps() []step {
	if s.longestFirst != nil {
		return s.longestFirst
	}
	steps := make([]step, len(s.latest))
	for i, ran := range s.latest {
		steps[i] = step{ran, 1 / math.Sqrt(float64(len(steps)-i))}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(b.ran, a.ran) })
	for i := 1; i < len(steps); i++ {
		steps[i].weight += steps[i-1].weight
	}
	s.longestFirst = steps
	return steps
}
