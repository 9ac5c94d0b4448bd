package foresee

import (
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/registry/batch/cronjob"
	jobregistry "k8s.io/kubernetes/pkg/registry/batch/job"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

func (r *reader) job(d *document) error {
	j, err := manifest.Decode[batchv1.Job](d.Document, &r.warnings)
	if err != nil {
		return err
	}
	if j.UID != "" && !ptr.Deref(j.Spec.ManualSelector, false) {
		// The manifest was saved from a Job that exists, with what the API server had made up for that one.
		j.Spec.Selector = nil
		for _, key := range []string{batchv1.ControllerUidLabel, "controller-uid", batchv1.JobNameLabel, "job-name"} {
			delete(j.Spec.Template.Labels, key)
		}
	}
	j.ObjectMeta = r.fresh(&j.ObjectMeta, nil)
	scheduling := j.Spec.Scheduling
	b, err := r.createJob(j)
	if err != nil {
		return err
	}
	if scheduling != nil && j.Spec.Template.Spec.SchedulingGroup == nil {
		r.automaticGroup(j, scheduling)
	}
	return r.stamp(b)
}

func (r *reader) cronJob(d *document) error {
	cron, err := manifest.Decode[batchv1.CronJob](d.Document, &r.warnings)
	if err != nil {
		return err
	}
	cron.ObjectMeta = r.fresh(&cron.ObjectMeta, nil)
	template := cron.Spec.JobTemplate.DeepCopy()
	if err := r.server.Create(&cron.Spec.JobTemplate.Spec.Template.Spec, cron, cronjob.Strategy, nil); err != nil {
		return err
	}
	r.resume(*cron.Spec.Suspend)
	template.Name = cron.Name
	return r.runJob(&batchv1.Job{ObjectMeta: r.fresh(&template.ObjectMeta, controlledBy(cron, batchv1.SchemeGroupVersion, "CronJob")), Spec: template.Spec})
}

func (r *reader) runJob(j *batchv1.Job) error {
	b, err := r.createJob(j)
	if err != nil {
		return err
	}
	return r.stamp(b)
}

// createJob returns its pods.
func (r *reader) createJob(j *batchv1.Job) (batch, error) {
	r.resume(ptr.Deref(j.Spec.Suspend, false))
	j.Spec.Suspend = nil
	if err := r.budget.spend(0, j.Size()); err != nil {
		return batch{}, err
	}
	if err := r.server.Create(&j.Spec.Template.Spec, j, jobregistry.Strategy, nil); err != nil {
		return batch{}, err
	}
	r.objects = append(r.objects, j)
	b := batch{owner: controlledBy(j, batchv1.SchemeGroupVersion, "Job"), template: &j.Spec.Template, name: j.Name, first: workload.PodsAtOnce(j)}
	if *j.Spec.CompletionMode == batchv1.IndexedCompletion {
		b.each = func(i int, pod *corev1.Pod) {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, strconv.Itoa(i))
			metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, strconv.Itoa(i))
		}
	}
	return b, nil
}

// automaticGroup is the PodGroup that the Job controller makes of spec.scheduling.
func (r *reader) automaticGroup(j *batchv1.Job, asked *batchv1.JobSchedulingConfiguration) {
	meta := &metav1.ObjectMeta{Name: j.Name + "-" + revisionOf(j)}
	group := &schedulingv1beta1.PodGroup{ObjectMeta: r.fresh(meta, controlledBy(j, batchv1.SchemeGroupVersion, "Job"))}
	spec := &group.Spec
	if policy := asked.SchedulingPolicy; policy != nil && policy.Gang != nil {
		spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: ptr.Deref(policy.Gang.MinCount, *j.Spec.Parallelism)}
	}
	if constraints := asked.SchedulingConstraints; constraints != nil {
		spec.SchedulingConstraints = &schedulingv1beta1.PodGroupSchedulingConstraints{}
		for _, topology := range constraints.Topology {
			spec.SchedulingConstraints.Topology = append(spec.SchedulingConstraints.Topology, schedulingv1beta1.TopologyConstraint{Key: topology.Key})
		}
	}
	if mode := asked.DisruptionMode; mode != nil && mode.All != nil {
		spec.DisruptionMode = &schedulingv1beta1.DisruptionMode{All: &schedulingv1beta1.AllDisruptionMode{}}
	}
	for _, claim := range asked.ResourceClaims {
		spec.ResourceClaims = append(spec.ResourceClaims, schedulingv1beta1.PodGroupResourceClaim{Name: claim.Name})
	}
	r.objects = append(r.objects, group)
	j.Spec.Template.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &group.Name}
}
