package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// packing is a stream of gangs that come and go, one at a time. It measures placement, not speed.
type packing struct{ gangs int }

// A step of the stream is the arrival of one gang, after some earlier ones have ended.
type step struct {
	members, gpus int
	ending        []int
}

// stream is the same for every contender. A quarter of its gangs ask for 8 GPUs a pod and the rest for one.
// Gangs end at random to keep half the GPUs free, so that every arrival fits.
func stream(gangs, nodes int) []step {
	random := rand.New(rand.NewPCG(1, 1))
	steps := make([]step, gangs)
	var running []int
	used := 0
	for i := range steps {
		s := step{members: 1 + random.IntN(8), gpus: 1}
		if random.IntN(4) == 0 {
			s.members, s.gpus = 1+random.IntN(4), gpusPerNode
		}
		used += s.members * s.gpus
		for used > nodes*gpusPerNode/2 {
			at := random.IntN(len(running))
			s.ending = append(s.ending, running[at])
			used -= steps[running[at]].members * steps[running[at]].gpus
			running = slices.Delete(running, at, at+1)
		}
		steps[i], running = s, append(running, i)
	}
	return steps
}

func (p packing) run(ctx context.Context, t *trial) (err error) {
	moulds := map[int]*mould{}
	for _, gpus := range []int{1, gpusPerNode} {
		if moulds[gpus], err = t.mould(ctx, batch{name: "stream", members: 1, gpus: gpus}); err != nil {
			return err
		}
	}
	if err := t.populate(ctx); err != nil {
		return err
	}
	if err := t.warmUp(ctx); err != nil {
		return err
	}
	stopProfile := t.profile(ctx)
	defer func() { err = errors.Join(err, stopProfile()) }()

	gangs := make([]gang, p.gangs)
	var free []float64
	for i, s := range stream(p.gangs, t.scenario.nodes) {
		gangs[i] = moulds[s.gpus].gang(i, s.members)
		for _, ending := range s.ending {
			if err := t.end(ctx, gangs[ending]); err != nil {
				return err
			}
		}
		if err := t.start(ctx, gangs[i]); err != nil {
			return err
		}
		free = append(free, float64(t.scenario.nodes-t.observer.nodesInUse()))
	}
	// The cluster fills during the first half.
	t.Figures[meanFreeNodes], t.Figures[lastFreeNodes] = mean(free[len(free)/2:]), free[len(free)-1]
	return nil
}

func (t *trial) start(ctx context.Context, g gang) error {
	if err := t.store.putGangs(ctx, g); err != nil {
		return err
	}
	bound, err := t.observer.await(ctx, g.name, len(g.pods), time.Now().Add(t.scenario.limit))
	if err == nil && !bound {
		return fmt.Errorf("gang %s was not bound within %s", g.name, t.scenario.limit)
	}
	return err
}

// end deletes the owner first, as the garbage collector would have it.
func (t *trial) end(ctx context.Context, g gang) error {
	client := t.cluster.Client
	if err := client.AppsV1().ReplicaSets(namespace).Delete(ctx, g.name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	for _, pod := range g.pods {
		if err := client.CoreV1().Pods(namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return nil
}
