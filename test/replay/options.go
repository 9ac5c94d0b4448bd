package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"muster.dev/muster/test/replay/internal/play"
	"muster.dev/muster/test/trace"
)

// options are the command line.
type options struct {
	path, from, out                       string
	length, maxRuntime, starvationTimeout time.Duration
	nodes, gpusPerNode                    int
	speed                                 float64
	policies                              []string
	overstate                             []float64
	seed                                  uint64
	dryRun                                bool
}

// The limits catch typing mistakes, and keep the sandbox within its tested size.
const (
	minSpeed, maxSpeed = 1, 100_000
	maxOverstate       = 10
	maxNodes           = 5000
	maxGPUsPerNode     = 1024
)

var defaultPolicies = []string{"strict", "no-reservations", "no-backfill", "backfill"}

func parseOptions(args []string, stdout io.Writer) (options, error) {
	o := options{starvationTimeout: time.Hour}
	flags := pflag.NewFlagSet("replay", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() { fmt.Fprintf(stdout, "Usage: make replay TRACE=path [ARGS='flags']\n\n%s", flags.FlagUsages()) }
	flags.StringVar(&o.from, "from", "0s", "start of the slice: a time after the first job (12d) or a date (2017-10-27)")
	flags.Var((*duration)(&o.length), "for", "length of the slice (default: all the rest)")
	flags.Var((*duration)(&o.maxRuntime), "max-runtime", "cut longer jobs to this (default: cut none)")
	flags.IntVar(&o.nodes, "nodes", 0, "size of the cluster (default: as many as the slice's work would just fill)")
	flags.IntVar(&o.gpusPerNode, "gpus-per-node", 8, "size of a node")
	flags.Float64Var(&o.speed, "speed", 0, "seconds of the trace per second (default: submit for 5 minutes, or longer if jobs are many)")
	flags.StringSliceVar(&o.policies, "policies", defaultPolicies, "policies to run side by side, among "+strings.Join(policyNames(), ", "))
	flags.Float64SliceVar(&o.overstate, "overstate", []float64{1}, "one run for each factor up to which jobs overstate their run time, such as 1,3")
	flags.Lookup("overstate").DefValue = "1"
	flags.Uint64Var(&o.seed, "seed", 1, "seed of the overstatements")
	flags.Var((*duration)(&o.starvationTimeout), "starvation-timeout", "the queues' starvationTimeout, in the trace's time")
	flags.StringVar(&o.out, "out", "dist/replay", "directory for report.md, plot.svg and jobs.csv")
	flags.BoolVar(&o.dryRun, "dry-run", false, "describe the replay and stop")
	if err := flags.Parse(args); err != nil {
		return options{}, err
	}
	if flags.NArg() != 1 || flags.Arg(0) == "" {
		return options{}, errors.New("name one trace: make replay TRACE=path")
	}
	o.path = flags.Arg(0)
	return o, o.validate()
}

func (o options) validate() error {
	errs := []error{within("gpus-per-node", o.gpusPerNode, 1, maxGPUsPerNode)}
	if o.nodes != 0 {
		errs = append(errs, within("nodes", o.nodes, 1, maxNodes))
	}
	if o.speed != 0 {
		errs = append(errs, within("speed", o.speed, minSpeed, maxSpeed))
	}
	for _, factor := range o.overstate {
		errs = append(errs, within("overstate", factor, 1, maxOverstate))
	}
	if o.starvationTimeout == 0 {
		errs = append(errs, errors.New("--starvation-timeout 0s: that is the policy no-reservations"))
	}
	if len(o.policies) == 0 {
		errs = append(errs, errors.New("--policies: name at least one"))
	}
	for _, name := range o.policies {
		if !slices.Contains(policyNames(), name) {
			errs = append(errs, fmt.Errorf("--policies %q: must be among %s", name, strings.Join(policyNames(), ", ")))
		}
	}
	return errors.Join(errs...)
}

func within[T int | float64](flag string, value, least, most T) error {
	if least <= value && value <= most {
		return nil
	}
	return fmt.Errorf("--%s %v: must be from %v to %v", flag, value, least, most)
}

func policyNames() (names []string) {
	for _, policy := range play.Policies {
		names = append(names, policy.Name)
	}
	return names
}

// variants has one run of a policy whose jobs state no run times, since they have nothing to overstate.
func (o options) variants() (variants []play.Variant) {
	for _, factor := range o.overstate {
		for _, policy := range play.Policies {
			variant := play.Variant{Policy: policy, Overstate: 1}
			if policy.StatesRuntimes {
				variant.Overstate = factor
			}
			if slices.Contains(o.policies, policy.Name) && !slices.Contains(variants, variant) {
				variants = append(variants, variant)
			}
		}
	}
	return variants
}

// duration is a flag that also takes days.
type duration time.Duration

func (d *duration) Set(text string) error {
	value, err := trace.ParseDuration(text)
	*d = duration(value)
	return err
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // pflag then prints no default.
	}
	return time.Duration(*d).String()
}

func (d *duration) Type() string { return "duration" }
