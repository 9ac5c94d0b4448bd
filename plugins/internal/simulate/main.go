// Command simulate measures the error of start estimates on a job trace. It drives the scheduler's core, forecast and
// learned run times on a simulated clock, with no API server, so the same input always gives the same table.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"muster.dev/muster/test/trace"
)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "simulate:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	flags := flag.NewFlagSet("simulate", flag.ContinueOnError)
	path := flags.String("trace", "", "a trace's file")
	from := flags.String("from", "0s", "the first day: a date, or a time after the trace's first job")
	days := flags.Int("days", 1, "how many days to simulate, each on its own")
	limit := flags.Duration("max-runtime", 6*time.Hour, "cuts longer jobs to this")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *path == "" || *days < 1 || *limit <= 0 || flags.NArg() > 0 {
		return fmt.Errorf("the arguments are %q, but need a --trace, and --days and --max-runtime above 0", args)
	}
	whole, err := trace.ReadFile(*path)
	if err != nil {
		return err
	}
	first, err := whole.Offset(*from)
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	whole, _ = whole.Capped(*limit)
	fmt.Fprintf(out, "| Day | Jobs | Waited | %s |\n|---|--:|--:|%s\n", strings.Join(predictorNames[:], " | "), strings.Repeat("--:|", len(predictorNames)))
	var all outcome
	for i := range *days {
		start := first + time.Duration(i)*day
		// A day with no jobs has no row.
		if jobs, err := whole.Slice(start, day); err == nil {
			o := simulate(jobs.Jobs, endedBefore(whole.Jobs, start))
			o.print(out, fmt.Sprint(i+1))
			all.add(o)
		}
	}
	if all.jobs == 0 {
		return fmt.Errorf("--from %s and --days %d have no jobs: the trace has submissions %s", *from, *days, whole.Period())
	}
	all.print(out, "all")
	return nil
}

// outcome has, for each predictor, the error of each waiting job's first estimate.
type outcome struct {
	jobs   int
	errors [len(predictorNames)][]time.Duration
}

func (o *outcome) add(other outcome) {
	o.jobs += other.jobs
	for i := range o.errors {
		o.errors[i] = append(o.errors[i], other.errors[i]...)
	}
}

func (o *outcome) print(out io.Writer, name string) {
	fmt.Fprintf(out, "| %s | %d | %d |", name, o.jobs, len(o.errors[0]))
	for _, sample := range o.errors {
		slices.Sort(sample)
		fmt.Fprintf(out, " %s / %s |", percentile(sample, 50), percentile(sample, 95))
	}
	fmt.Fprintln(out)
}

func percentile(sorted []time.Duration, p int) string {
	i := (len(sorted)*p+99)/100 - 1
	if i < 0 || sorted[i] == noEstimate {
		return "none"
	}
	return fmt.Sprintf("%.0f", sorted[i].Minutes())
}
