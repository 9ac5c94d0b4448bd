package foresee

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"

	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

// The operator's keys that only placement depends on.
const (
	jobSetPriority      = "jobset.sigs.k8s.io/priority"
	jobSetNamespacedJob = "alpha.jobset.sigs.k8s.io/namespaced-job"
	jobSetTaint         = "alpha.jobset.sigs.k8s.io/no-schedule"
)

type jobSetSpec struct {
	Suspend       bool `json:"suspend"`
	StartupPolicy struct {
		Order string `json:"startupPolicyOrder"`
	} `json:"startupPolicy"`
	Jobs          []replicatedJob `json:"replicatedJobs"`
	ClaimPolicies []struct {
		Templates []corev1.PersistentVolumeClaim `json:"templates"`
	} `json:"volumeClaimPolicies"`
}

type replicatedJob struct {
	Name      string `json:"name"`
	Replicas  *int32 `json:"replicas"`
	DependsOn []struct {
		Name   string `json:"name"`
		Status string `json:"status"`
	} `json:"dependsOn"`
	Template batchv1.JobTemplateSpec `json:"template"`
}

func (r *reader) jobSet(d *document, meta *metav1.ObjectMeta) error {
	spec, err := manifest.Decode[jobSetSpec](d.Document, &r.warnings, "spec")
	if err != nil {
		return err
	}
	return r.runJobSet(meta, spec)
}

func (r *reader) runJobSet(meta *metav1.ObjectMeta, spec *jobSetSpec) error {
	data, err := json.Marshal(map[string]*jobSetSpec{"spec": spec})
	if err != nil {
		return err
	}
	object, err := r.createOperated(operator.JobSet, meta, json.RawMessage(data))
	if err != nil {
		return err
	}
	for i := range object.Parts {
		if err := r.replicate(object, spec, i); err != nil {
			return fmt.Errorf("spec.replicatedJobs[%d]: %w", i, err)
		}
	}
	return nil
}

func (r *reader) replicate(object *operator.Object, spec *jobSetSpec, i int) error {
	part := &object.Parts[i]
	if object.Part(part.Role) != part {
		return fmt.Errorf("name is %s, which an earlier one has", annotation.Quoted(spec.Jobs[i].Name))
	}
	if len(part.Jobs.AfterComplete) > 0 {
		r.warnings.Add("%s starts %q once other Jobs have completed, so the trial says nothing of that step", r.current.label, part.Role)
		return nil
	}
	if len(part.Jobs.AfterReady) > 0 {
		j := r.jobOf(object, spec, i, 0)
		return r.stamp(batch{owner: object.Reference(), template: &j.Spec.Template, name: j.Name, later: part.Size})
	}
	// A copy, since each Job spends its own share.
	if err := new(r.budget).spend(part.Size, 0); err != nil {
		return err
	}
	for n := range part.Jobs.Replicas {
		j := r.jobOf(object, spec, i, n)
		b, err := r.createJob(j)
		if err != nil {
			return err
		}
		if b.first == 0 {
			return nil
		}
		placeExclusively(j, &b)
		if err := r.stamp(b); err != nil {
			return err
		}
	}
	return nil
}

// jobOf makes the nth Job of the ith replicated Job.
func (r *reader) jobOf(object *operator.Object, spec *jobSetSpec, i, n int) *batchv1.Job {
	replicated := &spec.Jobs[i]
	template := replicated.Template.DeepCopy()
	template.Name = fmt.Sprint(object.Name, "-", replicated.Name, "-", n)
	own := labels.Set{
		operator.JobSetName: object.Name, operator.JobSetUID: string(object.UID), operator.JobSetReplicatedJob: replicated.Name,
		operator.JobSetAttempt: "0", operator.JobSetJobIndex: strconv.Itoa(n), operator.JobSetJobKey: string(uuid.NewUUID()),
	}
	placing := labels.Set{}
	for _, from := range []map[string]string{object.Annotations, template.Annotations} {
		if key, exclusive := from[operator.JobSetExclusive]; exclusive {
			placing[operator.JobSetExclusive] = key
			if value, has := from[operator.JobSetNodeSelector]; has {
				placing[operator.JobSetNodeSelector] = value
			}
		}
	}
	pods := &template.Spec.Template
	for _, meta := range []*metav1.ObjectMeta{&template.ObjectMeta, &pods.ObjectMeta} {
		meta.Labels, meta.Annotations = labels.Merge(meta.Labels, own), labels.Merge(meta.Annotations, placing)
	}
	template.Spec.CompletionMode = cmp.Or(template.Spec.CompletionMode, new(batchv1.IndexedCompletion))
	template.Spec.Suspend, pods.Spec.RestartPolicy = nil, cmp.Or(pods.Spec.RestartPolicy, corev1.RestartPolicyOnFailure)
	r.addClaims(&pods.Spec, object.Name, spec)
	return &batchv1.Job{ObjectMeta: r.fresh(&template.ObjectMeta, object.Reference()), Spec: template.Spec}
}

// addClaims adds the volumes of the JobSet's own claims that the pod mounts.
func (r *reader) addClaims(pod *corev1.PodSpec, jobSet string, spec *jobSetSpec) {
	for _, policy := range spec.ClaimPolicies {
		for i := range policy.Templates {
			name := policy.Templates[i].Name
			uses := func(c corev1.Container) bool { return mounts(c.VolumeMounts, name) }
			if slices.ContainsFunc(pod.Containers, uses) || slices.ContainsFunc(pod.InitContainers, uses) {
				pod.Volumes = append(pod.Volumes, r.comingVolume(name, jobSet))
			}
		}
	}
}

// placeExclusively does what the operator and its webhook do to keep each Job in a domain of its own.
func placeExclusively(j *batchv1.Job, b *batch) {
	key, exclusive := j.Annotations[operator.JobSetExclusive]
	_, byNodeLabels := j.Annotations[operator.JobSetNodeSelector]
	if spec := &b.template.Spec; exclusive && byNodeLabels {
		spec.NodeSelector = labels.Merge(spec.NodeSelector, labels.Set{jobSetNamespacedJob: j.Namespace + "_" + j.Name})
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: jobSetTaint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
	indexed := b.each
	if byNodeLabels || indexed == nil {
		return
	}
	if exclusive {
		b.first, b.later = 1, b.first-1
	}
	b.each = func(i int, pod *corev1.Pod) {
		indexed(i, pod)
		if pod.Labels[jobSetPriority] = fmt.Sprint(*pod.Spec.Priority); exclusive {
			together, apart := keepApart(pod, operator.JobSetJobKey, key)
			together.NamespaceSelector, apart.NamespaceSelector = &metav1.LabelSelector{}, &metav1.LabelSelector{}
			apart.LabelSelector.MatchLabels = map[string]string{jobSetPriority: pod.Labels[jobSetPriority]}
		}
	}
}

// keepApart gives a pod a domain that it shares only with those that have its value of the label. It returns the two terms.
func keepApart(pod *corev1.Pod, label, topologyKey string) (together, apart *corev1.PodAffinityTerm) {
	affinity := cmp.Or(pod.Spec.Affinity.DeepCopy(), &corev1.Affinity{})
	affinity.PodAffinity = cmp.Or(affinity.PodAffinity, &corev1.PodAffinity{})
	affinity.PodAntiAffinity = cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	pod.Spec.Affinity = affinity
	add := func(terms *[]corev1.PodAffinityTerm, requirements ...metav1.LabelSelectorRequirement) *corev1.PodAffinityTerm {
		*terms = append(*terms, corev1.PodAffinityTerm{TopologyKey: topologyKey, LabelSelector: &metav1.LabelSelector{MatchExpressions: requirements}})
		return &(*terms)[len(*terms)-1]
	}
	own := []string{pod.Labels[label]}
	together = add(&affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpIn, Values: own})
	apart = add(&affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpExists},
		metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpNotIn, Values: own})
	return together, apart
}
