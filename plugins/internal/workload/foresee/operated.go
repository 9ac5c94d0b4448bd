package foresee

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"

	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

// operated reads an operator's object. owner is nil unless another one has made it.
func (r *reader) operated(kind *operator.Kind, d *document, owner *metav1.OwnerReference) error {
	stated, err := manifest.Decode[metav1.ObjectMeta](d.Document, &r.warnings, "metadata")
	if err != nil {
		return err
	}
	meta := r.fresh(stated, owner)
	if problems := apivalidation.ValidateObjectMeta(&meta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata")); len(problems) > 0 {
		return problems[0]
	}
	switch kind {
	case operator.JobSet:
		return r.jobSet(d, &meta)
	case operator.LeaderWorkerSet:
		return r.leaderWorkerSet(d, &meta)
	}
	object, err := r.createOperated(kind, &meta, d)
	switch {
	case err != nil:
		return err
	case kind == operator.TrainJob:
		return r.trainJob(d, object)
	case kind == operator.RayJob:
		return r.rayJob(d, object)
	case kind == operator.SparkApplication:
		return r.sparkApplication(d, object)
	case len(object.Parts) == 0:
		return errors.New("nothing says which pods it has: it has no templates, or workloadKinds describes no roles of its kind")
	}
	for i := range object.Parts {
		if err := r.part(d, object, &object.Parts[i]); err != nil {
			return err
		}
	}
	return nil
}

// maxParts bounds the time under the scheduler's lock: a description compares each with all the others.
const maxParts = 256

// createOperated reads the object as the scheduler's watch would.
func (r *reader) createOperated(kind *operator.Kind, meta *metav1.ObjectMeta, stored json.Marshaler) (*operator.Object, error) {
	data, err := stored.MarshalJSON()
	if err != nil {
		return nil, err
	}
	object := kind.Read(meta, data)
	if object.Unreadable != "" {
		return nil, errors.New(object.Unreadable)
	}
	if n := len(object.Parts); n > maxParts {
		return nil, fmt.Errorf("it has %d pod templates, but a trial takes at most %d", n, maxParts)
	}
	r.resume(object.Stopped)
	object.Stopped = false
	r.objects, r.current.operated = append(r.objects, object), append(r.current.operated, object)
	return object, nil
}

func (r *reader) part(d *document, object *operator.Object, part *operator.Part) error {
	if part.Size == 0 {
		return nil
	}
	if part.Template == nil {
		return fmt.Errorf("the role %q has no template, so nothing says what its pods ask for", part.Role)
	}
	template, err := manifest.Decode[corev1.PodTemplateSpec](d.Document, &r.warnings, part.Path...)
	if err != nil {
		return err
	}
	template.Labels, template.Spec.RestartPolicy = part.Template.Labels, part.Template.Spec.RestartPolicy
	if template.Spec.RestartPolicy == "ExitCode" { // The operator restarts such pods itself.
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	if object.Kind == operator.RayCluster && part.Leads {
		if err := r.addAutoscaler(d, &template.Spec); err != nil {
			return err
		}
	}
	b := batchOf(object, part, template)
	if object.Kind == operator.MPIJob && part.Leads && !part.Later {
		return r.runJob(&batchv1.Job{ObjectMeta: r.fresh(&metav1.ObjectMeta{Name: b.name}, b.owner), Spec: batchv1.JobSpec{Template: *template}})
	}
	return r.stamp(b)
}

func batchOf(object *operator.Object, part *operator.Part, template *corev1.PodTemplateSpec) batch {
	b := batch{
		owner: object.Reference(), template: template, name: object.Name, first: part.Size,
		each: func(i int, pod *corev1.Pod) { pod.Labels = labels.Merge(pod.Labels, object.IndexLabels(part, i)) },
	}
	if role := strings.ReplaceAll(part.Role, "_", "-"); role != "" {
		b.name += "-" + role
	}
	if part.Later {
		b.first, b.later = 0, part.Size
	}
	return b
}

// addAutoscaler adds the container that KubeRay runs beside the head, with its default size.
func (r *reader) addAutoscaler(d *document, head *corev1.PodSpec) error {
	if d.At("spec", "enableInTreeAutoscaling") != true {
		return nil
	}
	stated, err := manifest.Decode[*corev1.ResourceRequirements](d.Document, &r.warnings, "spec", "autoscalerOptions", "resources")
	if err != nil {
		return err
	}
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("512Mi")}
	resources := cmp.Or(*stated, &corev1.ResourceRequirements{Limits: size})
	head.Containers = append(head.Containers, corev1.Container{Name: "autoscaler", Image: "ray", Resources: *resources})
	return nil
}

func (r *reader) rayJob(d *document, job *operator.Object) error {
	spec := d.At("spec", "rayClusterSpec")
	if spec == nil {
		return errors.New("spec.rayClusterSpec is missing, and a job on a RayCluster that exists is no gang")
	}
	cluster := &document{Document: &manifest.Document{}}
	cluster.Object = map[string]any{"kind": operator.RayCluster.Name, "spec": spec}
	cluster.SetName(job.Name)
	cluster.SetLabels(job.Labels)
	cluster.SetAnnotations(job.Annotations)
	if err := r.operated(operator.RayCluster, cluster, job.Reference()); err != nil {
		return fmt.Errorf("the RayCluster of spec.rayClusterSpec: %w", err)
	}
	return nil
}

// sparkVolumes is the volumes of a SparkApplication. A pod gets those that it mounts.
type sparkVolumes struct {
	Volumes []corev1.Volume `json:"volumes"`
	Driver  struct {
		Mounts []corev1.VolumeMount `json:"volumeMounts"`
	} `json:"driver"`
}

func (r *reader) sparkApplication(d *document, object *operator.Object) error {
	if !object.Parts[0].Leads {
		return fmt.Errorf("spec.mode is %s, in which the driver is no pod: only the mode cluster can be tried", manifest.Shown(d.At("spec", "mode")))
	}
	driver, executor := object.Parts[0].Template.DeepCopy(), object.Parts[1].Template.DeepCopy()
	data, err := d.MarshalJSON()
	if err != nil {
		return err
	}
	stated, err := manifest.Decode[sparkVolumes](d.Document, &r.warnings, "spec")
	if err := cmp.Or(err, operator.SizeDriver(data, &driver.Spec.Containers[0].Resources)); err != nil {
		return err
	}
	driver.Spec.Volumes = slices.DeleteFunc(stated.Volumes, func(v corev1.Volume) bool { return !mounts(stated.Driver.Mounts, v.Name) })
	for i, template := range []*corev1.PodTemplateSpec{driver, executor} {
		own := &template.Spec.Containers[0]
		own.Name, own.Image = cmp.Or(own.Name, "spark"), cmp.Or(own.Image, "spark")
		// Spark limits all that it requests, but for CPU.
		limits := corev1.ResourceList{}
		maps.Copy(limits, own.Resources.Limits)
		for name, amount := range own.Resources.Requests {
			if name == corev1.ResourceMemory || corehelper.IsExtendedResourceName(name) {
				limits[name] = amount
			}
		}
		own.Resources.Limits = limits
		if err := r.stamp(batchOf(object, &object.Parts[i], template)); err != nil {
			return err
		}
	}
	return nil
}

func mounts(all []corev1.VolumeMount, name string) bool {
	return slices.ContainsFunc(all, func(mount corev1.VolumeMount) bool { return mount.Name == name })
}
