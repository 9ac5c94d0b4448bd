package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// profile saves Muster's CPU profile until stop is called, and then its heap profile, if they were asked for.
// The endpoint has to be told a length in advance, so the CPU profile comes in parts, which pprof adds up.
func (t *trial) profile(ctx context.Context) (stop func() error) {
	if !t.options.profile || t.contender != muster {
		return func() error { return nil }
	}
	dir := t.options.path(t.scenario.name)
	save := func(name, endpoint string) error {
		content, err := t.get(ctx, t.scheduler.URL()+"/debug/pprof/"+endpoint)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, name), content, 0o644)
	}
	var stopped atomic.Bool
	var recording errgroup.Group
	recording.Go(func() error {
		if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
			return err
		}
		for part := 1; !stopped.Load(); {
			switch err := save(fmt.Sprintf("cpu-%d.pprof", part), "profile?seconds=5"); {
			case err == nil:
				part++
			case errors.Is(err, syscall.ECONNREFUSED):
				// The scheduler is still starting.
				time.Sleep(20 * time.Millisecond)
			default:
				return err
			}
		}
		return save("heap.pprof", "heap")
	})
	return func() error {
		stopped.Store(true)
		return recording.Wait()
	}
}
