package report

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// usage is that of a queue with its descendants.
type usage struct {
	used, reserved             resource.Amounts
	usedByPool, reservedByPool quota.ByPool
}

func (u usage) same(other usage) bool {
	return slices.Equal(u.used, other.used) && slices.Equal(u.reserved, other.reserved) &&
		maps.EqualFunc(u.usedByPool, other.usedByPool, slices.Equal) && maps.EqualFunc(u.reservedByPool, other.reservedByPool, slices.Equal)
}

func reservedByPool(holds *hold.List) map[*quota.Queue]quota.ByPool {
	reserved := map[*quota.Queue]quota.ByPool{}
	for _, h := range holds.All() {
		var kept quota.ByPool
		for _, slot := range h.Slots() {
			if slot.Pool != nil {
				kept.Add(slot.Pool.Name, slot.Charge())
			}
		}
		for pool, charge := range kept {
			for _, level := range h.Gang().Queue().Chain() {
				sum := reserved[level]
				sum.Add(pool, charge)
				reserved[level] = sum
			}
		}
	}
	return reserved
}

// shown has the count of pods only where that has a bound.
func shown(amounts resource.Amounts, bounds quota.Bounds) corev1.ResourceList {
	if !bounds.Limit.Names(corev1.ResourcePods) && !bounds.Guaranteed.Names(corev1.ResourcePods) {
		amounts = amounts.WithoutPods()
	}
	return amounts.Plain().List()
}

func specOf(in *quota.Spec) v1alpha1.QueueSpec {
	ifSet := func(d time.Duration) *metav1.Duration {
		if d == 0 {
			return nil
		}
		return &metav1.Duration{Duration: d}
	}
	spec := v1alpha1.QueueSpec{
		Parent: in.Parent, Guaranteed: in.Overall.Guaranteed.List(), Limit: in.Overall.Limit.List(), UserLimit: in.UserLimit.List(),
		Weight: new(in.Weight), Priority: in.Priority, Order: v1alpha1.BestEffortFIFO, Expedite: in.Expedite, Suspend: in.Suspended,
		UsageHalfLife: ifSet(in.HalfLife), MinRuntime: ifSet(in.Runtime.Min), MaxRuntime: ifSet(in.Runtime.Max),
		StarvationTimeout:  &metav1.Duration{Duration: in.StarvationTimeout},
		ReservationTimeout: &metav1.Duration{Duration: in.ReservationTimeout},
		RepairTimeout:      &metav1.Duration{Duration: in.RepairTimeout},
	}
	if in.Strict {
		spec.Order = v1alpha1.StrictFIFO
	} else if in.FairShare {
		spec.Order = v1alpha1.FairShare
	}
	for _, pool := range in.Pools {
		spec.Pools = append(spec.Pools, v1alpha1.PoolQuota{Name: pool.Name, Guaranteed: pool.Guaranteed.List(), Limit: pool.Limit.List()})
	}
	return spec
}

func withoutGangs(q *quota.Queue, u usage) *board.Queue {
	valid := metav1.Condition{Type: v1alpha1.QueueValid, Status: metav1.ConditionTrue, Reason: "Valid"}
	if flaw := q.Flaw(); flaw != nil {
		valid.Status, valid.Reason, valid.Message = metav1.ConditionFalse, flaw.Reason, flaw.Message
	}
	queue := &board.Queue{
		Name: q.Name, Exists: q.Exists(), Created: q.Created, Spec: specOf(&q.Spec), Selector: q.Selector,
		Status: v1alpha1.QueueStatus{Used: shown(u.used, q.Overall), Reserved: shown(u.reserved, q.Overall), Conditions: []metav1.Condition{valid}},
	}
	add := func(pool quota.PoolSpec) {
		queue.Status.Pools = append(queue.Status.Pools, v1alpha1.PoolStatus{
			Name: pool.Name, Used: shown(u.usedByPool[pool.Name], pool.Bounds), Reserved: shown(u.reservedByPool[pool.Name], pool.Bounds),
		})
	}
	others := sets.KeySet(u.usedByPool).Union(sets.KeySet(u.reservedByPool))
	for _, pool := range q.Pools {
		others.Delete(pool.Name)
		add(pool)
	}
	for _, name := range sets.List(others) {
		add(quota.PoolSpec{Name: name})
	}
	return queue
}
