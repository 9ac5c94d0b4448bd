package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// A burst is a batch that is there before the scheduler, timed from the scheduler's start to the last bind.
type burst struct{ batch }

func (b burst) run(ctx context.Context, t *trial) error {
	for _, queue := range b.queues {
		if err := t.createQueue(ctx, queue, b.pods()); err != nil {
			return err
		}
	}
	if err := t.populate(ctx, b.batch); err != nil {
		return err
	}
	before, err := t.usage(ctx)
	if err != nil {
		return err
	}
	start := time.Now()
	if t.contender == ceiling {
		err = t.bindDirectly(ctx, b.batch)
	} else {
		err = t.launch(ctx)
	}
	if err != nil {
		return err
	}
	stopProfile := t.profile(ctx)
	err = t.timeBinds(ctx, b.batch, start)
	if err == nil {
		err = t.recordCost(ctx, before)
	}
	if err = errors.Join(err, stopProfile()); err != nil || b.groupSize == 0 {
		return err
	}
	return t.checkGroups(ctx, b.batch)
}

// checkGroups fails a contender that was fast because it ignored the groups.
func (t *trial) checkGroups(ctx context.Context, b batch) error {
	pods, err := t.cluster.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	if err != nil {
		return err
	}
	rackOfNode := map[string]int{}
	for i := range t.scenario.nodes {
		rackOfNode[nodeName(i)] = i / nodesPerRack
	}
	rackOfGroup := map[string]int{}
	for _, pod := range pods.Items {
		index, err := strconv.Atoi(pod.Labels[appsv1.PodIndexLabel])
		if err != nil {
			return fmt.Errorf("pod %s: %w", pod.Name, err)
		}
		group, rack := fmt.Sprintf("group %d of gang %s", index/b.groupSize, pod.Labels[gangLabel]), rackOfNode[pod.Spec.NodeName]
		if other, seen := rackOfGroup[group]; seen && other != rack {
			return fmt.Errorf("%s is in the racks %d and %d", group, other, rack)
		}
		rackOfGroup[group] = rack
	}
	return nil
}

// timeBinds waits for a batch to be bound, or for the scenario's limit, and records the rate.
func (t *trial) timeBinds(ctx context.Context, b batch, start time.Time) error {
	finished, err := t.observer.await(ctx, b.name, b.pods(), start.Add(t.scenario.limit))
	if err != nil {
		return err
	}
	binds := t.observer.bound(b.name)
	t.Stopped = !finished
	t.Figures[podsBound], t.Figures[rate] = float64(binds.count), bindRate(binds, start, time.Now(), finished)
	if binds.count > 0 {
		t.Figures[firstBind] = binds.first.Sub(start).Seconds()
	}
	return nil
}

// bindRate is pods a second. A stopped contender is timed from its first bind, since its start-up would
// weigh more on a part of the work than on the whole.
func bindRate(binds tally, start, now time.Time, finished bool) float64 {
	switch {
	case binds.count == 0:
		return 0
	case finished:
		return float64(binds.count) / binds.last.Sub(start).Seconds()
	default:
		return float64(binds.count) / now.Sub(binds.first).Seconds()
	}
}

// recordCost follows timeBinds. Work that a scheduler puts off until after its last bind counts too.
func (t *trial) recordCost(ctx context.Context, before usage) error {
	if !t.Stopped {
		if err := t.settle(ctx); err != nil {
			return err
		}
	}
	spent, err := t.spentSince(ctx, before)
	t.Figures[controlPlaneCPU] = spent.controlPlaneCPU
	if pods := t.Figures[podsBound]; pods > 0 {
		t.Figures[writesPerPod] = spent.writes / pods
	}
	return err
}

// bindDirectly binds gang i to node i. It is all that a scheduler has to ask of the API server.
func (t *trial) bindDirectly(ctx context.Context, b batch) error {
	config := rest.CopyConfig(t.cluster.Config)
	config.QPS, config.Burst, config.ContentType = clientRate, clientRate, runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for i := range b.gangs {
		for member := range b.members {
			group.Go(func() error {
				return client.CoreV1().Pods(namespace).Bind(ctx, &corev1.Binding{
					ObjectMeta: metav1.ObjectMeta{Name: b.podName(i, member)},
					Target:     corev1.ObjectReference{Kind: "Node", Name: nodeName(i)},
				}, metav1.CreateOptions{})
			})
		}
	}
	return group.Wait()
}
