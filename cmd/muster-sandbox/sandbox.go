package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"muster.dev/muster/test/harness"
)

// sandbox is what the user asked for.
type sandbox struct {
	fleet
	operators     bool
	manifests     []string
	schedulerArgs []string
	out           io.Writer
}

// run returns once the context has ended and every process is gone. Ctrl-C is no error, whenever it comes.
func (s *sandbox) run(ctx context.Context) error {
	if err := s.validate(); err != nil {
		return err
	}
	bin, err := binDir()
	if err != nil {
		return err
	}
	fmt.Fprintln(s.out, "Starting etcd, kube-apiserver and the workload controllers...")
	cluster, err := harness.Start(ctx, harness.Options{Bin: bin, Operators: s.operators})
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	return errors.Join(unlessInterrupted(ctx, s.serve(ctx, cluster, bin)), cluster.Stop())
}

func (s *sandbox) validate() error {
	if err := s.fleet.validate(); err != nil {
		return err
	}
	for _, path := range s.manifests {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("--apply: %w", err)
		}
	}
	return nil
}

func (s *sandbox) serve(ctx context.Context, cluster *harness.Cluster, bin string) error {
	fmt.Fprintf(s.out, "Starting Muster with %d nodes of %d GPUs...\n", s.nodes, s.gpus)
	if err := s.addNodesTo(ctx, cluster); err != nil {
		return err
	}
	scheduler, err := cluster.StartScheduler(ctx, harness.SchedulerOptions{APIService: true, Args: s.schedulerArgs})
	if err != nil {
		return err
	}
	if err := s.show(ctx, cluster, bin); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\nThe sandbox is up, with its logs in %s. In another terminal:\n\n", cluster.Dir)
	fmt.Fprintf(s.out, "  export KUBECONFIG=%s\n  export PATH=%q\n  kubectl-muster dashboard   # prints the link to a live page\n\nCtrl-C stops it.\n", cluster.Kubeconfig, bin+":$PATH")

	return firstToEnd(ctx, append([]*harness.Process{scheduler.Process, cluster.APIServer}, cluster.Operators...))
}

// firstToEnd returns the last words of a process that ends before the context does.
func firstToEnd(ctx context.Context, processes []*harness.Process) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range processes {
		group.Go(func() error {
			select {
			case <-ctx.Done():
				return nil
			case <-p.Exited():
				return fmt.Errorf("%s ended (%s):\n%s", p.Name, p.State(), p.LogTail(20))
			}
		})
	}
	return group.Wait()
}

// binDir is where Muster's other programs are: beside this one, as `make build` and `go install` leave them.
func binDir() (string, error) {
	if dir := os.Getenv("MUSTER_BIN"); dir != "" {
		return filepath.Abs(dir)
	}
	self, err := os.Executable()
	return filepath.Dir(self), err
}

func unlessInterrupted(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}
