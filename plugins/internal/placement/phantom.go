package placement

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// phantom returns a new pod like the given one. It has no claims: the real pod's will be its own, and may not exist yet.
// The trial finds devices for it without them.
func (n *Nodes) phantom(like *corev1.Pod) *corev1.Pod {
	n.phantoms++
	name := "phantom:" + strconv.FormatUint(n.phantoms, 10)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: like.Namespace, Name: name, UID: types.UID(name),
			Labels: like.Labels, Annotations: like.Annotations, OwnerReferences: like.OwnerReferences,
		},
		Spec: like.Spec,
	}
	pod.Spec.NodeName, pod.Spec.ResourceClaims = "", nil
	pod.Spec.Volumes = slices.DeleteFunc(slices.Clone(like.Spec.Volumes), claims)
	return pod
}

// ballast is a phantom with no request.
func (n *Nodes) ballast(like *corev1.Pod) *corev1.Pod {
	pod := n.phantom(like)
	var container corev1.Container
	for _, c := range slices.Concat(like.Spec.InitContainers, like.Spec.Containers) {
		container.Ports = append(container.Ports, c.Ports...)
	}
	pod.Spec.Containers, pod.Spec.InitContainers, pod.Spec.Overhead, pod.Spec.Resources = []corev1.Container{container}, nil, nil, nil
	return pod
}
