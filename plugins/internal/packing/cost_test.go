package packing

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

func amounts(cpus, gpus int64) resource.Amounts {
	return resource.Amounts{{Name: corev1.ResourceCPU, Value: 1000 * cpus}, {Name: "vendor.example/gpu", Value: gpus}}.Plus(nil)
}

type fleet struct {
	*Demand
	store  *cluster.Store
	serial uint64
}

func newFleet() *fleet {
	store := cluster.NewStore(quota.NewTree())
	return &fleet{Demand: NewDemand(&store.View), store: store}
}

func (f *fleet) node(name, model string, capacity resource.Amounts) {
	f.store.SetNode(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"model": model}}, Status: corev1.NodeStatus{Allocatable: capacity.List()},
	})
}

// sees notes that many pods of a new kind. With no model they select none.
func (f *fleet) sees(pods int, request resource.Amounts, model string) {
	f.serial++
	object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(f.serial))}}
	if model != "" {
		object.Spec.NodeSelector = map[string]string{"model": model}
	}
	for range pods {
		f.Note(&cluster.Pod{PodSpec: cluster.PodSpec{Object: object, Shape: f.serial, Request: request}})
	}
	f.Revise()
}

func (f *fleet) cost(node string, added, request resource.Amounts) int64 {
	return f.Costs(&cluster.Pod{PodSpec: cluster.PodSpec{Request: request}})(new(f.Room(node, added)))
}

func (f *fleet) prefers(t *testing.T, request resource.Amounts, better, worse string, onBetter, onWorse resource.Amounts) {
	t.Helper()
	if a, b := f.cost(better, onBetter, request), f.cost(worse, onWorse, request); a >= b {
		t.Errorf("%s costs %d on %s and %d on %s", request, a, better, b, worse)
	}
}

func TestAScarceModelIsDearerAsLongAsPodsSelectIt(t *testing.T) {
	f := newFleet()
	for name, model := range map[string]string{"a": "x", "b": "y", "c": "y", "d": "z"} {
		f.node(name, model, amounts(64, 8))
	}
	f.sees(10, amounts(1, 1), "x")
	f.sees(10, amounts(1, 1), "y")
	f.prefers(t, amounts(1, 1), "d", "b", nil, nil)
	f.prefers(t, amounts(1, 1), "b", "a", nil, nil)
	f.sees(8*halfLife, amounts(1, 1), "z")
	f.prefers(t, amounts(1, 1), "a", "d", nil, nil)
}

func TestAPodGoesWhereItStrandsNoAccelerators(t *testing.T) {
	f := newFleet()
	f.node("lean", "x", amounts(32, 8))
	f.node("rich", "x", amounts(96, 8))
	f.sees(10, amounts(4, 1), "")
	f.prefers(t, amounts(24, 0), "rich", "lean", nil, nil)
	f.prefers(t, amounts(24, 1), "rich", "lean", nil, nil)
}

func TestWholeNodesAreKeptBeforeAnyPodHasAskedForOne(t *testing.T) {
	f := newFleet()
	f.node("used", "x", amounts(64, 8))
	f.node("whole", "x", amounts(64, 8))
	f.sees(10, amounts(4, 1), "")
	f.prefers(t, amounts(4, 1), "used", "whole", amounts(4, 1), nil)
	if cost := f.cost("used", amounts(4, 8), amounts(4, 1)); cost != Unfit {
		t.Errorf("a full node costs %d", cost)
	}
}

func TestMoreOfTheSameDemandScoresNoNodeAgain(t *testing.T) {
	f := newFleet()
	f.node("a", "x", amounts(64, 8))
	f.sees(1, amounts(4, 1), "")
	for range 100 {
		if f.Note(f.kinds[1].like); f.Revise() {
			t.Fatal("the prices have changed")
		}
	}
}

func TestPodsThatAllDifferTakeBoundedMemory(t *testing.T) {
	f := newFleet()
	f.node("a", "x", amounts(64, 8))
	for range 5 * maxRemembered {
		f.sees(1, amounts(4, 1), "")
	}
	if len(f.kinds) > 2*maxRemembered || len(f.prices.kinds) > maxKinds {
		t.Errorf("%d kinds are remembered, and %d have a price", len(f.kinds), len(f.prices.kinds))
	}
}

func TestANodeThatAKindMayNotUseIsUnfitForIt(t *testing.T) {
	f := newFleet()
	f.node("a", "x", amounts(64, 8))
	f.node("b", "y", amounts(64, 8))
	f.sees(10, amounts(4, 1), "x")
	costIn := f.Costs(f.kinds[f.serial].like)
	if a, b := costIn(new(f.Room("a", nil))), costIn(new(f.Room("b", nil))); a == Unfit || b != Unfit {
		t.Errorf("the node that it selects costs %d, and the other %d", a, b)
	}
}
