package e2e

import (
	"fmt"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

// workloadLabel has the workload's name, on all pods that the vocabulary makes.
const workloadLabel = "app"

// workload names some pods and their gang. A test may fill one in for objects that it made in another way.
type workload struct {
	// Kind is Deployment, StatefulSet, Job, Pod or that of an operator's object.
	Kind            string
	Namespace, Name string
	// Gang is its name in the visibility API.
	Gang string
	// Selector is a label selector for its pods.
	Selector string

	// options and created serve AddMember.
	options []workloadOption
	created int
}

func (w *workload) String() string { return w.Namespace + "/" + w.Gang }

func (c *testCluster) draft(kind, name string, options []workloadOption) (*workload, *blueprint) {
	c.t.Helper()
	b := &blueprint{namespace: c.Namespace, replicas: 1, annotations: map[string]string{}, template: corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{workloadLabel: name}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{
			SchedulerName:                 "muster",
			TerminationGracePeriodSeconds: ptr.To[int64](300),
			Containers:                    []corev1.Container{{Name: "main", Image: "none", ImagePullPolicy: corev1.PullNever}},
		},
	}}
	if kind == "Job" || kind == "Pod" {
		b.template.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	for _, o := range options {
		o.applyToWorkload(b)
	}
	if b.priority != nil {
		b.template.Spec.PriorityClassName = c.priorityClassName(*b.priority)
	}
	w := &workload{
		Kind: kind, Namespace: b.namespace, Name: name, options: options,
		Gang: strings.ToLower(kind) + "-" + name, Selector: workloadLabel + "=" + name,
	}
	if gang := b.template.Labels[v1alpha1.GangLabel]; gang != "" {
		w.Gang = "gang-" + gang
	}
	if group := b.template.Labels["scheduling.x-k8s.io/pod-group"]; group != "" {
		w.Gang = "podgroup-" + group
	}
	return w, b
}

// priorityClassName returns once admission knows the class, which it learns through an informer.
func (c *testCluster) priorityClassName(p priorityClass) string {
	c.t.Helper()
	name := strings.ToLower(fmt.Sprintf("%s-%d", p.policy, p.value))
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: p.value, PreemptionPolicy: &p.policy}
	_, err := c.Client.SchedulingV1().PriorityClasses().Create(c.ctx, class, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return name
	}
	c.Must(err)
	c.Admits(withPod(func(p *corev1.PodSpec) { p.PriorityClassName = name }))
	return name
}

// Admits waits until the API server would accept such a pod.
func (c *testCluster) Admits(options ...workloadOption) {
	c.t.Helper()
	_, b := c.draft("Pod", "probe", options)
	c.Eventually(func() error {
		_, err := c.Client.CoreV1().Pods(b.namespace).Create(c.ctx, b.pod("probe"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
}

func (b *blueprint) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: b.namespace, Annotations: b.annotations}
}

func (b *blueprint) pod(name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: b.template.ObjectMeta, Spec: b.template.Spec}
	pod.Name, pod.Namespace = name, b.namespace
	maps.Copy(pod.Annotations, b.annotations)
	return pod
}

func selectorOf(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{workloadLabel: name}}
}

func edited[T any](object T, edits []func(T)) T {
	for _, edit := range edits {
		edit(object)
	}
	return object
}

// Deploy creates a Deployment.
func (c *testCluster) Deploy(name string, options ...workloadOption) *workload {
	c.t.Helper()
	w, b := c.draft("Deployment", name, options)
	_, err := c.Client.AppsV1().Deployments(w.Namespace).Create(c.ctx, edited(&appsv1.Deployment{
		ObjectMeta: b.meta(name),
		Spec:       appsv1.DeploymentSpec{Replicas: &b.replicas, Selector: selectorOf(name), Template: b.template},
	}, b.deployment), metav1.CreateOptions{})
	c.Must(err)
	return w
}

// StatefulSet creates one, OrderedReady unless told.
func (c *testCluster) StatefulSet(name string, options ...workloadOption) *workload {
	c.t.Helper()
	w, b := c.draft("StatefulSet", name, options)
	_, err := c.Client.AppsV1().StatefulSets(w.Namespace).Create(c.ctx, edited(&appsv1.StatefulSet{
		ObjectMeta: b.meta(name),
		Spec:       appsv1.StatefulSetSpec{Replicas: &b.replicas, Selector: selectorOf(name), Template: b.template},
	}, b.statefulSet), metav1.CreateOptions{})
	c.Must(err)
	return w
}

// Job creates one. Its controller waits 10 seconds, and then twice as long each time, before it replaces a failed pod.
func (c *testCluster) Job(name string, options ...workloadOption) *workload {
	c.t.Helper()
	w, b := c.draft("Job", name, options)
	_, err := c.Client.BatchV1().Jobs(w.Namespace).Create(c.ctx, edited(&batchv1.Job{
		ObjectMeta: b.meta(name),
		Spec:       batchv1.JobSpec{Parallelism: &b.replicas, Completions: &b.replicas, Template: b.template},
	}, b.job), metav1.CreateOptions{})
	c.Must(err)
	return w
}

// Pod creates one bare pod.
func (c *testCluster) Pod(name string, options ...workloadOption) *workload {
	c.t.Helper()
	w, b := c.draft("Pod", name, options)
	_, err := c.Client.CoreV1().Pods(w.Namespace).Create(c.ctx, b.pod(name), metav1.CreateOptions{})
	c.Must(err)
	return w
}

// Pods creates bare pods with the gang label, named NAME-0, NAME-1 and so on. With replicas(0) it creates none yet.
func (c *testCluster) Pods(name string, options ...workloadOption) *workload {
	c.t.Helper()
	w, b := c.draft("Pod", name, append([]workloadOption{label(v1alpha1.GangLabel, name)}, options...))
	for range b.replicas {
		c.AddMember(w)
	}
	return w
}

// AddMember adds a pod to what Pods made, with these options on top of the gang's.
func (c *testCluster) AddMember(w *workload, options ...workloadOption) *corev1.Pod {
	c.t.Helper()
	_, b := c.draft("Pod", w.Name, append(append([]workloadOption{}, w.options...), options...))
	pod, err := c.Client.CoreV1().Pods(w.Namespace).Create(c.ctx, b.pod(fmt.Sprintf("%s-%d", w.Name, w.created)), metav1.CreateOptions{})
	c.Must(err)
	w.created++
	return pod
}

// EditDeployment changes a Deployment.
func (c *testCluster) EditDeployment(w *workload, change func(*appsv1.Deployment)) {
	c.t.Helper()
	editObject(c, c.Client.AppsV1().Deployments(w.Namespace), w.Name, change)
}

// EditStatefulSet changes a StatefulSet.
func (c *testCluster) EditStatefulSet(w *workload, change func(*appsv1.StatefulSet)) {
	c.t.Helper()
	editObject(c, c.Client.AppsV1().StatefulSets(w.Namespace), w.Name, change)
}

// EditJob changes a Job.
func (c *testCluster) EditJob(w *workload, change func(*batchv1.Job)) {
	c.t.Helper()
	editObject(c, c.Client.BatchV1().Jobs(w.Namespace), w.Name, change)
}

// Scale sets the replicas of a Deployment or a StatefulSet.
func (c *testCluster) Scale(w *workload, n int32) {
	c.t.Helper()
	if w.Kind == "StatefulSet" {
		c.EditStatefulSet(w, func(s *appsv1.StatefulSet) { s.Spec.Replicas = &n })
	} else {
		c.EditDeployment(w, func(d *appsv1.Deployment) { d.Spec.Replicas = &n })
	}
}

// Delete is `kubectl delete --wait=false`.
func (c *testCluster) Delete(w *workload) {
	c.t.Helper()
	options := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
	switch w.Kind {
	case "Deployment":
		c.Must(c.Client.AppsV1().Deployments(w.Namespace).Delete(c.ctx, w.Name, options))
	case "StatefulSet":
		c.Must(c.Client.AppsV1().StatefulSets(w.Namespace).Delete(c.ctx, w.Name, options))
	case "Job":
		c.Must(c.Client.BatchV1().Jobs(w.Namespace).Delete(c.ctx, w.Name, options))
	case "LeaderWorkerSet", "JobSet", "MPIJob":
		c.deleteOperated(w)
	default:
		c.Must(c.Client.CoreV1().Pods(w.Namespace).DeleteCollection(c.ctx, options, metav1.ListOptions{LabelSelector: w.Selector}))
	}
}

// DeletePod deletes pods with their grace period.
func (c *testCluster) DeletePod(pods ...*corev1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		c.Must(c.Client.CoreV1().Pods(pod.Namespace).Delete(c.ctx, pod.Name, metav1.DeleteOptions{}))
	}
}

// Finish lets bound pods succeed.
func (c *testCluster) Finish(pods ...*corev1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		c.Must(c.FinishPod(c.ctx, pod.Namespace, pod.Name, corev1.PodSucceeded))
	}
}

// Fail lets bound pods fail.
func (c *testCluster) Fail(pods ...*corev1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		c.Must(c.FinishPod(c.ctx, pod.Namespace, pod.Name, corev1.PodFailed))
	}
}

// LetExit undoes neverExits and exitsAfter.
func (c *testCluster) LetExit(pods ...*corev1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		editObject(c, c.Client.CoreV1().Pods(pod.Namespace), pod.Name, func(p *corev1.Pod) { delete(p.Annotations, harness.ExitAfterAnnotation) })
	}
}

// NextSecond makes what is created next younger than all before it. Creation times are whole seconds.
func (c *testCluster) NextSecond() {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
}
