package faults

import (
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
)

// nodeLoss takes a node out of use.
type nodeLoss func(s *scene, node string)

func deleteNode(s *scene, node string) {
	must(s.t, s.cluster.Client.CoreV1().Nodes().Delete(s.t.Context(), node, metav1.DeleteOptions{}))
}

func cordonNode(s *scene, node string) {
	_, err := s.cluster.Client.CoreV1().Nodes().Patch(s.t.Context(), node,
		types.MergePatchType, []byte(`{"spec": {"unschedulable": true}}`), metav1.PatchOptions{})
	must(s.t, err)
}

// underAPreemptor leaves the victim on the lost node terminating, so the preemptor starts only if its plan moves.
func underAPreemptor(lose nodeLoss) func(*scene) {
	return func(s *scene) {
		p := s.preemption(s.size, pick(s.rand, lastingRights...))
		p.pauseWhileVictimsTerminate()
		lose(s, p.victims[0].Spec.NodeName)
		s.addNodes(1)
		p.exit(p.victims[1:]...)
		s.runs(p.preemptor)
	}
}

// underABind fails the binds to the lost node, which the API server would accept.
func underABind(lose nodeLoss) func(*scene) {
	return func(s *scene) {
		start := s.start(v1alpha1.QueueSpec{}, barePods, job, deployment, statefulSet, orderedReady)
		g := start.pauseBetweenBinds()
		lost := g.holding()[0].node
		lose(s, lost)
		s.proxy.setRule(func(request write) http.HandlerFunc {
			if request.node == lost {
				return internalError(s)
			}
			return nil
		})
		g.open()
		s.addNodes(1)
		start.completesFirst()
	}
}

// deleteMemberAtTheBarrier keeps a placed gang at the barrier with a volume that never comes.
func deleteMemberAtTheBarrier(s *scene) {
	start := s.start(v1alpha1.QueueSpec{}, barePods)
	claims := s.cluster.Client.CoreV1().PersistentVolumeClaims(namespace)
	_, err := claims.Create(s.t.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: s.area, Labels: map[string]string{areaLabel: s.area}},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new("never-provisioned"),
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}, metav1.CreateOptions{})
	must(s.t, err)
	start.w.customize = func(member int, spec *corev1.PodSpec) {
		if member == 0 {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: s.area}}
			spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		}
	}
	s.submit(start.w)
	s.eventually(s.t, "the scheduler asks for the volume", func(ctx context.Context) error {
		claim, err := claims.Get(ctx, s.area, metav1.GetOptions{})
		if err == nil && claim.Annotations["volume.kubernetes.io/selected-node"] == "" {
			return errors.New("its claim has no node")
		}
		return err
	})

	members := s.has(start.w, s.size, "pending", isPending)
	must(s.t, s.cluster.RemovePod(s.t.Context(), &members[s.rand.IntN(2)]))
	s.runs(s.submit(s.gang("next", s.size, s.home, low, barePods)))
	s.waits(start.w, s.size-1, v1alpha1.WaitingForMembers)
}

func (s *start) deleteMemberBetweenBinds() {
	g := s.pauseBetweenBinds()
	must(s.t, s.cluster.Client.CoreV1().Pods(namespace).Delete(s.t.Context(), g.holding()[0].pod, metav1.DeleteOptions{}))
	g.open()
}

func deleteMemberThatIsReplaced(s *scene) {
	start := s.start(v1alpha1.QueueSpec{}, deployment, statefulSet, orderedReady)
	start.deleteMemberBetweenBinds()
	start.completesFirst()
}

func deleteMemberForGood(s *scene) {
	start := s.start(v1alpha1.QueueSpec{RepairTimeout: &metav1.Duration{Duration: time.Second}}, barePods)
	start.deleteMemberBetweenBinds()
	s.has(start.w, 0, "bound", wasBound)
	s.runs(start.rival)
	s.runs(s.submit(s.gang("next", s.size-1, s.home, low, barePods)))
}

// ordinaryPod has the default scheduler fill that node.
func (s *scene) ordinaryPod(node, priority string) (*workload, []corev1.Pod) {
	w := s.gang("ordinary", 1, "", priority, barePods)
	w.customize = func(_ int, spec *corev1.PodSpec) {
		spec.SchedulerName, spec.NodeSelector[corev1.LabelHostname] = corev1.DefaultSchedulerName, node
	}
	return w, s.runs(s.submit(w))
}

func takePlannedRoom(s *scene) {
	p := s.preemption(s.size, pick(s.rand, lastingRights...))
	p.pauseWhileVictimsTerminate()
	p.exit(p.victims[0])
	ordinary, pods := s.ordinaryPod(p.victims[0].Spec.NodeName, intruding)
	p.exit(p.victims[1:]...)
	waiting := s.size
	if p.preemptor.kind == orderedReady {
		waiting = 1
	}
	s.waits(p.preemptor, waiting, corev1.PodReasonUnschedulable)
	s.addNodes(1)
	s.runs(p.preemptor)
	s.untouched(ordinary, pods)
}

func evictOneMember(s *scene) {
	s.fleet.class = "" // kube-scheduler does not preempt for devices.
	start := s.start(v1alpha1.QueueSpec{}, deployment, statefulSet, orderedReady)
	members := s.runs(s.submit(start.w))
	start.rival = s.submitRival()
	s.ordinaryPod(members[0].Spec.NodeName, evicting)
	s.waits(start.w, 1, corev1.PodReasonUnschedulable)
	s.addNodes(1)
	start.completesFirst()
	s.untouched(start.w, members[1:])
}
