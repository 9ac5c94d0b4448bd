package migrate

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"muster.dev/muster/apis/v1alpha1"
)

const queueLabel = "kueue.x-k8s.io/queue-name"

func targetOf(localQueue *object) *field { return localQueue.spec().at("clusterQueue") }

// importLocalQueues keeps Kueue's queue label working, which the scheduler reads as the name of a Queue. So a
// LocalQueue becomes a Queue of its name below its ClusterQueue's, wherever that name means one thing in the whole cluster.
func (k *kueue) importLocalQueues() (made []*v1alpha1.Queue) {
	byName := map[string][]*object{}
	for _, o := range k.all(localQueueKind) {
		if k.clusterQueues[targetOf(o).required(content.IsDNS1123Subdomain)] == nil {
			targetOf(o).note("that ClusterQueue is not in the input, so nothing is made of this LocalQueue: import both together")
			loseSettings(o)
		}
		byName[o.Name] = append(byName[o.Name], o)
	}
	var unnamed []*object
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		objects := byName[name]
		target := k.clusterQueues[targetOf(objects[0]).text()]
		isOneQueue := target != nil && agree(objects, "clusterQueue")
		if isOneQueue && k.queues[name] == nil && name != v1alpha1.DefaultQueue {
			made = append(made, k.importLocalQueue(objects, target.queue))
		} else {
			unnamed = append(unnamed, objects...)
		}
	}
	k.noteUnnamed(unnamed)
	k.noteSplitLines(made, byName)
	return made
}

// agree reports whether the objects have the same value at a path of their specs.
func agree(objects []*object, path ...string) bool {
	return !slices.ContainsFunc(objects, func(o *object) bool { return o.spec().at(path...).shown() != objects[0].spec().at(path...).shown() })
}

// importLocalQueue takes the LocalQueues that have one name, each in another namespace.
func (k *kueue) importLocalQueue(objects []*object, parent *v1alpha1.Queue) *v1alpha1.Queue {
	queue := k.newQueue(objects[0].Name, "local")
	queue.Spec.Parent, queue.Spec.Order, k.weights[queue] = parent.Name, parent.Spec.Order, &field{}
	allStopped := !slices.ContainsFunc(objects, func(o *object) bool { return !holds(o) })
	oneWeight := agree(objects, "fairSharing", "weight")
	var namespaces []string
	for _, o := range objects {
		namespaces = append(namespaces, o.Namespace)
		const shared = "the LocalQueues of this name are one Queue, and they differ in this, so it is left out"
		if stopPolicy := o.spec().at("stopPolicy"); holds(o) && !allStopped {
			stopPolicy.note(shared + ": take the namespace out of the Queue's namespaceSelector")
		} else {
			queue.Spec.Suspend = isStopped(stopPolicy)
		}
		if weight := o.spec().at("fairSharing", "weight"); oneWeight {
			weight.accounted, k.weights[queue] = true, weight
		} else {
			weight.lose(shared)
		}
	}
	queue.Spec.NamespaceSelector = onlyNamespaces(namespaces...)
	return queue
}

func holds(localQueue *object) bool {
	return slices.Contains([]string{"Hold", "HoldAndDrain"}, localQueue.spec().at("stopPolicy").text())
}

func loseSettings(o *object) {
	const advice = "the LocalQueue has no Queue of its own, so it is left out: create one below its ClusterQueue's"
	if stopPolicy := o.spec().at("stopPolicy"); stopPolicy.text() != "None" {
		stopPolicy.lose(advice + ", with suspend: true")
	}
	o.spec().at("fairSharing", "weight").lose(advice + ", with that weight")
}

// noteUnnamed says how workloads find their Queue where their label does not lead to it.
func (k *kueue) noteUnnamed(objects []*object) {
	inNamespace := map[string]int{}
	for _, o := range objects {
		inNamespace[o.Namespace]++
	}
	for _, o := range objects {
		target := k.clusterQueues[targetOf(o).text()]
		if target == nil {
			continue
		}
		loseSettings(o)
		queue := target.queue.Name
		onWorkloads := fmt.Sprintf("annotate its workloads with %s=%s", v1alpha1.QueueAnnotation, queue)
		switch {
		case o.Name == queue:
		case k.queues[o.Name] != nil:
			o.name().note("the label %s would lead to the Queue %s, and not to %s: %s", queueLabel, o.Name, queue, onWorkloads)
		case o.Name == v1alpha1.DefaultQueue:
			o.name().note("it is the namespace's default: remove the label %s from its workloads, and run: %s", queueLabel, annotateNamespace(o.Namespace, queue))
		case inNamespace[o.Namespace] > 1:
			o.name().note("the name leads to several ClusterQueues, so it is no Queue: %s", onWorkloads)
		default:
			o.name().note("the name leads to several ClusterQueues, so it is no Queue: run: %s", annotateNamespace(o.Namespace, queue))
		}
	}
}

// noteSplitLines says, once for each ClusterQueue, that its one line of workloads has become several.
func (k *kueue) noteSplitLines(made []*v1alpha1.Queue, byName map[string][]*object) {
	lines := map[string]map[string]bool{}
	for name, objects := range byName {
		for _, o := range objects {
			target, line := targetOf(o).text(), ""
			if slices.Contains(made, k.queues[name]) {
				line = name
			}
			if lines[target] == nil {
				lines[target] = map[string]bool{}
			}
			lines[target][line] = true
		}
	}
	for _, o := range k.all(clusterQueueKind) {
		if len(lines[o.Name]) > 1 {
			o.name().note("its LocalQueues share its quota as separate Queues, so order and preemption by priority hold within each: "+
				"for one line, annotate the workloads with %s=%s", v1alpha1.QueueAnnotation, k.clusterQueues[o.Name].queue.Name)
		}
	}
}
