// Package describe says what a gang is, from its pods and their owners.
package describe

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/resource"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/controller"
	"muster.dev/muster/plugins/internal/workload/role"
)

// Groupings that Muster cannot read. It must not start their pods one by one.
var (
	foreignAnnotations = []string{"scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"}
	foreignLabels      = []string{"pod-group.scheduling.sigs.k8s.io/name", "pod-group.scheduling.sigs.k8s.io"}
)

// maxNote is how much of an error a message repeats.
const maxNote = 300

// Description is a gang's spec, and what else was found in reading it.
type Description struct {
	cluster.GangSpec
	// Reads has the Names of the objects that it depends on, beside the pods' Dependencies.
	Reads []types.UID
	// Warning is about something that is ignored.
	Warning explain.Wait
}

// source is an object whose annotations are about a gang.
type source = annotation.Source

// description is a Description in the making.
type description struct {
	*workload.Owners
	key cluster.GangKey
	now time.Time
	// pods is the oldest first.
	pods []*cluster.Pod
	spec cluster.GangSpec
	annotation.Settings
	roles role.Gang
	// hint is a queue that was meant for another system.
	hint    annotation.Stated[string]
	reads   []types.UID
	warning explain.Wait
	// children has the gangs that a CompositePodGroup's pods name.
	children []cluster.GangKey
}

// Gang says what one is.
func Gang(o *workload.Owners, key cluster.GangKey, pods iter.Seq[*cluster.Pod], now time.Time) Description {
	d := &description{Owners: o, key: key, now: now, pods: slices.SortedFunc(pods, olderFirst)}
	d.spec = cluster.GangSpec{Minimum: 1, Desired: -1}
	// Templates come back with the room that is kept for them. They were never created, so they are the oldest.
	if first := slices.IndexFunc(d.pods, func(p *cluster.Pod) bool { return p.Object.UID != templateUID }); first > 0 {
		d.pods = d.pods[first:]
	}
	if len(d.pods) > 0 {
		// A gated pod is not in line, so it keeps no place there for the others.
		first := max(0, slices.IndexFunc(d.pods, func(p *cluster.Pod) bool { return !p.Gated }))
		d.own("v1", annotation.On("Pod", &d.pods[first].Object.ObjectMeta))
	}
	d.describeKind()
	d.applySettings()
	d.checkPods()
	return Description{d.spec, d.reads, d.warning}
}

func (d *description) describeKind() {
	switch d.key.Kind {
	case workload.KindPod:
		d.single()
	case workload.KindLabelled:
		d.labelled()
	case workload.KindPodGroup:
		d.podGroup()
	case workload.KindComposite:
		d.composite()
	case workload.KindLeaderWorkerSet:
		d.leaderWorkerSet()
	case workload.KindJobSet:
		d.jobSet(d.key, nil)
	case workload.KindDeployment, workload.KindRollout, workload.KindReplicaSet, workload.KindStatefulSet, workload.KindDaemonSet, workload.KindJob:
		d.owned()
	default:
		if d.key.UID == "" {
			d.operated(nil)
		} else {
			d.scaled()
		}
	}
}

func olderFirst(a, b *cluster.Pod) int {
	return workload.OlderFirst(&a.Object.ObjectMeta, &b.Object.ObjectMeta)
}

// own makes the object the gang's owner.
func (d *description) own(apiVersion string, owner source) {
	d.spec.Created, d.spec.Labels = owner.Meta.CreationTimestamp.Time, owner.Meta.Labels
	d.spec.Owner = corev1.ObjectReference{
		APIVersion: apiVersion, Kind: owner.Kind, Namespace: owner.Meta.Namespace, Name: owner.Meta.Name, UID: owner.Meta.UID,
	}
}

// refuse keeps the first problem.
func (d *description) refuse(reason v1alpha1.Reason, format string, args ...any) {
	if d.spec.Problem.Reason == "" {
		d.spec.Problem = explain.Waitf(reason, format, args...)
	}
}

// warn keeps the first warning.
func (d *description) warn(reason v1alpha1.Reason, format string, args ...any) {
	if d.warning.Reason == "" {
		d.warning = explain.Waitf(reason, format, args...)
	}
}

func (d *description) invalid(err error) {
	if err != nil {
		d.refuse(v1alpha1.InvalidSpec, "%v", err)
	}
}

// read takes the settings from the first of the tiers that states each.
func (d *description) read(withMinimum bool, tiers ...[]source) {
	d.invalid(d.Read(withMinimum, tiers...))
	d.readHint(tiers...)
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
		tier[i] = annotation.On("Pod", &p.Object.ObjectMeta)
	}
	return tier
}

func (d *description) single() {
	d.read(true, sources(d.pods))
	d.readAbove()
	const fix = "%s, but is in no gang with other pods: give them all the label %s"
	if minimum := d.Minimum.Value; minimum.Pods > 1 || minimum.ByRole != nil {
		d.invalid(fmt.Errorf(fix, d.Minimum, v1alpha1.GangLabel))
	} else if size := d.GroupSize.Value; size.Pods > 1 || size.ByRole != nil {
		d.invalid(fmt.Errorf(fix, d.GroupSize, v1alpha1.GangLabel))
	}
}

// owned describes the pods of one Deployment, Rollout, ReplicaSet, StatefulSet, DaemonSet or Job.
func (d *description) owned() {
	c := controller.Of(d.Owners, d.key)
	if c == nil {
		d.read(false, sources(d.pods[:min(1, len(d.pods))]))
		d.awaitOwner(d.key)
		return
	}
	d.own(c.APIVersion, c.Source)
	// The newest pod of the newest revision speaks for the template.
	var newest []*cluster.Pod
	for _, p := range d.present() {
		if newest == nil || p.Revision == c.Revision || newest[0].Revision != c.Revision {
			newest = []*cluster.Pod{p}
		}
	}
	d.read(true, []source{c.Source}, sources(newest))
	d.readAbove(c.Meta)
	d.readAutomaticGroup()

	spec := &d.spec
	spec.Minimum = min(d.Minimum.Value.Of(c.Size), c.Remaining)
	spec.Desired, spec.Keep, spec.Succeeded = c.Desired, c.Keep(), c.Successes > 0
	spec.CreatesPodsGradually, spec.Revision, spec.RoomNote = c.Ahead, c.Revision, c.RoomNote
	d.timeBy([]*controller.Controller{c})
	if d.NeedRoles() {
		d.rolesOf(c)
		d.applyRoles()
	}
	switch {
	case spec.MembersNote != "":
	case c.Desired >= spec.Minimum:
		spec.MembersNote = c.ShortNote()
	case d.key.Kind == workload.KindJob:
		spec.MembersNote = fmt.Sprintf("raise the parallelism of Job %q, or lower the minimum", c.Meta.Name)
	}
}

// scaled describes the pods of an owner of which only the scale subresource can be read, if that.
func (d *description) scaled() {
	present := d.present()
	if len(present) == 0 {
		return
	}
	newest := present[len(present)-1:]
	ref := metav1.GetControllerOfNoCopy(newest[0].Object)
	d.sendEventsTo(ref)
	d.read(true, sources(newest))
	d.readAbove()

	scale := d.Scales.Read(d.key, ref, len(present))
	c := &controller.Controller{Source: annotation.On(ref.Kind, &metav1.ObjectMeta{}), Size: scale.Replicas, Desired: scale.Replicas, Remaining: math.MaxInt32}
	if scale.Unknown != "" {
		c.Size, c.Desired = role.Unknown, role.Unknown
		if d.Minimum.Value.Relative() {
			d.refuse(v1alpha1.WaitingForMembers, "%s, but it is not known how many pods %s %q wants: %s", d.Minimum, ref.Kind, ref.Name, scale.Unknown)
		}
	} else if !d.started() {
		// The pods may be newer than the answer.
		c.Size = max(c.Size, len(present))
	}
	d.creditSuccesses(d.Minimum.Value.Of(c.Size), crew{size: -1}, d.spec.Created)
	if d.spec.Desired, d.spec.Keep = c.Desired, c.Desired; scale.Unknown != "" {
		d.spec.Keep, d.spec.Unattended = len(d.pods), true
	}
	if d.NeedRoles() {
		d.rolesOf(c)
		d.applyRoles()
	}
}

func (d *description) started() bool { return slices.ContainsFunc(d.pods, (*cluster.Pod).Live) }

// fresh reports whether the gang has nothing but pods that wait, and so no room to lose.
func (d *description) fresh() bool {
	return !slices.ContainsFunc(d.pods, func(p *cluster.Pod) bool { return !p.Waiting() })
}

// sendEventsTo does nothing for nil.
func (d *description) sendEventsTo(ref *metav1.OwnerReference) {
	if ref != nil {
		owner := &d.spec.Owner
		owner.APIVersion, owner.Kind, owner.Name, owner.UID = ref.APIVersion, ref.Kind, ref.Name, ref.UID
	}
}

func (d *description) applySettings() {
	spec := &d.spec
	spec.RequiredTopology = cmp.Or(spec.RequiredTopology, d.Required.Value)
	spec.PreferredTopology = d.Preferred.Value
	spec.NotPreemptible = d.Preemptible.Set() && !d.Preemptible.Value
	spec.Runtime = cmp.Or(d.Runtime.Value, spec.Runtime, d.podDeadline())
	if spec.Minimum > cluster.MaxMinimum {
		d.refuse(v1alpha1.InvalidSpec, "%s %q makes the minimum %d, but the largest is %d", spec.Owner.Kind, spec.Owner.Name, spec.Minimum, cluster.MaxMinimum)
		spec.Minimum, spec.Roles, spec.CreatesPodsGradually = cluster.MaxMinimum, nil, false
	}

	if namespace, cached := workload.Named[*corev1.Namespace](d.Namespaces, "", d.key.Namespace); cached {
		defaults := []source{annotation.On("Namespace", &namespace.ObjectMeta)}
		queue, err := annotation.Queue(defaults)
		d.invalid(err)
		if !d.User.Set() {
			d.User, err = annotation.User(defaults)
			d.invalid(err)
		}
		spec.NamespaceQueue, spec.NamespaceLabels = queue.Value, namespace.Labels
	} else {
		d.awaitOwner(cluster.GangKey{Kind: "namespace", Name: d.key.Namespace})
	}
	spec.Queue, spec.User = cmp.Or(d.Queue.Value, spec.NamespaceQueue, v1alpha1.DefaultQueue), d.User.Value
	d.followHint()
}

// podDeadline is the longest activeDeadlineSeconds, if every pod has one.
func (d *description) podDeadline() (longest time.Duration) {
	for _, p := range d.pods {
		runtime := controller.Seconds(p.Object.Spec.ActiveDeadlineSeconds)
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
			asked := workload.Requests(pod)[name]
			d.refuse(v1alpha1.InvalidSpec, "Pod %q requests %s %s, but a request must be below %s", pod.Name, &asked, name, p.Request[i])
		}
		if d.key.Kind != workload.KindPodGroup && d.key.Kind != workload.KindLabelled && d.key.Kind != workload.KindComposite {
			d.refuseGroupings(pod, "annotation", pod.Annotations, foreignAnnotations)
			d.refuseGroupings(pod, "label", pod.Labels, foreignLabels)
		}
	}
}

func (d *description) refuseGroupings(pod *corev1.Pod, what string, values map[string]string, keys []string) {
	for _, key := range keys {
		if value, has := values[key]; has {
			d.refuse(v1alpha1.InvalidSpec, "Pod %q has the %s %s: %s, a grouping that Muster cannot read: use the label %s or a PodGroup",
				pod.Name, what, key, annotation.Quoted(value), v1alpha1.GangLabel)
		}
	}
}
