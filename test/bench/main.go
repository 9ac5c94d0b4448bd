// Command bench measures Muster beside direct binds, kube-scheduler and Kubernetes' native gangs, each on a
// control plane of its own. docs/performance.md describes the method. It reads /proc, and so needs Linux.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

type options struct {
	scenarios, contenders     []string
	quick, profile, report    bool
	out, kubeScheduler, openb string
	baseline                  string
	repeat                    int
}

func main() {
	var o options
	flags := pflag.NewFlagSet("bench", pflag.ExitOnError)
	flags.StringSliceVar(&o.scenarios, "scenarios", nil, "scenarios to run (default all)")
	flags.StringSliceVar(&o.contenders, "contenders", nil, "contenders to run (default all)")
	flags.BoolVar(&o.quick, "quick", false, "use a tenth of the nodes and pods")
	flags.BoolVar(&o.profile, "profile", false, "save Muster's CPU and heap profiles beside the results")
	flags.BoolVar(&o.report, "report", false, "run nothing; print the saved results and draw their chart")
	flags.StringVar(&o.out, "out", "dist/bench", "directory for results; a run replaces only those that it measures")
	flags.StringVar(&o.kubeScheduler, "kube-scheduler", "dist/kube-scheduler", "the rivals' program")
	flags.StringVar(&o.baseline, "baseline", "", `another build of muster-scheduler, to run next to Muster as the contender "baseline"`)
	flags.IntVar(&o.repeat, "repeat", 1, "how many rounds of all trials to run; each figure is then its median")
	flags.StringVar(&o.openb, "openb", "", "directory of Alibaba's openb files; without it, the scenarios that read them are left out")
	_ = flags.Parse(os.Args[1:]) // It exits on an error.

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.run(ctx, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o options) size() size {
	if o.quick {
		return quick
	}
	return full
}

func (o options) path(name string) string { return filepath.Join(o.out, o.size().name, name) }

// entries leaves out what lacks its input, unless it was asked for by name.
func (o options) entries() ([]entry, error) {
	entries, err := pick(scenarios(o.size()), o.scenarios, o.contenders)
	if err != nil {
		return nil, err
	}
	if o.openb == "" {
		all := len(entries)
		entries = slices.DeleteFunc(entries, func(e entry) bool { _, reads := e.scenario.work.(openb); return reads })
		if len(entries) < all && len(o.scenarios) > 0 {
			return nil, errors.New("the openb scenarios need --openb, the directory of their files")
		}
	}
	if o.baseline != "" {
		if _, err := exec.LookPath(o.baseline); err != nil {
			return nil, fmt.Errorf("--baseline: %w", err)
		}
		return entries, nil
	}
	if slices.Contains(o.contenders, baseline.name) {
		return nil, errors.New(`the contender "baseline" needs --baseline, the path of another build of muster-scheduler`)
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return e.contender == baseline }), nil
}

// inRounds runs every other round backwards, so that a machine whose speed drifts favours nobody.
func inRounds(entries []entry, rounds int) (trials []entry) {
	for round := range rounds {
		if trials = append(trials, entries...); round%2 == 1 {
			slices.Reverse(trials[round*len(entries):])
		}
	}
	return trials
}

func (o options) run(ctx context.Context, out, progress io.Writer) error {
	entries, err := o.entries()
	if err != nil {
		return err
	}
	saved, err := loadResults(o.path(resultsFile))
	if err != nil {
		return err
	}
	var failures error
	if !o.report {
		if o.repeat < 1 {
			return fmt.Errorf("--repeat is %d, but must be at least 1", o.repeat)
		}
		failures = o.measureAll(ctx, inRounds(entries, o.repeat), saved, progress)
	}
	if len(saved.Runs) == 0 {
		return errors.Join(failures, fmt.Errorf("%s has no results", o.path(resultsFile)))
	}
	writeReport(out, saved, o.size())
	if svg, ok := chart(saved); ok {
		err = os.WriteFile(o.path("burst.svg"), []byte(svg), 0o644)
	}
	return errors.Join(failures, err)
}

// measureAll saves after each trial and goes on after a failed one, so that a long run is never all lost.
func (o options) measureAll(ctx context.Context, entries []entry, saved *results, progress io.Writer) (failures error) {
	if err := os.MkdirAll(o.path(""), 0o755); err != nil {
		return err
	}
	machine, err := describeMachine()
	if err != nil {
		return err
	}
	saved.Machine = machine
	rounds := map[[2]string][]result{}
	for i, e := range entries {
		fmt.Fprintf(progress, "[%d/%d] %s, %s: ", i+1, len(entries), e.scenario.name, e.contender.name)
		start, key := time.Now(), [2]string{e.scenario.name, e.contender.name}
		r, err := measure(ctx, o, e)
		if ctx.Err() != nil {
			fmt.Fprintln(progress, "interrupted")
			return errors.Join(failures, ctx.Err())
		}
		if err != nil {
			fmt.Fprintln(progress, "failed")
			failures = errors.Join(failures, fmt.Errorf("%s, %s: %w", e.scenario.name, e.contender.name, err))
		} else {
			fmt.Fprintf(progress, "%s (took %s)\n", r.summary(), time.Since(start).Round(time.Second))
			rounds[key] = append(rounds[key], r)
		}
		if saved.remove(e.scenario.name, e.contender.name); len(rounds[key]) > 0 {
			saved.Runs = append(saved.Runs, medianOf(rounds[key]))
		}
		if err := saved.save(o.path(resultsFile)); err != nil {
			return errors.Join(failures, err)
		}
	}
	return failures
}
