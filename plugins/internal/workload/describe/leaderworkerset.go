package describe

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/role"
)

// workersDue is how long after its leader a group's workers are created, unless they wait for the leader to start.
// It matters only where the LeaderWorkerSet cannot be read.
const workersDue = 5 * time.Second

// lwsGroup is one group of a LeaderWorkerSet.
type lwsGroup struct {
	// speaker is the leader, or without one the newest pod.
	speaker   *corev1.Pod
	hasLeader bool
	size      int
	// leaders has the name of the LeaderWorkerSet, and workers that of the group. Either may be nil.
	leaders, workers *appsv1.StatefulSet
	chain
}

func (d *description) leaderWorkerSet() {
	pods := d.present()
	if len(pods) == 0 {
		return
	}
	g := &lwsGroup{speaker: pods[len(pods)-1].Object}
	if i := slices.IndexFunc(pods, func(p *cluster.Pod) bool { return p.Leads && counts(p) }); i >= 0 {
		g.speaker, g.hasLeader = pods[i].Object, true
	}
	g.leaders, _ = workload.Named[*appsv1.StatefulSet](d.StatefulSets, d.key.Namespace, g.speaker.Labels[operator.LWSName])
	g.workers, _ = workload.Named[*appsv1.StatefulSet](d.StatefulSets, d.key.Namespace, d.key.Name)
	g.size = d.groupSize(g.speaker)
	var gone bool
	g.chain, gone = d.findFor(g.speaker)

	pods = slices.DeleteFunc(pods, func(p *cluster.Pod) bool {
		stale := g.hasLeader && counts(p) && g.outlived(p.Object)
		if stale {
			d.roles.Named(p.Role).Stale++
		}
		return stale || p.Object.Labels[operator.LWSRevision] != g.speaker.Labels[operator.LWSRevision]
	})
	parts := g.parts()
	if object := g.object(); object != nil {
		d.read(true, append(g.tiers(), sources(pods), d.templatesToCome(object, parts, pods))...)
	} else if g.leaders != nil {
		// The operator copies its object's annotations to it.
		d.read(true, []source{annotation.On("StatefulSet", &g.leaders.ObjectMeta)}, sources(pods))
	} else {
		d.read(true, sources(pods))
	}
	if d.spec.Minimum = g.size; d.Minimum.Set() {
		d.spec.Minimum = d.Minimum.Value.Of(g.size)
	}
	if d.spec.Unattended = g.leaders == nil; g.leaders != nil {
		d.spec.Created = g.leaders.CreationTimestamp.Time
		d.sendEventsTo(metav1.GetControllerOfNoCopy(g.leaders))
	}
	d.groupRoles(g, parts, !gone && !g.stopped() && g.wanted(pods))
}

func (d *description) groupSize(pod *corev1.Pod) int {
	size := annotation.Stated[int]{Source: annotation.On("Pod", &pod.ObjectMeta), Key: operator.LWSSize, Text: pod.Annotations[operator.LWSSize]}
	count, _ := annotation.ParseCount(size.Text) // It has no pods then.
	if count.Pods == 0 {
		d.invalid(fmt.Errorf("%s, which must be a positive integer of at most %d", size, cluster.MaxMinimum))
	}
	return max(1, count.Pods)
}

// outlived reports whether the pod is a worker of an earlier leader. The garbage collector is about to delete it.
func (g *lwsGroup) outlived(pod *corev1.Pod) bool {
	owner, _ := workload.ControllerKey(pod)
	return pod != g.speaker && owner.Kind == workload.KindStatefulSet && (!g.hasWorkers() || g.workers.UID != owner.UID)
}

// hasWorkers reports whether the present leader's StatefulSet has been created.
func (g *lwsGroup) hasWorkers() bool {
	if g.workers == nil {
		return false
	}
	ref := metav1.GetControllerOfNoCopy(g.workers)
	return ref == nil || ref.Kind != "Pod" || ref.UID == g.speaker.UID
}

// wanted reports whether the group's pods will be replaced.
func (g *lwsGroup) wanted(pods []*cluster.Pod) bool {
	if g.leaders == nil {
		return !slices.ContainsFunc(pods, func(p *cluster.Pod) bool {
			owner, _ := workload.ControllerKey(p.Object)
			return owner.Name == g.speaker.Labels[operator.LWSName]
		})
	}
	index := operator.ParseIndex(g.speaker.Labels[operator.LWSGroupIndex])
	return g.leaders.DeletionTimestamp == nil && index < int(ptr.Deref(g.leaders.Spec.Replicas, 1))
}

// parts has the leader and the workers.
func (g *lwsGroup) parts() []*operator.Part {
	leader, workers := operator.Part{Role: operator.Leader, Size: 1, Minimum: 1, Leads: true}, operator.Part{Role: operator.Worker}
	if object := g.object(); object != nil && len(object.Parts) > 0 {
		leader, workers = *object.Part(operator.Leader), *object.Part(operator.Worker)
	} else {
		leader.Template, workers.Template = g.templateOf(g.leaders), g.templateOf(g.workers)
	}
	workers.Size, workers.Minimum = g.size-1, g.size-1
	return []*operator.Part{&leader, &workers}
}

// templateOf takes the pods of a StatefulSet that is missing to be like the speaker.
func (g *lwsGroup) templateOf(set *appsv1.StatefulSet) *corev1.PodTemplateSpec {
	if set == nil {
		return &corev1.PodTemplateSpec{ObjectMeta: g.speaker.ObjectMeta, Spec: g.speaker.Spec}
	}
	return &set.Spec.Template
}

func (d *description) groupRoles(g *lwsGroup, parts []*operator.Part, wanted bool) {
	workers := parts[1]
	key, exclusive := g.speaker.Annotations[operator.LWSExclusive]
	leaderAlone := g.hasLeader && !g.hasWorkers()
	if due := g.speaker.CreationTimestamp.Add(workersDue); g.object() == nil && leaderAlone {
		workers.Later, d.spec.Recheck = !d.now.Before(due), due
	}
	workers.Later = leaderAlone && (workers.Later || exclusive)
	ownTopology := d.Required.Set() || d.TopologyRoles.Set()
	if !ownTopology {
		d.spec.RequiredTopology = key
	}
	if workers.Later {
		workers.Template = g.workerTemplate(workers.Template, exclusive && ownTopology)
	}
	for _, part := range parts {
		d.addPart(part, g.object(), sibling{g.speaker, parts[0].Template})
	}
	for _, r := range d.roles.All() {
		if r.Desired = role.Unknown; wanted {
			r.Keep, d.spec.Keep = r.Size, g.size
		}
		if r.Size == 0 {
			r.Most = 0
		}
	}
	if d.roles.Closed = true; g.object() != nil || d.NeedRoles() || d.roles.Special() {
		d.applyRoles()
	}
}

// workerTemplate adds what the operator will. It keeps the workers to their leader's domain with a node selector, for
// which the leader's own affinity can stand in.
func (g *lwsGroup) workerTemplate(template *corev1.PodTemplateSpec, followsLeader bool) *corev1.PodTemplateSpec {
	template = template.DeepCopy()
	for _, key := range []string{operator.LWSGroupIndex, operator.LWSGroupKey, operator.LWSRevision} {
		metav1.SetMetaDataLabel(&template.ObjectMeta, key, g.speaker.Labels[key])
	}
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, operator.LWSSize, g.speaker.Annotations[operator.LWSSize])
	if own := g.speaker.Spec.Affinity; followsLeader && own != nil {
		affinity := ptr.Deref(template.Spec.Affinity, corev1.Affinity{})
		affinity.PodAffinity, template.Spec.Affinity = own.PodAffinity, &affinity
	}
	return template
}
