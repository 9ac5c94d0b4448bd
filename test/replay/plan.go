package main

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"muster.dev/muster/test/replay/internal/play"
	"muster.dev/muster/test/trace"
)

// The default speed spreads the submissions over this much wall time, unless all runs together would then
// create more pods a second than two cores keep up with.
const (
	defaultWallTime = 5 * time.Minute
	podsPerSecond   = 20
)

// plan is a replay with every choice made.
type plan struct {
	play.Setup
	variants []play.Variant
	// name is the trace's file name, fit to print.
	name       string
	maxRuntime time.Duration
	// cut counts the jobs that would have run longer.
	cut int
}

func newPlan(o options) (plan, error) {
	whole, err := trace.ReadFile(o.path)
	if err != nil {
		return plan{}, err
	}
	from, err := whole.Offset(o.from)
	if err != nil {
		return plan{}, fmt.Errorf("--from: %w", err)
	}
	p := plan{
		Setup:    play.Setup{GPUsPerNode: o.gpusPerNode, StarvationTimeout: o.starvationTimeout, Seed: o.seed},
		variants: o.variants(), name: fmt.Sprintf("%q", filepath.Base(o.path)), maxRuntime: o.maxRuntime,
	}
	if p.Trace, err = whole.Slice(from, o.length); err != nil {
		return plan{}, err
	}
	if o.maxRuntime > 0 {
		p.Trace, p.cut = p.Trace.Capped(o.maxRuntime)
	}
	largest := slices.MaxFunc(p.Trace.Jobs, func(a, b trace.Job) int { return cmp.Compare(a.GPUs, b.GPUs) })
	p.Nodes = cmp.Or(o.nodes, min(max(p.nodesFilled(), p.Members(largest)), maxNodes))
	if p.Members(largest) > p.Nodes {
		return plan{}, fmt.Errorf("%s: line %d: a job of %d GPUs needs %d nodes, and the cluster has %d: raise --nodes or --gpus-per-node",
			o.path, largest.Line, largest.GPUs, p.Members(largest), p.Nodes)
	}
	p.Speed = cmp.Or(o.speed, p.defaultSpeed())
	return p, nil
}

// period is the span of the submissions or, if they come all at once, the longest run time.
func (p plan) period() time.Duration {
	period := p.Trace.Span()
	if period == 0 {
		period = slices.MaxFunc(p.Trace.Jobs, func(a, b trace.Job) int { return cmp.Compare(a.Runtime, b.Runtime) }).Runtime
	}
	return max(period, time.Second)
}

// nodesFilled counts only the work that could be done within the period, or one long job would size the cluster.
func (p plan) nodesFilled() int {
	var gpuSeconds float64
	period := p.period()
	for _, job := range p.Trace.Jobs {
		gpuSeconds += float64(job.GPUs) * min(job.Runtime, period-job.Submitted).Seconds()
	}
	return int(math.Ceil(gpuSeconds / period.Seconds() / float64(p.GPUsPerNode)))
}

func (p plan) defaultSpeed() float64 {
	wall := max(defaultWallTime.Seconds(), float64(p.pods()*len(p.variants))/podsPerSecond)
	return min(max(math.Floor(p.period().Seconds()/wall), minSpeed), maxSpeed)
}

// stagger is the wall time between the starts of two runs, so that a burst of jobs does not reach all at once.
func (p plan) stagger() time.Duration { return min(20*time.Second, p.Wall(p.Trace.Span())/20) }

func (p plan) pods() (n int) {
	for _, job := range p.Trace.Jobs {
		n += p.Members(job)
	}
	return n
}

func (p plan) title() string {
	return fmt.Sprintf("%s: %d jobs on %d GPUs", p.name, len(p.Trace.Jobs), p.GPUs())
}

func (p plan) queues() string {
	tenants := len(p.Trace.Tenants())
	shared := slices.DeleteFunc(slices.Clone(p.variants), func(v play.Variant) bool { return !v.OneQueue })
	own, one := fmt.Sprintf("%d, one for each tenant", tenants), fmt.Sprintf("one, whose users are the %d tenants", tenants)
	switch len(shared) {
	case 0:
		return own
	case len(p.variants):
		return one
	default:
		return fmt.Sprintf("in %s %s; else %s", strings.Trim(fmt.Sprint(shared), "[]"), one, own)
	}
}

// String states the replay's assumptions, as a Markdown list.
func (p plan) String() string {
	var gpuHours float64
	for _, job := range p.Trace.Jobs {
		gpuHours += float64(job.GPUs) * job.Runtime.Hours()
	}
	var b strings.Builder
	fmt.Fprintf(&b, "- Trace: %s, submissions %s.\n", p.name, p.Trace.Period())
	fmt.Fprintf(&b, "- Jobs: %d, with %d pods and %.1f GPU-hours.", len(p.Trace.Jobs), p.pods(), gpuHours)
	if p.maxRuntime > 0 {
		fmt.Fprintf(&b, " Cut to %s: %d.", trace.FormatDuration(p.maxRuntime), p.cut)
	}
	fmt.Fprintf(&b, " Each is one gang on as few nodes as will hold it, and all have one priority.\n")
	fmt.Fprintf(&b, "- Nodes: %d, of %d GPUs each.\n", p.Nodes, p.GPUsPerNode)
	fmt.Fprintf(&b, "- Queues: %s, with equal weights, no quotas and a starvation timeout of %s.\n", p.queues(), trace.FormatDuration(p.StarvationTimeout))
	fmt.Fprintf(&b, "- Speed: one second stands for %s. Submitting takes %s, and then the backlog has to clear.\n",
		trace.FormatDuration(p.TraceTime(time.Second)), trace.FormatDuration(p.Wall(p.Trace.Span())))
	fmt.Fprintf(&b, "- Runs: %s, with seed %d.\n", strings.Trim(fmt.Sprint(p.variants), "[]"), p.Seed)
	return b.String()
}
