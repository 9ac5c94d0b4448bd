package migrate

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"muster.dev/muster/apis/v1alpha1"
)

// volcanoRoot is the queue that Volcano creates above all others.
const volcanoRoot = "root"

func (im *importer) importVolcano() {
	objects := im.all(volcanoQueueKind)
	queues := map[string]*v1alpha1.Queue{}
	for _, o := range objects {
		queues[o.Name] = im.queueFor(o, "volcano")
		readVolcanoQuota(o, &queues[o.Name].Spec)
		readVolcanoPolicy(o, &queues[o.Name].Spec)
	}
	for _, o := range objects {
		stated := o.spec().at("parent")
		parent := stated.valid(content.IsDNS1123Subdomain)
		if parent == "" && o.Name != volcanoRoot {
			parent = volcanoRoot
		}
		switch {
		case queues[parent] != nil:
			im.setParent(queues[o.Name], queues[parent].Name, stated)
		case parent != "" && parent != volcanoRoot:
			queues[o.Name].Spec.Parent = parent
			stated.note("that queue is not in the input: import it too, since a Queue starts nothing until its parent exists")
		}
	}
}

func readVolcanoQuota(o *object, spec *v1alpha1.QueueSpec) {
	capability, deserved, guarantee := o.spec().at("capability"), o.spec().at("deserved"), o.spec().at("guarantee", "resource")
	spec.Limit = capability.resources()
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if limit, isSet := spec.Limit[name]; isSet && limit.IsZero() {
			delete(spec.Limit, name)
			capability.at(string(name)).note("Volcano reads that as no limit, so none is set: a limit of 0 would allow nothing")
		}
	}
	if o.Name == volcanoRoot {
		const advice = "the top of the tree has nobody to reclaim from, so it gets no guarantee"
		deserved.lose(advice)
		guarantee.lose(advice)
		return
	}
	spec.Guaranteed = deserved.resources()
	capGuarantee(spec, deserved)
	reserved := guarantee.resources()
	for name, amount := range reserved {
		if amount.Cmp(spec.Guaranteed[name]) > 0 {
			spec.Guaranteed[name] = amount
		}
	}
	capGuarantee(spec, guarantee)
	if len(reserved) > 0 {
		guarantee.note("it is guaranteed, but lent while idle and taken back by eviction: to keep it idle, lower the other queues' limits")
	}
}

func readVolcanoPolicy(o *object, spec *v1alpha1.QueueSpec) {
	if weight := o.spec().at("weight"); weight.isSet() {
		if spec.Weight = new(take[int32](weight, "a whole number")); *spec.Weight < 0 {
			weight.fail("must not be negative")
		}
		if len(spec.Guaranteed) == 0 && o.Name != volcanoRoot {
			weight.note("it decides who gets free room, but evicts nobody: set guaranteed if the queue has to reclaim its share")
		}
	}
	priority := o.spec().at("priority")
	if spec.Priority = take[int32](priority, "a whole number"); spec.Priority != 0 {
		priority.note("it is carried over, and also lets the queue evict what siblings of a lower priority borrow")
	}
	reclaimable := o.spec().at("reclaimable")
	if !take[bool](reclaimable, "true or false") && o.Name != volcanoRoot {
		reclaimable.lose("whatever a queue borrows can be reclaimed: set guaranteed equal to limit so that it never borrows, or set minRuntime")
	}
	if o.spec().at("dequeueStrategy").oneOf("traverse", "fifo") == "fifo" {
		spec.Order = v1alpha1.StrictFIFO
	}
	// Volcano keeps this one setting in the status.
	if state := o.root.at("status", "state"); state.text() == "Closed" || state.text() == "Closing" {
		spec.Suspend = true
		state.note("the Queue is suspended, so new gangs wait where Volcano refuses them")
	}
	o.spec().at("affinity").lose("make each node group a pool, list those that the queue prefers in pools, and give a limit of 0 to those that it may not use")
	o.spec().at("extendClusters").lose("Muster schedules within one cluster")
	o.spec().at("type").lose("Queues have no type")
}
