package placement

import (
	"hash/maphash"
	"slices"

	corev1 "k8s.io/api/core/v1"
	declared "k8s.io/component-helpers/nodedeclaredfeatures/features"
	declaredtypes "k8s.io/component-helpers/nodedeclaredfeatures/types"

	"muster.dev/muster/plugins/internal/core/cluster"
)

var seed = maphash.MakeSeed()

// Shape is the same for pods that fit the same nodes, within one process. It leaves out what differs between the pods of
// one template, such as names and environment. It also leaves out labels and volume claims, which only entangled plugins read,
// and images, which only a score does.
func Shape(pod *corev1.Pod) uint64 {
	spec := &pod.Spec
	shape := corev1.PodSpec{
		SchedulerName: spec.SchedulerName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		TopologySpreadConstraints: spec.TopologySpreadConstraints, Overhead: spec.Overhead, Resources: spec.Resources,
		HostNetwork: spec.HostNetwork, HostUsers: spec.HostUsers, ResourceClaims: spec.ResourceClaims,
		InitContainers: containerShapes(spec.InitContainers), Containers: containerShapes(spec.Containers),
	}
	for _, volume := range spec.Volumes {
		if claims(volume) {
			shape.Volumes = append(shape.Volumes, corev1.Volume{Name: volume.Name})
		} else if isDisk(volume) {
			shape.Volumes = append(shape.Volumes, volume)
		}
	}
	data, _ := shape.Marshal() // It fails only for a buffer that is too small, and it makes its own.
	if len(spec.ResourceClaims) > 0 {
		// Their names mean other devices in another namespace.
		data = append(data, pod.Namespace...)
	}
	info := &declaredtypes.PodInfo{Spec: spec}
	for _, feature := range declared.AllFeatures {
		if feature.InferForScheduling(info) {
			data = append(data, feature.Name()...)
		}
	}
	return maphash.Bytes(seed, data)
}

// localShape leaves out what only entangled plugins read. Its selectors would give each gang a table of its own.
func localShape(p *cluster.Pod) uint64 {
	if !looksAtPods(p.Object) {
		return p.Shape
	}
	pod := *p.Object
	if pod.Spec.TopologySpreadConstraints = nil; pod.Spec.Affinity != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: pod.Spec.Affinity.NodeAffinity}
	}
	return Shape(&pod)
}

// selection is the same for pods whose selectors and node affinity are.
func selection(pod *corev1.Pod) uint64 {
	spec := corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector}
	if affinity := pod.Spec.Affinity; affinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	return Shape(&corev1.Pod{Spec: spec})
}

func containerShapes(containers []corev1.Container) []corev1.Container {
	shapes := make([]corev1.Container, len(containers))
	for i, c := range containers {
		shapes[i] = corev1.Container{Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
	}
	return shapes
}

// images is the same for pods that ImageLocality scores alike.
func images(pod *corev1.Pod) uint64 {
	var hash maphash.Hash
	hash.SetSeed(seed)
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			maphash.WriteComparable(&hash, containers[i].Image)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Image != nil {
			maphash.WriteComparable(&hash, volume.Image.Reference)
		}
	}
	return hash.Sum64()
}

// HasClaims reports whether the pod has volumes or devices that may set it apart from others of its shape.
func HasClaims(pod *corev1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Volumes, claims)
}

func claims(volume corev1.Volume) bool {
	return volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil
}

// isDisk reports whether a volume may conflict with one that another pod states inline, or count towards the same limit.
func isDisk(v corev1.Volume) bool {
	return v.GCEPersistentDisk != nil || v.AWSElasticBlockStore != nil || v.ISCSI != nil || v.RBD != nil ||
		v.AzureDisk != nil || v.AzureFile != nil || v.Cinder != nil || v.VsphereVolume != nil || v.PortworxVolume != nil
}
