package foresee

import (
	"cmp"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

const lwsSubgroupExclusive = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"

type leaderWorkerSetSpec struct {
	Replicas *int32 `json:"replicas"`
	Group    struct {
		Size   *int32                         `json:"size"`
		Leader *corev1.PodTemplateSpec        `json:"leaderTemplate"`
		Worker corev1.PodTemplateSpec         `json:"workerTemplate"`
		Claims []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
	} `json:"leaderWorkerTemplate"`
}

func (r *reader) leaderWorkerSet(d *document, meta *metav1.ObjectMeta) error {
	spec, err := manifest.Decode[leaderWorkerSetSpec](d.Document, &r.warnings, "spec")
	if err != nil {
		return err
	}
	groups, size := ptr.Deref(spec.Replicas, 1), ptr.Deref(spec.Group.Size, 1)
	switch {
	case size < 1:
		return notPositive("spec.leaderWorkerTemplate.size", size)
	case groups < 0:
		return fmt.Errorf("spec.replicas is %d, which must not be negative", groups)
	case groups > MaxGangs && size > 1:
		return fmt.Errorf("spec.replicas is %d, but a trial takes at most %d groups", groups, MaxGangs)
	case meta.Annotations[lwsSubgroupExclusive] != "":
		r.warnings.Add("%s is tried without its annotation %s", d, lwsSubgroupExclusive)
	}
	object, err := r.createOperated(operator.LeaderWorkerSet, meta, d)
	if err != nil {
		return err
	}
	exclusive := meta.Annotations[operator.LWSExclusive]
	leaders := statefulSetOf(object, spec, cmp.Or(spec.Group.Leader, &spec.Group.Worker), labels.Set{operator.LWSWorkerIndex: "0"})
	leaders.ObjectMeta, leaders.Spec.Replicas = r.fresh(meta, object.Reference()), &groups
	r.objects = append(r.objects, leaders)
	b, before := r.podsOf(leaders), len(r.current.pods)
	numbered := b.each
	b.each = func(i int, pod *corev1.Pod) {
		numbered(i, pod)
		pod.Labels[operator.LWSGroupIndex], pod.Labels[operator.LWSGroupKey] = strconv.Itoa(i), string(pod.UID)
		if exclusive != "" {
			keepApart(pod, operator.LWSGroupKey, exclusive)
		}
	}
	if err := r.stamp(b); err != nil || size == 1 {
		return err
	}
	for _, leader := range r.current.pods[before:] {
		if err := r.workersOf(leader.Pod, object, spec, exclusive != "" || object.Part(operator.Worker).Later); err != nil {
			return err
		}
	}
	return nil
}

// workersOf takes whether they are created only once their leader has a node.
func (r *reader) workersOf(leader *corev1.Pod, object *operator.Object, spec *leaderWorkerSetSpec, later bool) error {
	own := labels.Set{operator.LWSGroupIndex: leader.Labels[operator.LWSGroupIndex], operator.LWSGroupKey: leader.Labels[operator.LWSGroupKey]}
	set := statefulSetOf(object, spec, &spec.Group.Worker, own)
	set.ObjectMeta = r.fresh(&metav1.ObjectMeta{Name: leader.Name}, controlledBy(leader, corev1.SchemeGroupVersion, "Pod"))
	set.Spec.Replicas, set.Spec.Ordinals = new(*spec.Group.Size-1), &appsv1.StatefulSetOrdinals{Start: 1}
	b := r.podsOf(set)
	if later {
		b.first, b.later = 0, b.first
		return r.stamp(b)
	}
	r.objects = append(r.objects, set)
	numbered := b.each
	b.each = func(i int, pod *corev1.Pod) {
		numbered(i, pod)
		pod.Labels[operator.LWSWorkerIndex] = strconv.Itoa(i + 1)
	}
	return r.stamp(b)
}

// statefulSetOf has what the leaders' and the workers' have in common.
func statefulSetOf(object *operator.Object, spec *leaderWorkerSetSpec, template *corev1.PodTemplateSpec, own labels.Set) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{
		PodManagementPolicy: appsv1.ParallelPodManagement, Template: *template, VolumeClaimTemplates: spec.Group.Claims,
	}}
	annotations := labels.Set{operator.LWSSize: fmt.Sprint(ptr.Deref(spec.Group.Size, 1))}
	if key := object.Annotations[operator.LWSExclusive]; key != "" {
		annotations[operator.LWSExclusive] = key
	}
	own[operator.LWSName], own[operator.LWSRevision] = object.Name, revisionOf(object)
	set.Spec.Template.Labels, set.Spec.Template.Annotations = labels.Merge(template.Labels, own), labels.Merge(template.Annotations, annotations)
	return set
}
