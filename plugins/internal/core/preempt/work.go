package preempt

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/quota"
)

// class is the same for victims that differ only in the work that they lose.
type class struct {
	cause                     Cause
	queue                     *quota.Queue
	priority                  int32
	whole, slow, breaksBudget bool
}

func (r *rights) classOf(u *unit) class {
	return class{u.cause, u.queue(), u.gang.Priority(), u.whole, u.gracePeriod() > r.MaxGracePeriod, u.breaksBudget}
}

// thriftily plans again where several victims go. Each was the cheapest by itself, but together they may lose more
// than a large one that loses little for each accelerator that it frees.
func (r *rights) thriftily(c clearing, found candidates, placer fit.Placer) clearing {
	work, classes, victims := r.loss(c.units)
	if victims < 2 {
		return c
	}
	units, equals := slices.Clone(found.ready), map[class][]*unit{}
	weighed := func(u *unit) bool { return u.work > 0 && classes.Has(r.classOf(u)) }
	perAccelerator := map[*unit]float64{}
	for _, u := range units {
		if weighed(u) {
			var accelerators int64
			for _, p := range u.Pods {
				accelerators += p.Stake().Accelerators()
			}
			equals[r.classOf(u)], perAccelerator[u] = append(equals[r.classOf(u)], u), u.work/float64(accelerators)
		}
	}
	for _, equal := range equals {
		slices.SortStableFunc(equal, func(a, b *unit) int { return cmp.Compare(perAccelerator[a], perAccelerator[b]) })
		byPrecedence(equal)
	}
	for i, u := range units {
		if weighed(u) {
			k := r.classOf(u)
			units[i], equals[k] = equals[k][0], equals[k][1:]
		}
	}
	if slices.Equal(units, found.ready) {
		return c
	}
	again, _ := r.clear(units, placer)
	if less, others, _ := r.loss(again.units); again.placement != nil && less < work && classes.IsSuperset(others) {
		return again
	}
	return c
}

func (r *rights) loss(units []*unit) (work float64, classes sets.Set[class], victims int) {
	classes = sets.New[class]()
	for _, u := range distinct(units) {
		if u.evicts() {
			classes.Insert(r.classOf(u))
			for _, p := range u.Pods {
				work += p.WorkAtStake(r.Now())
			}
			victims++
		}
	}
	return work, classes, victims
}
