package foresee

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"muster.dev/muster/plugins/internal/placement"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

// budget is what the manifests have made so far. A short one can ask for many copies of a long template.
type budget struct{ pods, bytes int }

const maxBytes = 64 << 20

// spend comes before the things are made.
func (b *budget) spend(pods, bytes int) error {
	b.pods, b.bytes = b.pods+pods, b.bytes+bytes
	switch {
	case b.pods > MaxPods:
		return fmt.Errorf("with it the manifests make at least %d pods, but a trial takes at most %d", b.pods, MaxPods)
	case b.bytes > maxBytes:
		return fmt.Errorf("with it the manifests make more than %d MiB of pods and their owners, which is the most that a trial takes", maxBytes>>20)
	}
	return nil
}

// batch is the pods that one owner makes from one template.
type batch struct {
	owner    *metav1.OwnerReference
	template *corev1.PodTemplateSpec
	// name starts each pod's, which ends in its number.
	name string
	// first is how many exist before any runs, and later how many follow.
	first, later int
	// each, if any, sets what differs. The pods share their spec, so it must replace what it changes there.
	each func(i int, pod *corev1.Pod)
}

// limitRangerNote is the annotation on a pod that has got a LimitRange's defaults.
const limitRangerNote = "kubernetes.io/limit-ranger"

// stamp admits one pod for all of the batch.
func (r *reader) stamp(b batch) error {
	if err := r.budget.spend(b.first+b.later, b.template.Size()); err != nil {
		return err
	}
	template := b.template.DeepCopy()
	template.Name = b.name
	model := &corev1.Pod{ObjectMeta: r.fresh(&template.ObjectMeta, b.owner), Spec: template.Spec}
	r.release(&model.Spec)
	if err := r.server.Pod(model); err != nil {
		if b.owner != nil {
			err = fmt.Errorf("its pod %q: %w", b.name, err)
		}
		return err
	}
	if err := r.lookUpDevices(&model.Spec); err != nil {
		return err
	}
	if b.later > 0 && len(r.current.operated) > 0 && model.Annotations[limitRangerNote] != "" {
		r.warnings.Add("%s has pods that come later, and the scheduler plans those without a LimitRange's defaults, "+
			"so they may not fit: state their resources in the template", r.current.label)
	}
	r.server.UseQuota(r.current.label, model, b.first+b.later)
	trim(model)
	if err := r.budget.spend(0, b.first*model.Size()); err != nil {
		return err
	}
	for i := range b.first {
		p := *model
		p.UID, p.Labels, p.Annotations = uuid.NewUUID(), maps.Clone(model.Labels), maps.Clone(model.Annotations)
		if b.owner != nil {
			p.Name = fmt.Sprint(b.name, "-", i)
		}
		if b.each != nil {
			b.each(i, &p)
		}
		if err := r.dropComingVolumes(&p); err != nil {
			return err
		}
		r.current.pods = append(r.current.pods, pod{&p, p.Spec.SchedulerName, placement.Shape(&p)})
	}
	return nil
}

// release takes off what would keep a pod from the scheduler.
func (r *reader) release(spec *corev1.PodSpec) {
	if len(spec.SchedulingGates) > 0 {
		r.warnings.Add("%s has the scheduling gate %s, and is tried as if that were lifted", r.current.label, annotation.Quoted(spec.SchedulingGates[0].Name))
	}
	if spec.NodeName != "" {
		r.warnings.Add("%s has nodeName: %s, with which no scheduler is asked, and is tried without it", r.current.label, annotation.Quoted(spec.NodeName))
	}
	spec.SchedulingGates, spec.NodeName = nil, ""
}

// trim drops what is often long, and never decides a placement.
func trim(pod *corev1.Pod) {
	delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Command, containers[i].Args, containers[i].Env = nil, nil, nil
		}
	}
}

func (r *reader) barePod(d *document) error {
	stated, err := manifest.Decode[corev1.Pod](d.Document, &r.warnings)
	if err != nil {
		return err
	}
	meta := r.fresh(&stated.ObjectMeta, nil)
	return r.stamp(batch{template: &corev1.PodTemplateSpec{ObjectMeta: meta, Spec: stated.Spec}, name: meta.Name, first: 1})
}

// resume warns if the workload would create no pods for now.
func (r *reader) resume(suspended bool) {
	if suspended {
		r.warnings.Add("%s is suspended, and is tried as if it were not", r.current.label)
	}
}
