package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

const (
	crowdArea     = "crowd"
	nodesPerFleet = 2
	crowdUsers    = 8
	// gangsPerFault paces the crowd. By the clock alone it would take all of a busy machine, and leave the faults none.
	gangsPerFault = 3
	// Each limit and each pool has room for the largest gang, so every gang has to start in the end.
	crowdLimit, largestGang = 40, 16
	// protectedQueue is guaranteed enough for the largest gang that is not preemptible.
	protectedQueue, largestProtected = "crowd-a", 8
)

var (
	crowdQueues = []string{protectedQueue, "crowd-b", "crowd-c"}
	users       = []string{"ann", "bob", "eve"}
	crowdFleets = []fleet{{pool: "east"}, {pool: "west"}, {pool: "claimed", class: crowdClass}}
)

// crowd is the background load: users who each submit a random gang, wait for it, let it run, and delete it.
// They ask for more than the queues and the nodes have.
type crowd struct {
	leaving atomic.Bool
	// turns lets one user go on to the next gang, or all once it is closed.
	turns         chan struct{}
	users         sync.WaitGroup
	served, tried atomic.Int32
	// current maps each user who is still there to its workload.
	current sync.Map
}

// accelerators is that many GPUs, however they are asked for.
func accelerators(n int) corev1.ResourceList {
	return quota.Add(fleet{}.gpus(n), fleet{class: crowdClass}.gpus(n))
}

func seconds(n int) *metav1.Duration {
	return &metav1.Duration{Duration: time.Duration(n) * time.Second}
}

// queueFeatures each go to one of the crowd's queues, so that every run has all, and seeds differ in how they combine.
var queueFeatures = []func(*v1alpha1.QueueSpec){
	func(q *v1alpha1.QueueSpec) { q.Priority = 1 },
	func(q *v1alpha1.QueueSpec) { q.MinRuntime = seconds(1) },
	func(q *v1alpha1.QueueSpec) { q.MaxRuntime = seconds(5) },
	func(q *v1alpha1.QueueSpec) { q.Order, q.UsageHalfLife = v1alpha1.FairShare, seconds(30) },
	func(q *v1alpha1.QueueSpec) { q.UserLimit = accelerators(largestGang) },
	func(q *v1alpha1.QueueSpec) {
		q.Pools = []v1alpha1.PoolQuota{{Name: "east", Guaranteed: fleet{}.gpus(8)}, {Name: "west", Limit: fleet{}.gpus(8)}}
	},
}

func (r *run) setUpCrowd(t *testing.T) {
	random := r.random(crowdArea)
	// Once a class has that name, every pod that asks for GPUs is one that may get devices.
	r.addClass(t, crowdArea, crowdClass, []*string{nil, new(string(harness.GPU))}[r.seed%2])
	for _, f := range crowdFleets {
		for i := range nodesPerFleet {
			r.addNode(t, crowdArea, fmt.Sprint(f.pool, "-", i), f)
		}
	}
	r.addQueue(t, crowdArea, "crowd", v1alpha1.QueueSpec{
		Limit: accelerators(crowdLimit), Guaranteed: accelerators(crowdLimit - 8), UsageHalfLife: pick(random, nil, seconds(30)),
		Pools: []v1alpha1.PoolQuota{{Name: "east", Guaranteed: fleet{}.gpus(8)}},
	})
	specs := map[string]*v1alpha1.QueueSpec{}
	for _, name := range crowdQueues {
		specs[name] = &v1alpha1.QueueSpec{
			Parent:            "crowd",
			Guaranteed:        accelerators(pick(random, 0, 4, 8)),
			Limit:             accelerators(largestGang + pick(random, 0, 4, 8)),
			Weight:            new(pick[int32](random, 1, 2, 3)),
			Order:             pick(random, v1alpha1.BestEffortFIFO, v1alpha1.StrictFIFO),
			StarvationTimeout: seconds(5),
			RepairTimeout:     seconds(5),
		}
	}
	specs[protectedQueue].Guaranteed = accelerators(largestProtected)
	for _, add := range queueFeatures {
		add(specs[pick(random, crowdQueues...)])
	}
	for _, name := range crowdQueues {
		r.addQueue(t, crowdArea, name, *specs[name])
	}
}

func (r *run) startCrowd(t *testing.T, act string) *crowd {
	c := &crowd{turns: make(chan struct{}, crowdUsers)}
	for user := range crowdUsers {
		random := r.random(fmt.Sprint(act, user))
		c.users.Go(func() {
			defer c.current.Delete(user)
			for !c.leaving.Load() && t.Context().Err() == nil {
				w := r.randomWorkload(random)
				c.current.Store(user, w)
				r.tryFirst(t, c, r.replicas.all[user%2], w)
				r.use(t.Context(), w, random, c.turns)
				c.served.Add(1)
			}
		})
	}
	t.Cleanup(c.users.Wait)
	return c
}

func (r *run) randomWorkload(random *rand.Rand) *workload {
	w := &workload{
		cluster: r.cluster, area: crowdArea, name: fmt.Sprint("crowd", r.serial.Add(1)),
		kind:        pick(random, barePods, podGroup, job, deployment, statefulSet, orderedReady),
		queue:       pick(random, crowdQueues...),
		priority:    pick(random, low, low, middle, high),
		gpus:        pick(random, 1, 2, 4, 8),
		runFor:      pick(random, "1s", "2s", "1h"),
		exitAfter:   pick(random, "0s", "500ms"),
		class:       pick(random, "", "", crowdClass),
		annotations: map[string]string{v1alpha1.UserAnnotation: pick(random, users...)},
	}
	w.minimum = 1 + random.IntN(min(6, largestGang/w.gpus))
	w.size = w.minimum + pick(random, 0, 0, 1, 2)
	switch {
	case w.minimum%2 == 0 && pick(random, true, true, false):
		w.groupSize, w.size = 2, w.minimum+pick(random, 0, 2, 4)
	case w.kind == barePods && w.minimum > 1:
		w.hasHead = pick(random, true, false)
	}
	if w.queue == protectedQueue && w.minimum*w.gpus <= largestProtected && pick(random, true, false) {
		w.annotations[v1alpha1.PreemptibleAnnotation] = "false"
	}
	if pick(random, true, false) {
		w.annotations[v1alpha1.ExpectedRuntimeAnnotation] = pick(random, "1s", "3s")
	}
	return w
}

// randomEdit leaves out the minimum, an edit to which would excuse all of the crowd's waits to the observer.
func randomEdit(w *workload, random *rand.Rand) func(context.Context) error {
	change := pick(random,
		[2]string{v1alpha1.QueueAnnotation, pick(random, crowdQueues...)},
		[2]string{v1alpha1.UserAnnotation, pick(random, users...)},
		[2]string{v1alpha1.PreemptibleAnnotation, "false"},
	)
	if random.IntN(4) > 0 {
		return func(context.Context) error { return nil }
	}
	return func(ctx context.Context) error { return w.annotate(ctx, change[0], change[1]) }
}

// use retries whatever fails, since the API server may be restarting.
func (r *run) use(ctx context.Context, w *workload, random *rand.Rand, turns <-chan struct{}) {
	lifetime := time.Duration(random.IntN(2000)) * time.Millisecond
	started := func(ctx context.Context) error {
		if r.watched(w, wasBound) >= w.minimum {
			return nil
		}
		// Nobody replaces a pod that has no owner. The watch cannot tell one that is gone from one that it has yet to deliver.
		if unowned := w.kind == barePods || w.kind == podGroup; unowned && r.watched(w, func(*corev1.Pod) bool { return true }) < w.size {
			if all, err := w.pods(ctx); err != nil || len(all) < w.size {
				return err
			}
		}
		return errors.New("its minimum is not bound")
	}
	turn := func(ctx context.Context) error {
		select {
		case <-turns:
		case <-ctx.Done():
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
	for _, step := range []func(context.Context) error{w.create, started, randomEdit(w, random), turn, lived, w.remove} {
		for step(ctx) != nil && ctx.Err() == nil {
			time.Sleep(300 * time.Millisecond)
		}
	}
}

// stir is for the start of a fault. The gangs go, and their successors come, at random moments after.
func (c *crowd) stir() {
	for range min(gangsPerFault, cap(c.turns)-len(c.turns)) {
		c.turns <- struct{}{}
	}
}

// drain waits until every gang that was submitted has started and gone.
func (r *run) drain(t *testing.T, c *crowd) {
	c.leaving.Store(true)
	close(c.turns)
	for user := range crowdUsers {
		r.eventually(t, "the crowd's last gangs start", func(context.Context) error {
			if w, there := c.current.Load(user); there {
				return fmt.Errorf("%s is stuck", w)
			}
			return nil
		})
	}
	c.users.Wait()
	t.Logf("the crowd ran %d gangs, and had answers to %d trials", c.served.Load(), c.tried.Load())
	if c.tried.Load() == 0 {
		t.Error("no trial was answered")
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
