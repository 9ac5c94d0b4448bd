package workload

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Groupings that Muster cannot read. It must not start their pods one by one.
var (
	foreignAnnotations = []string{"scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"}
	foreignLabels      = []string{"pod-group.scheduling.sigs.k8s.io/name", "pod-group.scheduling.sigs.k8s.io"}
)

// description is a GangSpec in the making.
type description struct {
	*Owners
	key cluster.GangKey
	now time.Time
	// pods is the oldest first.
	pods []*cluster.Pod
	spec cluster.GangSpec
	settings
}

// Describe says what a gang is.
func (o *Owners) Describe(key cluster.GangKey, pods iter.Seq[*cluster.Pod], now time.Time) cluster.GangSpec {
	d := &description{Owners: o, key: key, now: now, pods: slices.SortedFunc(pods, olderFirst)}
	d.spec = cluster.GangSpec{Minimum: 1, Desired: -1}
	if len(d.pods) > 0 {
		// A gated pod is not in line, so it keeps no place there for the others.
		first := max(0, slices.IndexFunc(d.pods, func(p *cluster.Pod) bool { return !p.Gated }))
		d.own("v1", source{"Pod", &d.pods[first].Object.ObjectMeta})
	}
	switch key.Kind {
	case kindPod:
		d.single()
	case kindLabelled:
		d.labelled()
	case kindPodGroup:
		d.podGroup()
	case kindLeaderWorkerSet:
		d.leaderWorkerSet()
	case kindJobSet:
		d.jobSet()
	default:
		d.owned()
	}
	d.applySettings()
	d.checkPods()
	return d.spec
}

func olderFirst(a, b *cluster.Pod) int {
	return olderObject(&a.Object.ObjectMeta, &b.Object.ObjectMeta)
}

func olderObject(a, b *metav1.ObjectMeta) int {
	if c := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

// own makes the object the gang's owner.
func (d *description) own(apiVersion string, owner source) {
	d.spec.Created = owner.meta.CreationTimestamp.Time
	d.spec.Owner = corev1.ObjectReference{
		APIVersion: apiVersion, Kind: owner.kind, Namespace: owner.meta.Namespace, Name: owner.meta.Name, UID: owner.meta.UID,
	}
}

// refuse keeps the first problem.
func (d *description) refuse(reason v1alpha1.Reason, format string, args ...any) {
	if d.spec.Problem.Reason == "" {
		d.spec.Problem = explain.Waitf(reason, format, args...)
	}
}

func (d *description) invalid(err error) {
	if err != nil {
		d.refuse(v1alpha1.InvalidSpec, "%v", err)
	}
}

func (d *description) awaitOwner(key cluster.GangKey) {
	d.spec.Provisional = true
	d.refuse(v1alpha1.WaitingForMembers, "the pod's owner, %s %q, is not known yet or is gone", key.Kind, key.Name)
}

// present returns the pods that are neither gone nor terminating, or else all.
func (d *description) present() []*cluster.Pod {
	present := slices.DeleteFunc(slices.Clone(d.pods), func(p *cluster.Pod) bool { return p.Phase() == cluster.Gone || !p.GraceEnds.IsZero() })
	if len(present) == 0 {
		return slices.Clone(d.pods)
	}
	return present
}

func sources(pods []*cluster.Pod) []source {
	tier := make([]source, len(pods))
	for i, p := range pods {
		tier[i] = source{"Pod", &p.Object.ObjectMeta}
	}
	return tier
}

func (d *description) single() {
	d.invalid(d.read(true, sources(d.pods)))
	if d.minimum.value.pods > 1 {
		d.invalid(fmt.Errorf("%s, but is in no gang with other pods: give them all the label %s", d.minimum, v1alpha1.GangLabel))
	}
}

// owned describes the pods of one Deployment, ReplicaSet, StatefulSet, DaemonSet or Job.
func (d *description) owned() {
	c := d.controller(d.key)
	if c == nil {
		d.invalid(d.read(false, sources(d.pods[:min(1, len(d.pods))])))
		d.awaitOwner(d.key)
		return
	}
	d.own(c.apiVersion, c.source)
	// The newest pod of the newest revision speaks for the template.
	var newest []*cluster.Pod
	for _, p := range d.present() {
		if newest == nil || p.Revision == c.revision || newest[0].Revision != c.revision {
			newest = []*cluster.Pod{p}
		}
	}
	d.invalid(d.read(true, []source{c.source}, sources(newest)))

	spec := &d.spec
	spec.Minimum = min(d.minimum.value.of(c.size), c.remaining)
	spec.Desired, spec.Keep, spec.Succeeded = c.desired, c.keep(), c.successes > 0
	spec.CreatesPodsGradually, spec.Revision, spec.RoomNote = c.ahead, c.revision, c.roomNote
	d.timeBy([]*controller{c})
	if c.desired >= spec.Minimum {
		spec.MembersNote = c.shortNote()
	} else if d.key.Kind == kindJob {
		spec.MembersNote = fmt.Sprintf("raise the parallelism of Job %q, or lower the minimum", c.meta.Name)
	}
}

func (d *description) applySettings() {
	spec := &d.spec
	spec.RequiredTopology = cmp.Or(spec.RequiredTopology, d.required.value)
	spec.PreferredTopology = strings.Fields(d.preferred.value)
	spec.NotPreemptible = d.preemptible.set() && !d.preemptible.value
	spec.Runtime = cmp.Or(d.runtime.value, spec.Runtime, d.podDeadline())
	if spec.Minimum > cluster.MaxMinimum {
		d.refuse(v1alpha1.InvalidSpec, "%s %q makes the minimum %d, but the largest is %d", spec.Owner.Kind, spec.Owner.Name, spec.Minimum, cluster.MaxMinimum)
		spec.Minimum = cluster.MaxMinimum
	}

	if namespace, cached := named[*corev1.Namespace](d.Namespaces, "", d.key.Namespace); cached {
		var queue stated[string]
		d.invalid(readSetting(&queue, [][]source{{{"Namespace", &namespace.ObjectMeta}}}, parseQueue, v1alpha1.QueueAnnotation, volcanoQueue))
		spec.NamespaceQueue, spec.NamespaceLabels = queue.value, namespace.Labels
	} else {
		d.awaitOwner(cluster.GangKey{Kind: "namespace", Name: d.key.Namespace})
	}
	spec.Queue = cmp.Or(d.queue.value, spec.NamespaceQueue, v1alpha1.DefaultQueue)
}

// podDeadline is the longest activeDeadlineSeconds, if every pod has one.
func (d *description) podDeadline() (longest time.Duration) {
	for _, p := range d.pods {
		runtime := seconds(p.Object.Spec.ActiveDeadlineSeconds)
		if runtime == 0 {
			return 0
		}
		longest = max(longest, runtime)
	}
	return longest
}

// checkPods refuses what cannot be honoured. An old revision's pods do not keep a corrected one back.
func (d *description) checkPods() {
	var profile string
	for _, p := range d.pods {
		if !p.Waiting() || p.Revision != d.spec.Revision {
			continue
		}
		pod := p.Object
		if profile = cmp.Or(profile, pod.Spec.SchedulerName); pod.Spec.SchedulerName != profile {
			d.refuse(v1alpha1.InvalidSpec, "the gang's members disagree: Pod %q has spec.schedulerName: %q, but others have %q",
				pod.Name, pod.Spec.SchedulerName, profile)
		}
		if i := slices.IndexFunc(p.Request, func(a resource.Amount) bool { return a.Value >= resource.MaxRequest }); i >= 0 {
			name := p.Request[i].Name
			asked := requests(pod)[name]
			d.refuse(v1alpha1.InvalidSpec, "Pod %q requests %s %s, but a request must be below %s", pod.Name, &asked, name, p.Request[i])
		}
		if d.key.Kind != kindPodGroup && d.key.Kind != kindLabelled {
			d.refuseGroupings(pod, "annotation", pod.Annotations, foreignAnnotations)
			d.refuseGroupings(pod, "label", pod.Labels, foreignLabels)
		}
	}
}

func (d *description) refuseGroupings(pod *corev1.Pod, what string, values map[string]string, keys []string) {
	for _, key := range keys {
		if value, has := values[key]; has {
			d.refuse(v1alpha1.InvalidSpec, "Pod %q has the %s %s: %s, a grouping that Muster cannot read: use the label %s or a PodGroup",
				pod.Name, what, key, quoted(value), v1alpha1.GangLabel)
		}
	}
}
