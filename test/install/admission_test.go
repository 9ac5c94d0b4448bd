package install

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

var dryRun = []string{metav1.DryRunAll}

func TestAdmissionPolicies(t *testing.T) {
	c := start(t, harness.Options{NoCRDs: true, NoControllers: true, NoKubelet: true})
	c.helm("install", "muster", chart, "--create-namespace", "--values", "test/install/testdata/values.yaml")
	// A policy takes a moment to come into force.
	eventually(t, func() error {
		return refused(c.try(annotated("p", v1alpha1.AdmittedQueueAnnotation)), "muster-protect-annotations")
	})
	eventually(t, func() error { return refused(c.try(requesting("nvidia.com/gpu", 1)), "muster-require-scheduler") })

	c.step("GPU pods must use Muster", cluster.checkRequireMuster)
	c.step("a gang's user is who submitted it", cluster.checkVerifyUser)
	for i, key := range []string{v1alpha1.AdmittedQueueAnnotation, v1alpha1.AdmittedPoolAnnotation, v1alpha1.AdmittedProtectedAnnotation, v1alpha1.BackfillUntilAnnotation} {
		c.step("only the scheduler writes "+key, func(c cluster) { c.checkProtected(fmt.Sprint("pod-", i), key) })
	}
}

func (c cluster) checkRequireMuster() {
	const wrongScheduler = "must set spec.schedulerName to muster or scheduler-plugins-scheduler, not default-scheduler"
	gpuPod := func(edit func(*corev1.Pod)) *corev1.Pod {
		pod := requesting("nvidia.com/gpu", 1)
		edit(pod)
		return pod
	}
	for name, test := range map[string]struct {
		pod     *corev1.Pod
		refusal string
	}{
		"the default scheduler": {requesting("nvidia.com/gpu", 1), "a pod that requests nvidia.com/gpu " + wrongScheduler},
		"a MIG slice":           {requesting("nvidia.com/mig-1g.10gb", 1), "nvidia.com/mig-1g.10gb " + wrongScheduler},
		"a device class":        {requesting("deviceclass.resource.kubernetes.io/gpu.nvidia.com", 1), "gpu.nvidia.com " + wrongScheduler},
		"an init container": {gpuPod(func(p *corev1.Pod) {
			p.Spec.InitContainers, p.Spec.Containers = p.Spec.Containers, []corev1.Container{{Name: "idle", Image: "idle"}}
		}), wrongScheduler},
		"a node name":         {gpuPod(func(p *corev1.Pod) { p.Spec.SchedulerName, p.Spec.NodeName = "muster", "n" }), "may not set spec.nodeName (n)"},
		"Muster":              {pod: gpuPod(func(p *corev1.Pod) { p.Spec.SchedulerName = "muster" })},
		"an extra name":       {pod: gpuPod(func(p *corev1.Pod) { p.Spec.SchedulerName = "scheduler-plugins-scheduler" })},
		"an exempt namespace": {pod: gpuPod(func(p *corev1.Pod) { p.Namespace = metav1.NamespaceSystem })},
		"zero GPUs":           {pod: requesting("nvidia.com/gpu", 0)},
		"a similar name":      {pod: requesting("nvidia.com/gpus", 1)},
		"no resources":        {pod: plain("p")},
	} {
		err := c.try(test.pod)
		if test.refusal != "" {
			err = refused(err, test.refusal)
		}
		if err != nil {
			c.t.Errorf("%s: %v", name, err)
		}
	}
}

func (c cluster) checkProtected(name, key string) {
	ctx := c.t.Context()
	scheduler := c.podsAs("system:serviceaccount:" + musterNamespace + ":" + schedulerName)
	with, without := name+"-with", name+"-without"
	for _, pod := range []*corev1.Pod{annotated(with, key), plain(without)} {
		_, err := scheduler.Create(ctx, pod, metav1.CreateOptions{})
		check(c.t, err)
	}
	patch := func(pod, key, value string, subresources ...string) func(typedcorev1.PodInterface) error {
		return func(pods typedcorev1.PodInterface) error {
			body := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, key, value)
			_, err := pods.Patch(ctx, pod, types.MergePatchType, body, metav1.PatchOptions{DryRun: dryRun}, subresources...)
			return err
		}
	}
	bind := func(pod, key string) func(typedcorev1.PodInterface) error {
		return func(pods typedcorev1.PodInterface) error {
			binding := &corev1.Binding{ObjectMeta: annotated(pod, key).ObjectMeta, Target: corev1.ObjectReference{Name: "n"}}
			return pods.Bind(ctx, binding, metav1.CreateOptions{DryRun: dryRun})
		}
	}
	tenant, restorer := c.podsAs("tenant"), c.podsAs("restorer")

	for action, try := range map[string]func(typedcorev1.PodInterface) error{
		"create a pod with it": func(pods typedcorev1.PodInterface) error {
			_, err := pods.Create(ctx, annotated("new", key), metav1.CreateOptions{DryRun: dryRun})
			return err
		},
		"add it":                       patch(without, key, `"other"`),
		"change it":                    patch(with, key, `"other"`),
		"remove it":                    patch(with, key, "null"),
		"change it through the status": patch(with, key, `"other"`, "status"),
		"set it through a Binding":     bind(without, key),
	} {
		if err := refused(try(tenant), "only the Muster scheduler", key); err != nil {
			c.t.Errorf("a tenant tries to %s: %v", action, err)
		}
		for who, pods := range map[string]typedcorev1.PodInterface{"the scheduler": scheduler, "an exempt user": restorer} {
			if err := try(pods); err != nil {
				c.t.Errorf("%s cannot %s: %v", who, action, err)
			}
		}
	}
	for action, try := range map[string]func(typedcorev1.PodInterface) error{
		"edit another annotation":  patch(with, "note", `"hello"`),
		"report a pod's status":    patch(with, "note", `"hello"`, "status"),
		"bind a pod as any other":  bind(without, "note"),
		"annotate a pod with none": patch(without, "note", `"hello"`),
	} {
		if err := try(tenant); err != nil {
			c.t.Errorf("a tenant cannot %s: %v", action, err)
		}
	}
}

// podsAs acts as a user whom RBAC allows everything, so that only admission can refuse.
func (c cluster) podsAs(user string) typedcorev1.PodInterface {
	config := rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: []string{"system:masters"}}
	client, err := kubernetes.NewForConfig(config)
	check(c.t, err)
	return client.CoreV1().Pods(metav1.NamespaceDefault)
}

func (c cluster) try(pod *corev1.Pod) error {
	_, err := c.Client.CoreV1().Pods(pod.Namespace).Create(c.t.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
	return err
}

func plain(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "worker", Image: "worker"}}},
	}
}

func annotated(name, key string) *corev1.Pod {
	pod := plain(name)
	pod.Annotations = map[string]string{key: "value"}
	return pod
}

// requesting gives only a limit, as most manifests do.
func requesting(name corev1.ResourceName, count int64) *corev1.Pod {
	pod := plain("p")
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{name: *resource.NewQuantity(count, resource.DecimalSI)}
	return pod
}
