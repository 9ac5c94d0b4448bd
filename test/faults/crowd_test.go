package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

const (
	crowdPool  = "crowd"
	crowdNodes = 5
	crowdUsers = 8
	// Each limit has room for the largest gang, so every gang has to start in the end.
	crowdLimit, largestGang = 32, 16
)

var crowdQueues = []string{"crowd-a", "crowd-b", "crowd-c"}

// crowd is the background load: users who each submit a random gang, wait for it, let it run, and delete it.
// They ask for more than the queues and the nodes have.
type crowd struct {
	leaving atomic.Bool
	users   sync.WaitGroup
	served  atomic.Int32
	// current maps each user who is still there to its workload.
	current sync.Map
}

func (r *run) setUpCrowd(t *testing.T) {
	random := r.random(crowdPool)
	for i := range crowdNodes {
		r.addNode(t, crowdPool, fmt.Sprint("crowd-", i))
	}
	r.addQueue(t, crowdPool, "crowd", v1alpha1.QueueSpec{Limit: gpus(crowdLimit), Guaranteed: gpus(crowdLimit)})
	for _, name := range crowdQueues {
		r.addQueue(t, crowdPool, name, v1alpha1.QueueSpec{
			Parent:            "crowd",
			Guaranteed:        gpus(pick(random, 0, 4, 8)),
			Limit:             gpus(largestGang + pick(random, 0, 4, 8)),
			Weight:            new(pick[int32](random, 1, 2, 3)),
			Order:             pick(random, v1alpha1.BestEffortFIFO, v1alpha1.StrictFIFO),
			StarvationTimeout: &metav1.Duration{Duration: 5 * time.Second},
			RepairTimeout:     &metav1.Duration{Duration: 5 * time.Second},
		})
	}
}

func (r *run) startCrowd(t *testing.T) *crowd {
	c := &crowd{}
	for user := range crowdUsers {
		random := r.random(fmt.Sprint(t.Name(), user))
		c.users.Go(func() {
			defer c.current.Delete(user)
			for !c.leaving.Load() && t.Context().Err() == nil {
				w := r.randomWorkload(random)
				c.current.Store(user, w)
				use(t.Context(), w, time.Duration(500+random.IntN(2500))*time.Millisecond)
				c.served.Add(1)
			}
		})
	}
	t.Cleanup(c.users.Wait)
	return c
}

func (r *run) randomWorkload(random *rand.Rand) *workload {
	w := &workload{
		cluster: r.cluster, pool: crowdPool, name: fmt.Sprint("crowd", r.serial.Add(1)),
		kind:      pick(random, barePods, job, deployment, statefulSet, orderedReady),
		queue:     pick(random, crowdQueues...),
		priority:  pick(random, low, low, middle, high),
		gpus:      pick(random, 1, 2, 4, 8),
		runFor:    pick(random, "1s", "2s", "1h"),
		exitAfter: pick(random, "0s", "500ms"),
	}
	w.minimum = 1 + random.IntN(min(6, largestGang/w.gpus))
	w.size = w.minimum + pick(random, 0, 0, 1, 2)
	switch {
	case w.minimum%2 == 0 && pick(random, true, true, false):
		w.groupSize, w.size = 2, w.minimum+pick(random, 0, 2, 4)
	case w.kind == barePods && w.minimum > 1:
		w.hasHead = pick(random, true, false)
	}
	return w
}

// use retries whatever fails, since the API server may be restarting.
func use(ctx context.Context, w *workload, lifetime time.Duration) {
	started := func(ctx context.Context) error {
		all, err := w.pods(ctx)
		if err != nil {
			return err
		}
		bound := 0
		for i := range all {
			if wasBound(&all[i]) {
				bound++
			}
		}
		if evicted := w.kind == barePods && len(all) < w.size; bound < w.minimum && !evicted {
			return fmt.Errorf("%d pods are bound", bound)
		}
		return nil
	}
	end := sync.OnceValue(func() time.Time { return time.Now().Add(lifetime) })
	lived := func(context.Context) error {
		if time.Now().Before(end()) {
			return fmt.Errorf("it runs until %s", end())
		}
		return nil
	}
	for _, step := range []func(context.Context) error{w.create, started, lived, w.remove} {
		for step(ctx) != nil && ctx.Err() == nil {
			time.Sleep(300 * time.Millisecond)
		}
	}
}

// drain waits until every gang that was submitted has started and gone.
func (r *run) drain(t *testing.T, c *crowd) {
	c.leaving.Store(true)
	for user := range crowdUsers {
		r.eventually(t, "the crowd's last gangs start", func(context.Context) error {
			if w, there := c.current.Load(user); there {
				return fmt.Errorf("%s is stuck", w)
			}
			return nil
		})
	}
	c.users.Wait()
	t.Logf("the crowd ran %d gangs", c.served.Load())
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
