package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	visibility "muster.dev/muster/apis/visibility/v1alpha1"
)

const lookups, readsPerSecond = 1000, 20

// timeLookups looks up waiting gangs one after another, while nothing is scheduled.
func (t *trial) timeLookups(ctx context.Context, waiting batch) (err error) {
	times := make([]time.Duration, lookups)
	for i := range times {
		if times[i], err = t.lookUp(ctx, waiting, i); err != nil {
			return err
		}
	}
	t.Figures[lookupP99] = milliseconds(percentile(times, 99))
	return nil
}

// keepReading looks up waiting gangs at a steady rate, however slow the answers, until stop is called.
func (t *trial) keepReading(ctx context.Context, waiting batch) (stop func() error) {
	done := make(chan struct{})
	var times []*time.Duration
	var reads errgroup.Group
	reads.Go(func() error {
		ticker := time.NewTicker(time.Second / readsPerSecond)
		defer ticker.Stop()
		for i := 0; ; i++ {
			took := new(time.Duration)
			times = append(times, took)
			reads.Go(func() (err error) {
				*took, err = t.lookUp(ctx, waiting, i)
				return err
			})
			select {
			case <-ticker.C:
			case <-done:
				return nil
			}
		}
	})
	return func() error {
		close(done)
		err := reads.Wait()
		sample := make([]time.Duration, len(times))
		for i, took := range times {
			sample[i] = *took
		}
		t.Figures[busyLookupMedian], t.Figures[busyLookupP99] = milliseconds(percentile(sample, 50)), milliseconds(percentile(sample, 99))
		return err
	}
}

// lookUp times the n-th look-up. A prime stride spreads them over the whole line.
func (t *trial) lookUp(ctx context.Context, waiting batch, n int) (time.Duration, error) {
	name := "replicaset-" + waiting.gangName(n*7919%waiting.gangs)
	start := time.Now()
	body, err := t.get(ctx, fmt.Sprintf("%s/apis/%s/namespaces/%s/gangs/%s",
		t.scheduler.VisibilityURL(), visibility.SchemeGroupVersion, namespace, name))
	took := time.Since(start)
	if err != nil {
		return 0, err
	}
	var g visibility.Gang
	if err := json.Unmarshal(body, &g); err != nil {
		return 0, fmt.Errorf("decoding gang %s: %w", name, err)
	}
	if g.Status.Position == 0 {
		return 0, fmt.Errorf("gang %s has phase %q and no position", name, g.Status.Phase)
	}
	return took, nil
}

// get reads from one of the scheduler's own ports.
func (t *trial) get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := t.web.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %q", url, response.Status, body)
	}
	return body, err
}
