package foresee

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/foresee/admit"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

var trainerVersion = operator.TrainJob.Resource.GroupVersion()

const (
	// trainerStep tells which of a runtime's Jobs a part of the TrainJob is about.
	trainerStep = "trainer.kubeflow.org/trainjob-ancestor-step"
	// trainerNode is the name of the container that trains, and of MPI's workers.
	trainerNode = "node"
)

type jobSetTemplate struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec jobSetSpec `json:"spec"`
}

type runtimeSpec struct {
	Template jobSetTemplate `json:"template"`
	Policy   struct {
		Nodes *int32 `json:"numNodes"`
		MPI   *struct {
			LauncherIsNode bool `json:"runLauncherAsNode"`
		} `json:"mpi"`
	} `json:"mlPolicy"`
	PodGroupPolicy *struct{} `json:"podGroupPolicy"`
}

type trainJobSpec struct {
	Runtime struct {
		Name string `json:"name"`
		Kind string `json:"kind"`
	} `json:"runtimeRef"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	Trainer     struct {
		Image     string                      `json:"image"`
		Nodes     *int32                      `json:"numNodes"`
		Resources corev1.ResourceRequirements `json:"resourcesPerNode"`
	} `json:"trainer"`
	// Later versions of the Trainer have Patches in place of Overrides.
	Overrides []struct {
		corev1.PodTemplateSpec `json:",inline"`

		Targets []struct {
			Name string `json:"name"`
		} `json:"targetJobs"`
	} `json:"podTemplateOverrides"`
	Patches []struct {
		Runtime runtimeSpec `json:"trainingRuntimeSpec"`
	} `json:"runtimePatches"`
}

// trainJob merges it with its runtime into a JobSet, as the Trainer does.
func (r *reader) trainJob(d *document, object *operator.Object) error {
	job, err := manifest.Decode[trainJobSpec](d.Document, &r.warnings, "spec")
	if err != nil {
		return err
	}
	found, err := r.runtimeOf(job)
	if err != nil {
		return err
	}
	runtime, err := manifest.Decode[runtimeSpec](found.Document, &r.warnings, "spec")
	if err != nil {
		return fmt.Errorf("%s: %w", found, err)
	}
	if runtime.PodGroupPolicy != nil {
		r.warnings.Add("%s is tried without the PodGroup that its runtime asks for", d)
	}
	set := &runtime.Template
	set.Name, set.Labels, set.Annotations = object.Name, labels.Merge(set.Labels, job.Labels), labels.Merge(set.Annotations, job.Annotations)
	for i := range set.Spec.Jobs {
		if err := r.budget.spend(0, set.Spec.Jobs[i].Template.Size()*(1+len(job.Overrides)+len(job.Patches))); err != nil {
			return err
		}
		job.override(&set.Spec.Jobs[i])
		job.size(&set.Spec.Jobs[i], runtime)
	}
	for _, patch := range job.Patches {
		set.Labels, set.Annotations = labels.Merge(set.Labels, patch.Runtime.Template.Labels), labels.Merge(set.Annotations, patch.Runtime.Template.Annotations)
	}
	if err := r.runJobSet(new(r.fresh(&set.ObjectMeta, object.Reference())), &set.Spec); err != nil {
		return fmt.Errorf("its JobSet: %w", err)
	}
	return nil
}

func (r *reader) runtimeOf(job *trainJobSpec) (*document, error) {
	name, k, resource := job.Runtime.Name, clusterRuntimeKind, "clustertrainingruntimes"
	if job.Runtime.Kind == runtimeKind.Kind {
		k, resource = runtimeKind, "namespaces/"+r.namespace+"/trainingruntimes"
	}
	if d := r.find(k, name); d != nil {
		return d, nil
	}
	missing := fmt.Errorf("spec.runtimeRef.name is %s, but there is no such %s", annotation.Quoted(name), k.Kind)
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, missing
	}
	data, err := r.client.Discovery().RESTClient().Get().AbsPath("apis", trainerVersion.String(), resource, name).
		SetHeader("Accept", "application/json").DoRaw(r.ctx)
	if apierrors.IsNotFound(err) {
		return nil, missing
	} else if err != nil {
		return nil, admit.LookUpError(fmt.Sprintf("%s %q", k.Kind, name), err)
	}
	d := &document{Document: &manifest.Document{}, kind: k}
	r.documents = append(r.documents, d) // Other TrainJobs find it there.
	return d, d.UnmarshalJSON(data)
}

func (job *trainJobSpec) size(j *replicatedJob, runtime *runtimeSpec) {
	trains, mpi := j.Template.Labels[trainerStep] == "trainer", runtime.Policy.MPI
	pods := ptr.Deref(j.Template.Spec.Parallelism, 1)
	switch {
	case trains && mpi == nil:
		pods = *cmp.Or(job.Trainer.Nodes, runtime.Policy.Nodes, new(int32(1)))
	case mpi != nil && j.Name == trainerNode && job.Trainer.Nodes != nil:
		if pods = *job.Trainer.Nodes; mpi.LauncherIsNode {
			pods = max(1, pods-1)
		}
	}
	j.Template.Spec.Parallelism, j.Template.Spec.Completions = &pods, &pods
	if j.Template.Labels[trainerStep] != "" {
		j.Replicas = new(int32(1))
	}
	containers := j.Template.Spec.Template.Spec.Containers
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == trainerNode })
	if isNode := trains || mpi != nil && mpi.LauncherIsNode && j.Name == trainerNode; i < 0 || !isNode {
		return
	}
	containers[i].Image = cmp.Or(job.Trainer.Image, containers[i].Image)
	if stated := job.Trainer.Resources; len(stated.Requests)+len(stated.Limits) > 0 {
		containers[i].Resources = stated
	}
}

func (job *trainJobSpec) override(j *replicatedJob) {
	for i := range job.Overrides {
		for _, target := range job.Overrides[i].Targets {
			if target.Name == j.Name {
				overlay(&j.Template.Spec.Template, &job.Overrides[i].PodTemplateSpec)
				break
			}
		}
	}
	for _, patch := range job.Patches {
		patched := patch.Runtime.Template.Spec.Jobs
		if i := slices.IndexFunc(patched, func(other replicatedJob) bool { return other.Name == j.Name }); i >= 0 {
			from := &patched[i].Template
			j.Template.Labels, j.Template.Annotations = labels.Merge(j.Template.Labels, from.Labels), labels.Merge(j.Template.Annotations, from.Annotations)
			overlay(&j.Template.Spec.Template, &from.Spec.Template)
		}
	}
}

// overlay takes those fields of an override that decide a placement.
func overlay(template, override *corev1.PodTemplateSpec) {
	template.Labels, template.Annotations = labels.Merge(template.Labels, override.Labels), labels.Merge(template.Annotations, override.Annotations)
	to, from := &template.Spec, &override.Spec
	to.NodeSelector, to.SchedulingGates = labels.Merge(to.NodeSelector, from.NodeSelector), append(to.SchedulingGates, from.SchedulingGates...)
	if from.Tolerations != nil {
		to.Tolerations = from.Tolerations
	}
	if over := from.Affinity; over != nil {
		under := ptr.Deref(to.Affinity, corev1.Affinity{})
		to.Affinity = &corev1.Affinity{
			NodeAffinity: cmp.Or(over.NodeAffinity, under.NodeAffinity), PodAffinity: cmp.Or(over.PodAffinity, under.PodAffinity),
			PodAntiAffinity: cmp.Or(over.PodAntiAffinity, under.PodAntiAffinity),
		}
	}
	replaced := func(v corev1.Volume) bool {
		return slices.ContainsFunc(from.Volumes, func(other corev1.Volume) bool { return other.Name == v.Name })
	}
	to.Volumes = append(slices.DeleteFunc(to.Volumes, replaced), from.Volumes...)
}
