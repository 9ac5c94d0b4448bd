package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

// idle checks that nothing is left once every workload has gone, and that the promises were kept until then.
func (r *run) idle(t *testing.T) {
	r.eventually(t, "no gang, charge or hold is left", func(ctx context.Context) error {
		if gangs, err := r.replicas.gangs(ctx); err != nil || len(gangs) > 0 {
			return errors.Join(err, fmt.Errorf("%d gangs are listed", len(gangs)))
		}
		queues, err := r.cluster.Queues.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, q := range queues.Items {
			if s := q.Status; !isZero(s.Used) || !isZero(s.Reserved) || s.PendingGangs+s.RunningGangs > 0 {
				return fmt.Errorf("queue %s has the status %+v", q.Name, s)
			}
		}
		return nil
	})
	s := &scene{run: r, t: t}
	for _, f := range crowdFleets {
		s.runs(s.submit(&workload{
			cluster: r.cluster, kind: barePods, name: fmt.Sprint("probe", r.serial.Add(1)), area: crowdArea, queue: "default",
			size: nodesPerFleet, minimum: nodesPerFleet, gpus: gpusPerNode, class: f.class,
			customize: func(_ int, spec *corev1.PodSpec) { spec.NodeSelector[v1alpha1.PoolLabel] = f.pool },
		}))
	}
	for _, observer := range r.observers() {
		violations, err := observer.Settle(t.Context())
		must(t, err)
		for _, v := range violations {
			t.Error(v)
		}
	}
	s.remove(s.workloads...)
	r.eventually(t, "no device is left allocated", func(context.Context) error {
		if left := r.allocations(t); len(left) > 0 {
			return fmt.Errorf("these are: %v", left)
		}
		return nil
	})
	must(t, r.cluster.Queues.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: areaLabel + "!=" + crowdArea}))
}

func isZero(list corev1.ResourceList) bool {
	for _, amount := range list {
		if !amount.IsZero() {
			return false
		}
	}
	return true
}

// footprint is what a replica holds on to after a garbage collection.
type footprint struct {
	goroutines, heap int
	// stories is how many gangs the record in that heap tells of.
	stories int
	// stacks and allocations are profiles, which show where a leak is.
	stacks, allocations string
}

func (f footprint) String() string {
	return fmt.Sprintf("%d goroutines and %.1f MiB, with %d stories", f.goroutines, float64(f.heap)/(1<<20), f.stories)
}

// A connection more or less is a few goroutines. The heap has client-go's record of recent Events, which it keeps
// for minutes, and maps and buffers that have grown.
const goroutineSlack, heapSlack = 8, 8 << 20

// storySlack is for each gang that the leader's record has gained. The record has a bound of its own.
// TestAStoryFitsItsAllowanceOfHeap, in the record's package, measures what a story takes.
const storySlack = 2560

func (f footprint) within(baseline footprint) bool {
	return f.goroutines <= baseline.goroutines+goroutineSlack && f.heap <= baseline.heap+heapSlack+(f.stories-baseline.stories)*storySlack
}

var goroutineTotal, heapTotal = regexp.MustCompile(`goroutine profile: total (\d+)`), regexp.MustCompile(`# HeapAlloc = (\d+)`)

func (r *replicas) footprint(ctx context.Context, s *harness.Scheduler) (f footprint, err error) {
	profile := func(query string, total *regexp.Regexp) (string, int) {
		text, getErr := r.get(ctx, s.URL()+"/debug/pprof/"+query)
		match := total.FindStringSubmatch(text)
		if match == nil {
			err = errors.Join(err, getErr, fmt.Errorf("the profile %s has no total", query))
			return "", 0
		}
		n, parseErr := strconv.Atoi(match[1])
		err = errors.Join(err, parseErr)
		return text, n
	}
	// Pooled buffers, such as that of the last list of histories, outlast one collection.
	for range 2 {
		f.allocations, f.heap = profile("heap?debug=1&gc=1", heapTotal)
	}
	f.stacks, f.goroutines = profile("goroutine?debug=1", goroutineTotal)
	return f, err
}

// footprints are by role, so they compare even if the lease has changed hands.
type footprints struct{ leader, follower footprint }

func (r *replicas) footprints(ctx context.Context) (f footprints, err error) {
	leader, follower, err := r.roles(ctx)
	if err != nil {
		return f, err
	}
	if f.leader, err = r.footprint(ctx, leader); err != nil {
		return f, err
	}
	if f.follower, err = r.footprint(ctx, follower); err != nil {
		return f, err
	}
	histories, err := list[visibilityv1alpha1.GangHistoryList](ctx, r, leader, "ganghistories")
	f.leader.stories = len(histories.Items)
	return f, err
}

func (r *run) baseline(t *testing.T) (f footprints) {
	r.eventually(t, "both replicas are measured", func(ctx context.Context) (err error) {
		f, err = r.replicas.footprints(ctx)
		return err
	})
	t.Logf("baseline: the leader has %s, the follower %s", f.leader, f.follower)
	return f
}

func (r *run) backToBaseline(t *testing.T, baseline footprints) {
	var now footprints
	defer func() {
		for name, f := range map[string]footprint{"leader-before": baseline.leader, "leader-after": now.leader, "follower-after": now.follower} {
			must(t, os.WriteFile(filepath.Join(t.ArtifactDir(), name+".txt"), []byte(f.stacks+f.allocations), 0o600))
		}
	}()
	r.eventually(t, "goroutines and heap are back at their baseline", func(ctx context.Context) (err error) {
		if now, err = r.replicas.footprints(ctx); err == nil && (!now.leader.within(baseline.leader) || !now.follower.within(baseline.follower)) {
			err = fmt.Errorf("the leader has %s, the follower %s", now.leader, now.follower)
		}
		return err
	})
	t.Logf("afterwards: the leader has %s, the follower %s", now.leader, now.follower)
}
