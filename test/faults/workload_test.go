package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	coschedulingv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

const (
	// areaLabel is on every node, queue, workload and pod. Pods stay on the nodes of their area.
	areaLabel     = "area"
	workloadLabel = "workload"
	gpusPerNode   = 8
	namespace     = metav1.NamespaceDefault
	// maxGracePeriod is the scheduler's default, in seconds.
	maxGracePeriod = 600
)

type kind string

const (
	barePods     kind = "bare pods"
	podGroup     kind = "PodGroup"
	job          kind = "Job"
	deployment   kind = "Deployment"
	statefulSet  kind = "StatefulSet"
	orderedReady kind = "OrderedReady StatefulSet"
)

// workload is one gang.
type workload struct {
	cluster *harness.Cluster

	kind                kind
	name, area          string
	queue, priority     string
	size, minimum, gpus int
	runFor, exitAfter   string
	customize           func(member int, spec *corev1.PodSpec)
	// groupSize is 0 for no groups.
	groupSize int
	// hasHead gives the last of some bare pods a role of its own, which the minimum needs.
	hasHead bool
	// class is set for pods that claim their GPUs as devices.
	class string
	// annotations has further settings of the gang.
	annotations map[string]string
}

func (w *workload) String() string {
	return fmt.Sprintf("%s %s (%d of %d pods of %d GPUs in groups of %d, %s priority, queue %s, class %q, %v)",
		w.kind, w.name, w.minimum, w.size, w.gpus, max(1, w.groupSize), w.priority, w.queue, w.class, w.annotations)
}

func (w *workload) owns(pod string) bool { return strings.HasPrefix(pod, w.name+"-") }

func (w *workload) template() corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{areaLabel: w.area, workloadLabel: w.name},
			Annotations: map[string]string{},
		},
		Spec: corev1.PodSpec{
			SchedulerName:                 "muster",
			PriorityClassName:             w.priority,
			NodeSelector:                  map[string]string{areaLabel: w.area},
			TerminationGracePeriodSeconds: ptr.To[int64](maxGracePeriod),
			Containers:                    []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Limits: fleet{}.gpus(w.gpus)}}},
		},
	}
	if w.class != "" {
		template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpus", ResourceClaimTemplateName: new(claimTemplateName(w.class, w.gpus))}}
		template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "gpus"}}}
	}
	if w.exitAfter != "" {
		template.Annotations[harness.ExitAfterAnnotation] = w.exitAfter
	}
	if w.kind == job || w.kind == barePods || w.kind == podGroup {
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		if w.runFor != "" {
			template.Annotations[harness.RunForAnnotation] = w.runFor
		}
	}
	return template
}

// objects leaves out a PodGroup.
func (w *workload) objects() []runtime.Object {
	template, size := w.template(), ptr.To(int32(w.size))
	selector := &metav1.LabelSelector{MatchLabels: template.Labels}
	meta := metav1.ObjectMeta{Name: w.name, Labels: template.Labels, Annotations: map[string]string{
		v1alpha1.MinMemberAnnotation: strconv.Itoa(w.minimum), v1alpha1.QueueAnnotation: w.queue,
	}}
	maps.Copy(meta.Annotations, w.annotations)
	if w.groupSize > 0 {
		meta.Annotations[v1alpha1.GroupSizeAnnotation] = strconv.Itoa(w.groupSize)
	}
	if w.hasHead {
		meta.Annotations[v1alpha1.MinMemberAnnotation] = fmt.Sprintf("head=1,worker=%d", w.minimum-1)
	}
	switch w.kind {
	case job:
		spec := batchv1.JobSpec{Parallelism: size, Completions: size, BackoffLimit: ptr.To[int32](1000), Template: template}
		return []runtime.Object{&batchv1.Job{ObjectMeta: meta, Spec: spec}}
	case deployment:
		return []runtime.Object{&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: size, Selector: selector, Template: template}}}
	case statefulSet, orderedReady:
		spec := appsv1.StatefulSetSpec{Replicas: size, Selector: selector, Template: template}
		if w.kind == statefulSet {
			spec.PodManagementPolicy = appsv1.ParallelPodManagement
		}
		return []runtime.Object{&appsv1.StatefulSet{ObjectMeta: meta, Spec: spec}}
	case podGroup:
		template.Labels[coschedulingv1alpha1.PodGroupLabel] = w.name
		delete(meta.Annotations, v1alpha1.MinMemberAnnotation)
	case barePods:
		template.Labels[v1alpha1.GangLabel] = w.name
	}
	maps.Copy(template.Annotations, meta.Annotations)
	return w.members(template)
}

func (w *workload) members(template corev1.PodTemplateSpec) (pods []runtime.Object) {
	for i := range w.size {
		pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
		pod.Name = fmt.Sprintf("%s-%d", w.name, i)
		if w.hasHead {
			if pod.Labels[v1alpha1.RoleKey] = "worker"; i == w.size-1 {
				pod.Labels[v1alpha1.RoleKey] = "head"
			}
		}
		if w.customize != nil {
			w.customize(i, &pod.Spec)
		}
		pods = append(pods, pod)
	}
	return pods
}

// create can be repeated after an error.
func (w *workload) create(ctx context.Context) (err error) {
	if w.kind == podGroup {
		if err := w.applyPodGroup(ctx, w.minimum); err != nil {
			return err
		}
	}
	client, options := w.cluster.Client, metav1.CreateOptions{}
	for _, object := range w.objects() {
		switch object := object.(type) {
		case *corev1.Pod:
			_, err = client.CoreV1().Pods(namespace).Create(ctx, object, options)
		case *batchv1.Job:
			_, err = client.BatchV1().Jobs(namespace).Create(ctx, object, options)
		case *appsv1.Deployment:
			_, err = client.AppsV1().Deployments(namespace).Create(ctx, object, options)
		case *appsv1.StatefulSet:
			_, err = client.AppsV1().StatefulSets(namespace).Create(ctx, object, options)
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

// applyPodGroup takes its minResources as a number of members.
func (w *workload) applyPodGroup(ctx context.Context, members int) error {
	const manifest = `{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: %s, labels: {%s: %s}},
		spec: {minMember: %d, minResources: {%s: "%d"}}}`
	return w.cluster.Apply(ctx, namespace, fmt.Appendf(nil, manifest, w.name, areaLabel, w.area, w.minimum, fleet{class: w.class}.resource(), members*w.gpus))
}

// annotate edits the owner, or all pods that have none.
func (w *workload) annotate(ctx context.Context, key, value string) (err error) {
	client, patch := w.cluster.Client, fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, value)
	switch w.kind {
	case job:
		_, err = client.BatchV1().Jobs(namespace).Patch(ctx, w.name, types.MergePatchType, patch, metav1.PatchOptions{})
	case deployment:
		_, err = client.AppsV1().Deployments(namespace).Patch(ctx, w.name, types.MergePatchType, patch, metav1.PatchOptions{})
	case statefulSet, orderedReady:
		_, err = client.AppsV1().StatefulSets(namespace).Patch(ctx, w.name, types.MergePatchType, patch, metav1.PatchOptions{})
	case barePods, podGroup:
		var pods []corev1.Pod
		if pods, err = w.pods(ctx); err == nil {
			err = w.patchPods(ctx, pods, patch)
		}
	}
	return err
}

func (w *workload) patchPods(ctx context.Context, pods []corev1.Pod, patch []byte) error {
	for _, pod := range pods {
		if _, err := w.cluster.Client.CoreV1().Pods(namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the workload and its pods. It has to be repeated until it finds nothing left.
func (w *workload) remove(ctx context.Context) (err error) {
	options, client := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}, w.cluster.Client
	switch w.kind {
	case job:
		err = client.BatchV1().Jobs(namespace).Delete(ctx, w.name, options)
	case deployment:
		err = client.AppsV1().Deployments(namespace).Delete(ctx, w.name, options)
		if err == nil {
			// Its ReplicaSet would replace the pods until the garbage collector gets to it.
			err = client.AppsV1().ReplicaSets(namespace).DeleteCollection(ctx, options, w.selector())
		}
	case statefulSet, orderedReady:
		err = client.AppsV1().StatefulSets(namespace).Delete(ctx, w.name, options)
	case podGroup:
		err = w.cluster.Dynamic.Resource(coschedulingv1alpha1.SchemeGroupVersion.WithResource("podgroups")).Namespace(namespace).Delete(ctx, w.name, options)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	left, err := w.pods(ctx)
	if err != nil || len(left) == 0 {
		return err
	}
	if err := client.CoreV1().Pods(namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), w.selector()); err != nil {
		return err
	}
	return fmt.Errorf("%s still has %d pods", w.name, len(left))
}

func (w *workload) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: workloadLabel + "=" + w.name}
}

// pods returns those that pass all the tests.
func (w *workload) pods(ctx context.Context, tests ...func(*corev1.Pod) bool) ([]corev1.Pod, error) {
	list, err := w.cluster.Client.CoreV1().Pods(namespace).List(ctx, w.selector())
	if err != nil {
		return nil, err
	}
	for _, test := range tests {
		list.Items = slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return !test(&p) })
	}
	return list.Items, nil
}

func wasBound(p *corev1.Pod) bool { return p.Spec.NodeName != "" }

func isPending(p *corev1.Pod) bool { return !wasBound(p) }

func holdsRoom(p *corev1.Pod) bool {
	return wasBound(p) && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed
}

func isRunning(p *corev1.Pod) bool { return holdsRoom(p) && p.DeletionTimestamp == nil }

func isTerminating(p *corev1.Pod) bool { return holdsRoom(p) && p.DeletionTimestamp != nil }

// waitOf returns the pod's PodScheduled condition, if that is False.
func waitOf(p *corev1.Pod) corev1.PodCondition {
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c
		}
	}
	return corev1.PodCondition{}
}
