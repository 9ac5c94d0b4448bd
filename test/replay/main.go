// Replay plays a job trace through the real scheduler, in compressed time, and compares queue policies.
// docs/replay.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"muster.dev/muster/test/replay/internal/play"
	"muster.dev/muster/test/replay/internal/report"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseOptions(args, stdout)
	if err != nil {
		return err
	}
	p, err := newPlan(o)
	if err != nil {
		return err
	}
	fmt.Fprintln(stdout, p)
	if o.dryRun {
		return nil
	}
	// Before the replay, so that a bad path does not cost its results.
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	results, err := playAll(ctx, p, stderr)
	if len(results) == 0 {
		return err
	}

	tables := report.Tables(p.Setup, results)
	fmt.Fprintln(stdout, tables)
	written := errors.Join(
		os.WriteFile(filepath.Join(o.out, "report.md"), fmt.Appendf(nil, "%s\n%s\n![Usage and backlog](plot.svg)\n", p, tables), 0o644),
		os.WriteFile(filepath.Join(o.out, "plot.svg"), []byte(report.Plot(p.title(), p.Setup, results)), 0o644),
		os.WriteFile(filepath.Join(o.out, "jobs.csv"), []byte(report.Jobs(results)), 0o644),
	)
	if written == nil {
		fmt.Fprintf(stdout, "Wrote report.md, plot.svg and jobs.csv to %s.\n", o.out)
	}
	return errors.Join(err, written, brokenPromises(results))
}

// playAll runs the variants side by side, and returns the results of those that did not fail.
// All sandboxes start first, because a start takes the CPU that a run needs to keep time.
func playAll(ctx context.Context, p plan, stderr io.Writer) (results []play.Result, err error) {
	fmt.Fprintln(stderr, "Starting a sandbox for each run.")
	runs := make([]*play.Run, len(p.variants))
	defer func() {
		for _, r := range runs {
			if r != nil {
				err = errors.Join(err, r.Stop())
			}
		}
	}()
	starting, startCtx := errgroup.WithContext(ctx)
	starting.SetLimit(4)
	for i, variant := range p.variants {
		starting.Go(func() (err error) {
			runs[i], err = play.Prepare(startCtx, p.Setup, variant)
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		return nil, err
	}

	defer showProgress(stderr, runs, len(p.Trace.Jobs))()
	all, errs := make([]play.Result, len(runs)), make([]error, len(runs))
	var playing errgroup.Group
	for i, r := range runs {
		playing.Go(func() error {
			all[i], errs[i] = r.Play(ctx, time.Duration(i)*p.stagger())
			return r.Stop()
		})
	}
	err = playing.Wait()
	for i, r := range runs {
		if errs[i] == nil {
			results = append(results, all[i])
		} else {
			err = errors.Join(err, fmt.Errorf("run %s: %w", r.Variant, errs[i]))
		}
	}
	return results, err
}

func brokenPromises(results []play.Result) error {
	var errs []error
	for _, result := range results {
		for _, violation := range result.Broken {
			errs = append(errs, fmt.Errorf("run %s: %s", result.Variant, violation))
		}
	}
	return errors.Join(errs...)
}
