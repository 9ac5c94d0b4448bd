// Package migrate turns the quota objects of Kueue, Volcano and the capacity scheduling plugin into Queues.
package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/manifest"
)

// Result is the Queues, each after its parent, and what they do not say.
type Result struct {
	Queues []v1alpha1.Queue
	Notes  []Note
}

// Note is about a field that does not carry over as it is.
type Note struct{ Object, Field, Value, Advice string }

func (n Note) String() string {
	return fmt.Sprintf("%s: %s is %s: %s", n.Object, n.Field, n.Value, n.Advice)
}

// importer has the input, and the Queues so far by name.
type importer struct {
	objects []*object
	queues  map[string]*v1alpha1.Queue
}

// Import takes the namespace of objects that state none, if the user has named one.
func Import(input []manifest.Object, namespace string) (Result, error) {
	if problems := content.IsDNS1123Label(namespace); namespace != "" && len(problems) > 0 {
		return Result{}, fmt.Errorf("namespace %q: %s", namespace, problems[0])
	}
	objects, err := readObjects(input, namespace)
	if err != nil {
		return Result{}, err
	}
	// In this order, a name goes to the object that most workloads know by it.
	im := &importer{objects: objects, queues: map[string]*v1alpha1.Queue{}}
	im.importVolcano()
	im.importKueue()
	im.importElasticQuotas()

	var result Result
	for _, o := range objects {
		if o.err != nil {
			return Result{}, o.err
		}
		o.root.noteRest()
		result.Notes = append(result.Notes, o.notes...)
	}
	for _, queue := range im.queues {
		result.Queues = append(result.Queues, *queue)
	}
	slices.SortFunc(result.Queues, func(a, b v1alpha1.Queue) int { return slices.Compare(im.lineage(a.Name), im.lineage(b.Name)) })
	return result, nil
}

// all returns the objects of a kind by name, so that the result does not depend on the order of the input.
func (im *importer) all(kind schema.GroupKind) []*object {
	found := slices.DeleteFunc(slices.Clone(im.objects), func(o *object) bool { return o.kind() != kind })
	slices.SortFunc(found, func(a, b *object) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return found
}

// newQueue has the name if that is free, and else that name with the suffix.
func (im *importer) newQueue(name, suffix string) *v1alpha1.Queue {
	name = freeName(name, suffix, content.DNS1123SubdomainMaxLength, func(name string) bool { return im.queues[name] != nil })
	im.queues[name] = &v1alpha1.Queue{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "Queue"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
	return im.queues[name]
}

// newAside is newQueue for one that must not become the default queue, which would put everybody's gangs into it.
func (im *importer) newAside(name, suffix string) *v1alpha1.Queue {
	if name == v1alpha1.DefaultQueue {
		name += "-" + suffix
	}
	return im.newQueue(name, suffix)
}

// queueFor is newQueue for an object that workloads know by its name.
func (im *importer) queueFor(o *object, suffix string) *v1alpha1.Queue {
	queue := im.newQueue(o.Name, suffix)
	switch {
	case queue.Name != o.Name:
		o.name().note("another Queue has that name, so this one is %s: name it in the workloads' annotation %s", queue.Name, v1alpha1.QueueAnnotation)
	case queue.Name == v1alpha1.DefaultQueue && o.kind() != volcanoQueueKind:
		o.name().note("the Queue of that name also takes every gang that names no queue")
	}
	return queue
}

func freeName(name, suffix string, maxLength int, isTaken func(string) bool) string {
	free := name
	for n := 1; len(free) > maxLength || isTaken(free); n++ {
		end := "-" + suffix
		if n > 1 {
			end += fmt.Sprint("-", n)
		}
		free = strings.TrimRight(name[:min(len(name), maxLength-len(end))], ".-") + end
	}
	return free
}

// lineage is the names from the top of the tree down to the queue. In a cycle, it starts where that closes.
func (im *importer) lineage(name string) (names []string) {
	for im.queues[name] != nil && !slices.Contains(names, name) {
		names, name = append(names, name), im.queues[name].Spec.Parent
	}
	slices.Reverse(names)
	return names
}

// setParent reports false, and fails the field that names the parent, if that would close a cycle.
func (im *importer) setParent(queue *v1alpha1.Queue, parent string, stated *field) bool {
	if slices.Contains(im.lineage(parent), queue.Name) {
		stated.fail("its parents lead back to it")
		return false
	}
	queue.Spec.Parent = parent
	return true
}

// capGuarantee lowers a guarantee that is above the limit, which the API server would refuse.
func capGuarantee(spec *v1alpha1.QueueSpec, stated *field) {
	for _, name := range slices.Sorted(maps.Keys(spec.Guaranteed)) {
		if limit, isLimited := spec.Limit[name]; isLimited && limit.Cmp(spec.Guaranteed[name]) < 0 {
			spec.Guaranteed[name] = limit
			stated.at(string(name)).note("a guarantee cannot be above the limit, so it is %s", &limit)
		}
	}
}

func onlyNamespaces(names ...string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: names},
	}}
}

func annotateNamespace(namespace, queue string) string {
	return fmt.Sprintf("kubectl annotate namespace %s %s=%s", namespace, v1alpha1.QueueAnnotation, queue)
}
