package decide

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// othersHolds returns those that a wait with that reason may speak of. A brief one changes no message.
func (c *Case) othersHolds(reason v1alpha1.Reason) []*hold.Hold {
	return slices.DeleteFunc(slices.Clone(c.Holds.All()), func(h *hold.Hold) bool {
		return h.Gang() == c.gang() || c.Told == reason && c.brief(h)
	})
}

// keptQuota says for whom the quota is kept, if the batch would have it otherwise.
func (c *Case) keptQuota(b *batch.Batch, short quota.Shortage, others []*hold.Hold) string {
	if len(others) == 0 || short.Exceeds() || short.Share().Usage().Used.Get(short.Resource)+short.Needed > short.Limit {
		return ""
	}
	sc := c.AsItIs(b)
	keeping := sc.KeepingIn(short.Share())
	if sc.Take(&fit.Unit{Holds: others}); sc.Shortage(resource.Of(short.Resource, short.Needed)).Share() == short.Share() {
		return ""
	}
	return c.wordKept(keeping, others, []corev1.ResourceName{short.Resource})
}

// keptRoom says for whom the room is kept, if the batch would fit otherwise.
func (c *Case) keptRoom(b *batch.Batch, others []*hold.Hold, placer fit.Placer) string {
	if len(others) == 0 {
		return ""
	}
	_, placement := c.placeOver(b, others, placer)
	if placement == nil {
		return ""
	}
	var keeping []hold.Keeping
	sc := c.AsItIs(b)
	for n := range placement.Requests() {
		keeping = append(keeping, sc.KeepingOn(n)...)
	}
	return c.wordKept(keeping, others, sc.Lacks())
}

// wordKept names the hold that keeps the most of what the gang lacks. It gives the hold's whole amount, which does not
// change as the pods in it end.
func (c *Case) wordKept(keeping []hold.Keeping, among []*hold.Hold, lacks []corev1.ResourceName) string {
	lacked := func(name corev1.ResourceName) bool {
		return slices.Contains(lacks, name) || len(lacks) == 0 && resource.NameOf(name) == name
	}
	kept := map[*hold.Hold]resource.Amounts{}
	for _, k := range keeping {
		kept[k.Hold] = kept[k.Hold].Plus(k.Amounts.Only(lacked))
	}
	var most *hold.Hold
	for _, h := range among {
		if _, inTheWay := kept[h]; inTheWay && (most == nil || c.Size(kept[h]) > c.Size(kept[most])) {
			most = h
		}
	}
	if most == nil {
		// Its anti-affinity reaches beyond its nodes.
		most = among[0]
	}
	amount := most.Charge().Only(lacked)
	if len(amount) == 0 {
		amount = most.Charge().Plain()
	}
	if len(amount) > 1 {
		amount = amount.WithoutPods()
	}
	note := fmt.Sprintf("%s is reserved for %s of queue %q", amount, holder(most), most.Gang().Queue().Name)
	if until := c.keptUntil(most); !until.IsZero() {
		note += " until " + until.UTC().Format(time.RFC3339)
	}
	return note
}

func holder(h *hold.Hold) string {
	kind := h.Kind()
	if !h.Evicts().IsZero() {
		kind = hold.Preemption
	}
	return map[hold.Kind]string{
		hold.Repair:       "the missing pods of a gang",
		hold.MinResources: "the minResources of a gang",
		hold.Preemption:   "a preempting gang",
		hold.Reservation:  "a long-waiting gang",
	}[kind]
}

// keptUntil is zero if it is not known.
func (c *Case) keptUntil(h *hold.Hold) time.Time {
	if h.Kind() == hold.Repair {
		return c.Line.RepairEnds(h.Gang())
	}
	if h.Kind() == hold.MinResources {
		return time.Time{}
	}
	return ReservedStart(c.View, h)
}
