package main

import (
	"context"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

const (
	namespace = metav1.NamespaceDefault
	// The labels by which binds are counted.
	batchLabel, gangLabel = "batch", "gang"
	rackLabel             = "example.com/rack"

	gpusPerNode, nodesPerRack, zones = 8, 20, 5
)

// A batch is gangs of one shape, each owned by a ReplicaSet, or by a StatefulSet if it is indexed.
type batch struct {
	name           string
	gangs, members int
	// gpus is what each member asks for.
	gpus int
	// queues are dealt out to the gangs in turn.
	queues        []string
	priorityClass string

	onePerHost, spreadOverZones, oneRack bool
	indexed                              bool
	// groupSize, if set, is how many consecutive members share a rack.
	groupSize int
	// running has gang i bound to node i from the start.
	running bool
	// bare leaves out the owners, so that nothing is kept for a pod that goes.
	bare bool
	// finite pods run to completion.
	finite bool
}

func (b batch) pods() int                    { return b.gangs * b.members }
func (b batch) gangName(i int) string        { return b.name + "-" + strconv.Itoa(i) }
func (b batch) podName(i, member int) string { return b.gangName(i) + "-" + strconv.Itoa(member) }
func nodeName(i int) string                  { return fmt.Sprintf("node-%04d", i) }

// A mould makes a batch's objects as the API server would have stored them: it copies samples that have been
// through its defaulting and admission.
type mould struct {
	batch
	contender *contender
	pod       *corev1.Pod
	owner     *appsv1.ReplicaSet
	group     *schedulingv1beta1.PodGroup
}

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func (t *trial) mould(ctx context.Context, b batch) (_ *mould, err error) {
	m := &mould{batch: b, contender: t.contender, pod: b.samplePod(t.contender), owner: &appsv1.ReplicaSet{}}
	m.group = &schedulingv1beta1.PodGroup{Spec: schedulingv1beta1.PodGroupSpec{
		PriorityClassName: b.priorityClass,
		// Muster, too, evicts a minimum whole.
		DisruptionMode: &schedulingv1beta1.DisruptionMode{All: &schedulingv1beta1.AllDisruptionMode{}},
	}}
	sample, client := m.gang(0, b.members), t.cluster.Client
	if m.pod, err = client.CoreV1().Pods(namespace).Create(ctx, sample.pods[0], dryRun); err != nil {
		return nil, err
	}
	if sample.owner != nil {
		if m.owner, err = client.AppsV1().ReplicaSets(namespace).Create(ctx, sample.owner, dryRun); err != nil {
			return nil, err
		}
	}
	if sample.group != nil {
		m.group, err = client.SchedulingV1beta1().PodGroups(namespace).Create(ctx, sample.group, dryRun)
	}
	return m, err
}

func (b batch) samplePod(c *contender) *corev1.Pod {
	gpus := *resource.NewQuantity(int64(b.gpus), resource.DecimalSI)
	restart := corev1.RestartPolicyAlways
	if b.finite {
		restart = corev1.RestartPolicyNever
	}
	return &corev1.Pod{Spec: corev1.PodSpec{
		RestartPolicy:     restart,
		SchedulerName:     c.schedulerName,
		PriorityClassName: b.priorityClass,
		// There is no kubelet to end a deleted pod.
		TerminationGracePeriodSeconds: ptr.To[int64](0),
		Containers: []corev1.Container{{
			Name: "main", Image: "example.com/train:1",
			Resources: corev1.ResourceRequirements{
				Limits: corev1.ResourceList{harness.GPU: gpus},
				Requests: corev1.ResourceList{
					harness.GPU:           gpus,
					corev1.ResourceCPU:    *resource.NewQuantity(int64(4*b.gpus), resource.DecimalSI),
					corev1.ResourceMemory: *resource.NewQuantity(int64(b.gpus)<<35, resource.BinarySI),
				},
			},
		}},
	}}
}

// A gang is the objects of one workload. It has at most one of owner and set, and its group may be nil.
type gang struct {
	name  string
	owner *appsv1.ReplicaSet
	set   *appsv1.StatefulSet
	group *schedulingv1beta1.PodGroup
	pods  []*corev1.Pod
}

func (m *mould) all() []gang {
	gangs := make([]gang, m.gangs)
	for i := range gangs {
		gangs[i] = m.gang(i, m.members)
	}
	return gangs
}

func (m *mould) gang(i, members int) gang {
	g := gang{name: m.gangName(i)}
	template := m.template(g.name)
	if !m.bare {
		g.owner = m.replicaSet(i, members, template)
		template.OwnerReferences = []metav1.OwnerReference{
			*metav1.NewControllerRef(g.owner, appsv1.SchemeGroupVersion.WithKind("ReplicaSet")),
		}
		if m.indexed {
			g.owner, g.set = nil, statefulSetLike(g.owner)
			template.OwnerReferences[0].Kind = "StatefulSet"
		}
		if m.contender.podGroups {
			g.group = m.group.DeepCopy()
			identify(g.group, namespace, g.name)
			g.group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: int32(members)}
			template.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &g.name}
		}
	}
	if m.running {
		template.Spec.NodeName, template.Status.Phase = nodeName(i), corev1.PodRunning
		// As Muster binds it, which would otherwise be busy adding the record.
		template.Annotations = labels.Merge(template.Annotations, labels.Set{v1alpha1.AdmittedQueueAnnotation: m.queueOf(i)})
		if m.bare && len(m.queues) > 0 {
			template.Annotations[v1alpha1.QueueAnnotation] = m.queueOf(i)
		}
	}
	for member := range members {
		pod := *template
		identify(&pod, namespace, m.podName(i, member))
		if m.indexed {
			pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.PodIndexLabel: strconv.Itoa(member)})
		}
		g.pods = append(g.pods, &pod)
	}
	return g
}

func (m *mould) template(gangName string) *corev1.Pod {
	pod := m.pod.DeepCopy()
	pod.Labels = map[string]string{batchLabel: m.name, gangLabel: gangName}
	pod.Spec.NodeName = ""
	siblings := &metav1.LabelSelector{MatchLabels: map[string]string{gangLabel: gangName}}
	if m.onePerHost {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{LabelSelector: siblings, TopologyKey: corev1.LabelHostname},
			},
		}}
	}
	if m.spreadOverZones {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{LabelSelector: siblings, TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule},
		}
	}
	return pod
}

func (m *mould) replicaSet(i, members int, template *corev1.Pod) *appsv1.ReplicaSet {
	owner := m.owner.DeepCopy()
	identify(owner, namespace, m.gangName(i))
	owner.Annotations = map[string]string{v1alpha1.MinMemberAnnotation: strconv.Itoa(members)}
	if len(m.queues) > 0 {
		owner.Annotations[v1alpha1.QueueAnnotation] = m.queueOf(i)
	}
	if m.oneRack {
		owner.Annotations[v1alpha1.TopologyRequiredAnnotation] = rackLabel
	}
	if m.groupSize > 0 {
		owner.Annotations[v1alpha1.GroupSizeAnnotation], owner.Annotations[v1alpha1.GroupTopologyAnnotation] = strconv.Itoa(m.groupSize), rackLabel
	}
	owner.Spec = appsv1.ReplicaSetSpec{
		Replicas: ptr.To(int32(members)),
		Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec},
	}
	owner.Status = appsv1.ReplicaSetStatus{Replicas: int32(members), ObservedGeneration: owner.Generation}
	return owner
}

func statefulSetLike(owner *appsv1.ReplicaSet) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: owner.ObjectMeta,
		Spec: appsv1.StatefulSetSpec{
			Replicas: owner.Spec.Replicas, Selector: owner.Spec.Selector, Template: owner.Spec.Template, PodManagementPolicy: appsv1.ParallelPodManagement,
		},
		Status: appsv1.StatefulSetStatus{Replicas: owner.Status.Replicas, ObservedGeneration: owner.Generation},
	}
}

// placeNode makes a node the i-th of the cluster.
func placeNode(node *corev1.Node, i int) *corev1.Node {
	identify(node, "", nodeName(i))
	rack := i / nodesPerRack
	node.Labels[corev1.LabelHostname] = node.Name
	node.Labels[rackLabel] = "rack-" + strconv.Itoa(rack)
	node.Labels[corev1.LabelTopologyZone] = "zone-" + strconv.Itoa(rack%zones)
	return node
}

func (m *mould) queueOf(gang int) string {
	if len(m.queues) == 0 {
		return v1alpha1.DefaultQueue
	}
	return m.queues[gang%len(m.queues)]
}
