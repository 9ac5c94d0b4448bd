package whatif

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// fewerMembers is for a gang with one minimum. Nobody can tell which of several roles could do with fewer.
func (a *adviser) fewerMembers() (most int, sized func(int) edit) {
	spec, step := a.gang.Spec(), 1
	if spec.Structured() && len(spec.Roles) > 1 {
		return 0, nil
	} else if spec.Structured() {
		step = spec.Roles[0].Together()
	}
	minimum := a.gang.Minimum()
	return (minimum - 1) / step, func(n int) edit {
		return edit{
			change: visibilityv1alpha1.FewerMembers, value: strconv.Itoa(n * step),
			words: fmt.Sprintf("With a minimum of %s in place of %d", explain.Pods(n*step), minimum),
			spec: func(spec *cluster.GangSpec) {
				spec.Minimum, spec.Roles = n*step, slices.Clone(spec.Roles)
				for i := range spec.Roles {
					spec.Roles[i].Minimum = min(spec.Roles[i].Minimum, n*step)
				}
			},
		}
	}
}

// smallerPods is for a pod that asks for more of some resource than any node has that it may use.
func (a *adviser) smallerPods() (most int, sized func(int) edit) {
	asked, offered := a.oversized()
	unit := cmp.Or(map[corev1.ResourceName]int64{corev1.ResourceCPU: 1000, corev1.ResourceMemory: 1 << 30, corev1.ResourceEphemeralStorage: 1 << 30}[asked.Name], 1)
	return int(offered.Value / unit), func(n int) edit {
		less := resource.Amount{Name: asked.Name, Value: int64(n) * unit}
		return edit{
			change: visibilityv1alpha1.SmallerPods, value: fmt.Sprintf("%s=%s", less.Name, less.Number()),
			words: fmt.Sprintf("No node that it may use has more than %s. With %s for a pod in place of %s", offered, less.Number(), asked.Number()),
			pod:   func(p *cluster.PodSpec) { shrink(p, less) },
		}
	}
}

func (a *adviser) oversized() (asked, offered resource.Amount) {
	seen := sets.New[uint64]()
	for _, p := range a.gang.Pending() {
		if seen.Has(p.Shape) || p.Devices != nil || seen.Len() == maxAlternatives {
			continue
		}
		seen.Insert(p.Shape)
		admitted := a.view.Admitting(p)
		for _, asked := range p.Request {
			offered := resource.Amount{Name: asked.Name}
			for _, n := range a.view.Nodes() {
				if admitted.Has(n) {
					offered.Value = max(offered.Value, n.Capacity().Get(asked.Name))
				}
			}
			if asked.Value > offered.Value {
				return asked, offered
			}
		}
	}
	return asked, offered
}

// rewrite returns the pod's own copy of its spec, for an edit that those words tell from all others.
func rewrite(p *cluster.PodSpec, words string) *corev1.PodSpec {
	object := *p.Object
	object.Spec = *object.Spec.DeepCopy()
	shape := fnv.New64a()
	_, _ = fmt.Fprint(shape, p.Shape, words) // A hash takes every write.
	p.Object, p.Shape = &object, shape.Sum64()
	return &object.Spec
}

func shrink(p *cluster.PodSpec, to resource.Amount) {
	if p.Request.Get(to.Name) <= to.Value {
		return
	}
	p.Request = p.Request.Minus(resource.Of(to.Name, p.Request.Get(to.Name)-to.Value))
	spec := rewrite(p, to.String())
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		delete(c.Resources.Requests, to.Name)
	}
	if delete(spec.Overhead, to.Name); spec.Resources != nil {
		delete(spec.Resources.Requests, to.Name)
	}
	spec.Containers = append(spec.Containers, corev1.Container{Resources: corev1.ResourceRequirements{Requests: resource.Amounts{to}.List()}})
}

// otherPools is for pods that select their pool.
func (a *adviser) otherPools() (edits []edit) {
	labels := a.view.PoolLabels()
	i := slices.IndexFunc(a.gang.Pending(), func(p *cluster.Pod) bool { return selectsBy(&p.Object.Spec, labels) })
	if i < 0 {
		return nil
	}
	example := a.gang.Pending()[i]
	for _, pool := range a.view.Pools() {
		if pool.Name == "" || a.view.Suits(pool, example) || !a.view.Largest(pool).Covers(a.view.OnNodes(example.Request)) || len(edits) == maxAlternatives {
			continue
		}
		key := labels[slices.IndexFunc(labels, func(key string) bool { return a.view.NodesIn(pool)[0].Object().Labels[key] == pool.Name })]
		edits = append(edits, edit{
			change: visibilityv1alpha1.OtherPool, value: pool.Name,
			words: fmt.Sprintf("In pool %q (select the node label %s=%s)", pool.Name, key, pool.Name),
			pod: func(p *cluster.PodSpec) {
				if selectsBy(&p.Object.Spec, labels) {
					reselect(rewrite(p, key+"="+pool.Name), labels, key, pool.Name)
				}
			},
		})
	}
	return edits
}

func requiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

func selectsBy(spec *corev1.PodSpec, labels []string) bool {
	return slices.ContainsFunc(labels, func(key string) bool {
		_, selected := spec.NodeSelector[key]
		return selected || slices.ContainsFunc(requiredTerms(spec), func(term corev1.NodeSelectorTerm) bool {
			return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key })
		})
	})
}

// reselect puts one label in the place of all that the pod says of some.
func reselect(spec *corev1.PodSpec, labels []string, key, value string) {
	for _, old := range labels {
		if _, selected := spec.NodeSelector[old]; selected {
			delete(spec.NodeSelector, old)
			spec.NodeSelector[key] = value
		}
	}
	for _, term := range requiredTerms(spec) {
		for i, required := range term.MatchExpressions {
			if slices.Contains(labels, required.Key) {
				term.MatchExpressions[i] = corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
			}
		}
	}
}

// otherQueues has those that are meant for the namespace. One that is merely open to all is some other team's.
func (a *adviser) otherQueues() (edits []edit) {
	spec := a.gang.Spec()
	for _, q := range slices.SortedFunc(a.view.Queues(), func(x, y *quota.Queue) int { return cmp.Compare(x.Name, y.Name) }) {
		meant := q.Selector != nil || q.Name == spec.NamespaceQueue
		if !meant || q == a.gang.Queue() || q.Bars(a.gang.Key().Namespace, spec.NamespaceLabels, spec.NamespaceQueue).Reason != "" || len(edits) == maxAlternatives {
			continue
		}
		edits = append(edits, edit{
			change: visibilityv1alpha1.OtherQueue, value: q.Name, words: fmt.Sprintf("In queue %q (set %s)", q.Name, v1alpha1.QueueAnnotation),
			spec: func(spec *cluster.GangSpec) { spec.Queue = q.Name },
		})
	}
	return edits
}

func (a *adviser) looserTerms() (edits []edit) {
	if key := a.gang.Spec().RequiredTopology; key != "" {
		edits = append(edits, edit{
			change: visibilityv1alpha1.NoRequiredTopology, value: key, words: fmt.Sprintf("If its pods did not all have to share one value of the node label %q", key),
			spec: func(spec *cluster.GangSpec) { spec.RequiredTopology = "" },
		})
	}
	if a.gang.Spec().NotPreemptible {
		edits = append(edits, edit{
			change: visibilityv1alpha1.Preemptible, words: fmt.Sprintf(`Without %s: "false"`, v1alpha1.PreemptibleAnnotation),
			spec: func(spec *cluster.GangSpec) { spec.NotPreemptible = false },
		})
	}
	return edits
}

// shorterRuntimes has those that end before a reservation starts, the longest first. They leave a minute to make the edit.
func (a *adviser) shorterRuntimes() (edits []edit) {
	gaps, stated := sets.New[time.Duration](), a.gang.Spec().Runtime
	for _, h := range a.holds.Reservations() {
		start := decide.ReservedStart(a.view, h)
		if gap := (start.Sub(a.view.Now()) - time.Minute).Truncate(time.Minute); start.After(a.view.Now()) && gap > 0 && (stated == 0 || gap < stated) {
			gaps.Insert(gap)
		}
	}
	for _, gap := range slices.Backward(sets.List(gaps)) {
		value := strings.TrimSuffix(gap.String(), "0s")
		edits = append(edits, edit{
			change: visibilityv1alpha1.ShorterRuntime, value: value,
			words: fmt.Sprintf("If it ends within %s and says so in %s (it may be evicted after that)", value, v1alpha1.ExpectedRuntimeAnnotation),
			spec:  func(spec *cluster.GangSpec) { spec.Runtime = gap },
		})
	}
	return edits[:min(len(edits), maxAlternatives)]
}

// higherPriorities has the lowest first. No priority helps a gang that could never fit.
func (a *adviser) higherPriorities(classes []PriorityClass) (edits []edit) {
	for _, class := range slices.SortedFunc(slices.Values(classes), func(x, y PriorityClass) int {
		return cmp.Or(cmp.Compare(x.Value, y.Value), cmp.Compare(x.Name, y.Name))
	}) {
		if class.Value > a.gang.Priority() && !a.now.lasting && len(edits) < maxAlternatives {
			edits = append(edits, edit{
				change: visibilityv1alpha1.HigherPriority, value: class.Name, words: fmt.Sprintf("With the priorityClassName %q, if you may use it", class.Name),
				pod: func(p *cluster.PodSpec) { p.Priority, p.NeverPreempts = class.Value, class.NeverPreempts },
			})
		}
	}
	return edits
}
