package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/google/pprof/profile"
)

const (
	recordCPU          figure = "the record's CPU, %"
	recordWritesPerPod figure = "its writes a pod"

	// recordSavedWithin is the record's period of saving, and a margin.
	recordSavedWithin = 27 * time.Second
)

// recorded is a burst under a CPU profile, up to the save that has all of it. What the record costs is less than
// the difference between two runs of the same burst, so it cannot be had by leaving the record out of one.
type recorded struct{ burst }

func (r recorded) run(ctx context.Context, t *trial) error {
	if err := t.populate(ctx, r.batch); err != nil {
		return err
	}
	before, err := t.configMapWrites(ctx)
	if err != nil {
		return err
	}
	if err := t.launch(ctx); err != nil {
		return err
	}
	t.options.profile = true
	stopProfile := t.profile(ctx)
	finished, err := t.observer.await(ctx, r.name, r.pods(), time.Now().Add(t.scenario.limit))
	if err = errors.Join(err, sleepUntil(ctx, time.Now().Add(recordSavedWithin)), stopProfile()); err != nil || t.contender != muster {
		return err
	}
	after, err := t.configMapWrites(ctx)
	if err != nil {
		return err
	}
	t.Stopped, t.Figures[recordWritesPerPod] = !finished, (after-before)/float64(t.observer.bound(r.name).count)
	t.Figures[recordCPU], err = recordPercent(t.options.path(t.scenario.name))
	return err
}

func (t *trial) configMapWrites(ctx context.Context) (float64, error) {
	metrics, err := t.cluster.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	all, err := countWrites(metrics)
	others, othersErr := countWrites(configMapRequests.ReplaceAll(metrics, nil))
	return all - others, errors.Join(err, othersErr)
}

var (
	configMapRequests = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="configmaps".*\n`)
	// Record.Lead also calls the core's own Lead, which is no work of the record's.
	recordFunction = regexp.MustCompile(`^muster\.dev/muster/plugins/internal/(record|core/journal|core/learn)\.|\.finishedPods$`)
	coreLeads      = regexp.MustCompile(`/engine\.\(\*State\)\.Lead$`)
)

// recordPercent is the share of the samples in a directory's CPU profiles that have the record on their stack.
func recordPercent(dir string) (float64, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "cpu-*.pprof"))
	if err != nil {
		return 0, err
	}
	var all, record int64
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return 0, err
		}
		part, err := profile.ParseData(content)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", path, err)
		}
		for _, sample := range part.Sample {
			if all += sample.Value[0]; onStack(sample, recordFunction) && !onStack(sample, coreLeads) {
				record += sample.Value[0]
			}
		}
	}
	if all == 0 {
		return 0, fmt.Errorf("the CPU profiles in %s have no samples", dir)
	}
	return 100 * float64(record) / float64(all), nil
}

func onStack(sample *profile.Sample, function *regexp.Regexp) bool {
	return slices.ContainsFunc(sample.Location, func(at *profile.Location) bool {
		return slices.ContainsFunc(at.Line, func(line profile.Line) bool { return function.MatchString(line.Function.Name) })
	})
}
