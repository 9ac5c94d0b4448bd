// Package trace reads job traces of GPU clusters, and takes slices of them.
package trace

import (
	"fmt"
	"slices"
	"time"
)

// Job is one row of a trace.
type Job struct {
	// Line is where the file has the job. Not every format has job ids.
	Line int
	// Submitted counts from the start of the trace.
	Submitted time.Duration
	Runtime   time.Duration
	GPUs      int
	// Tenant is empty if the trace has none.
	Tenant string
}

// Trace is at least one job, in the order of submission.
type Trace struct {
	Jobs []Job
	// Start is zero if the trace counts seconds and has no dates.
	Start time.Time
}

// Span is the time from the start to the last submission.
func (t Trace) Span() time.Duration { return t.Jobs[len(t.Jobs)-1].Submitted }

// Tenants returns the distinct tenants, sorted.
func (t Trace) Tenants() []string {
	tenants := make([]string, len(t.Jobs))
	for i, job := range t.Jobs {
		tenants[i] = job.Tenant
	}
	slices.Sort(tenants)
	return slices.Compact(tenants)
}

// Offset reads a moment of the trace: a time after its start, such as 12d, or a date if the trace has dates.
func (t Trace) Offset(text string) (time.Duration, error) {
	if offset, err := ParseDuration(text); err == nil {
		return offset, nil
	}
	date, err := parseDate(text)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%q is neither a duration such as 12d or 90m, nor a date such as 2017-10-27", text)
	case t.Start.IsZero():
		return 0, fmt.Errorf("%q is a date, but the trace has none: give a time after its first job, such as 12d", text)
	}
	return date.Sub(t.Start), nil
}

// Slice returns the jobs submitted in the length of time after from, as a trace that starts at from.
// A length of 0 takes all the rest.
func (t Trace) Slice(from, length time.Duration) (Trace, error) {
	var slice Trace
	if !t.Start.IsZero() {
		slice.Start = t.Start.Add(from)
	}
	for _, job := range t.Jobs {
		job.Submitted -= from
		if job.Submitted >= 0 && (length == 0 || job.Submitted < length) {
			slice.Jobs = append(slice.Jobs, job)
		}
	}
	if len(slice.Jobs) == 0 {
		return Trace{}, fmt.Errorf("the slice has no jobs: the trace has submissions %s", t.Period())
	}
	return slice, nil
}

// Period says when the submissions were made.
func (t Trace) Period() string {
	if t.Start.IsZero() {
		return "over " + FormatDuration(t.Span())
	}
	return fmt.Sprintf("from %s to %s", t.Start.Format(time.DateTime), t.Start.Add(t.Span()).Format(time.DateTime))
}

// Capped returns the trace with no run time above the limit, and how many it cut.
func (t Trace) Capped(limit time.Duration) (_ Trace, cut int) {
	t.Jobs = slices.Clone(t.Jobs)
	for i := range t.Jobs {
		if t.Jobs[i].Runtime > limit {
			t.Jobs[i].Runtime = limit
			cut++
		}
	}
	return t, cut
}
