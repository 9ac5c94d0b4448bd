package cluster

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
)

// Kind is a kind of workload that Muster makes a gang of.
type Kind struct {
	// Name is in lower case, as in a gang's name.
	Name     string
	Resource schema.GroupVersionResource
	short    string
	get      func(ctx context.Context, client kubernetes.Interface, namespace, name string) (controller, error)
}

// controller is what the built-in workloads have in common.
type controller struct {
	meta     *metav1.ObjectMeta
	template *corev1.PodTemplateSpec
	selector *metav1.LabelSelector
	// idle says why it wants no pods, if it wants none.
	idle string
}

// Kinds are the built-in owners of pods.
var Kinds = []Kind{
	{"deployment", appsv1.SchemeGroupVersion.WithResource("deployments"), "deploy", getDeployment},
	{"statefulset", appsv1.SchemeGroupVersion.WithResource("statefulsets"), "sts", getStatefulSet},
	{"job", batchv1.SchemeGroupVersion.WithResource("jobs"), "job", getJob},
	{"daemonset", appsv1.SchemeGroupVersion.WithResource("daemonsets"), "ds", getDaemonSet},
	{"replicaset", appsv1.SchemeGroupVersion.WithResource("replicasets"), "rs", getReplicaSet},
}

// KindNamed takes any of kubectl's spellings, such as deploy or deployments.apps.
func KindNamed(word string) (Kind, bool) {
	name, group, qualified := strings.Cut(strings.ToLower(word), ".")
	for _, kind := range Kinds {
		if slices.Contains([]string{kind.Name, kind.short, kind.Resource.Resource}, name) &&
			(!qualified || strings.TrimPrefix(group, kind.Resource.Version+".") == kind.Resource.Group) {
			return kind, true
		}
	}
	return Kind{}, false
}

func isBuiltIn(apiVersion, kind string) bool {
	_, ok := KindNamed(kind + "." + schema.FromAPIVersionAndKind(apiVersion, kind).Group)
	return ok
}

func getDeployment(ctx context.Context, client kubernetes.Interface, namespace, name string) (controller, error) {
	d, err := client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return controller{}, err
	}
	return controller{&d.ObjectMeta, &d.Spec.Template, d.Spec.Selector, scaledToZero(d.Spec.Replicas)}, nil
}

func getStatefulSet(ctx context.Context, client kubernetes.Interface, namespace, name string) (controller, error) {
	s, err := client.AppsV1().StatefulSets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return controller{}, err
	}
	return controller{&s.ObjectMeta, &s.Spec.Template, s.Spec.Selector, scaledToZero(s.Spec.Replicas)}, nil
}

func getReplicaSet(ctx context.Context, client kubernetes.Interface, namespace, name string) (controller, error) {
	r, err := client.AppsV1().ReplicaSets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return controller{}, err
	}
	return controller{&r.ObjectMeta, &r.Spec.Template, r.Spec.Selector, scaledToZero(r.Spec.Replicas)}, nil
}

func getDaemonSet(ctx context.Context, client kubernetes.Interface, namespace, name string) (controller, error) {
	d, err := client.AppsV1().DaemonSets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return controller{}, err
	}
	return controller{&d.ObjectMeta, &d.Spec.Template, d.Spec.Selector, ""}, nil
}

func getJob(ctx context.Context, client kubernetes.Interface, namespace, name string) (controller, error) {
	j, err := client.BatchV1().Jobs(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return controller{}, err
	}
	job := controller{&j.ObjectMeta, &j.Spec.Template, j.Spec.Selector, scaledToZero(j.Spec.Parallelism)}
	if j.Spec.Suspend != nil && *j.Spec.Suspend {
		job.idle = "is suspended (spec.suspend)"
	}
	for _, condition := range j.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			job.idle = "has completed"
		case condition.Type == batchv1.JobFailed:
			job.idle = "has failed (" + condition.Reason + ")"
		}
	}
	return job, nil
}

func scaledToZero(replicas *int32) string {
	if replicas != nil && *replicas == 0 {
		return "is scaled to zero"
	}
	return ""
}
