package proposal

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// withTolerations gives a workload's templates the tolerations that admission would give their pods. Many clusters
// taint their GPU nodes and leave it to the plugin ExtendedResourceToleration, which never sees a template.
func (p *preparation) withTolerations(ctx context.Context, namespace string, object json.RawMessage) (json.RawMessage, error) {
	// Each kind has its templates in other places.
	var tree map[string]any
	if err := utiljson.Unmarshal(object, &tree); err != nil {
		return nil, err
	}
	eachTemplate(tree["spec"], func(template, spec map[string]any) {
		if tolerations := p.admittedTolerations(ctx, namespace, template); len(tolerations) > 0 {
			spec["tolerations"] = tolerations
		}
	})
	return json.Marshal(tree)
}

func eachTemplate(value any, visit func(template, spec map[string]any)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			eachTemplate(item, visit)
		}
	case map[string]any:
		if spec, _ := value["spec"].(map[string]any); spec["containers"] != nil {
			visit(value, spec)
			return
		}
		for _, child := range value {
			eachTemplate(child, visit)
		}
	}
}

// admittedTolerations returns none if the dry run fails, as it does for a user who may not create pods. The scheduler
// then warns if a taint is in the way.
func (p *preparation) admittedTolerations(ctx context.Context, namespace string, template map[string]any) []corev1.Toleration {
	var pod, stored corev1.Pod
	written, _ := json.Marshal(template) // It has just been decoded.
	if json.Unmarshal(written, &pod) != nil || !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), asksForDevices) {
		return nil
	}
	pod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	pod.ObjectMeta = metav1.ObjectMeta{GenerateName: "muster-try-", Labels: pod.Labels, Annotations: pod.Annotations}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			// Controllers add some of the volumes, such as a StatefulSet's claims.
			containers[i].VolumeMounts, containers[i].VolumeDevices = nil, nil
		}
	}
	pods, err := p.client.CollectionOf(pod.GroupVersionKind())
	if err != nil {
		return nil
	}
	written, _ = json.Marshal(&pod) // Any pod can be.
	answer, _, err := p.client.DryRun(ctx, pods, namespace, written)
	if err != nil || json.Unmarshal(answer, &stored) != nil {
		return nil
	}
	return stored.Spec.Tolerations
}

// asksForDevices looks at the limits, which have to name each extended resource.
func asksForDevices(c corev1.Container) bool {
	for name := range c.Resources.Limits {
		if strings.Contains(string(name), "/") {
			return true
		}
	}
	return false
}
