package e2e

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/test/harness"
)

func inParallel() withStatefulSet {
	return func(s *appsv1.StatefulSet) { s.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }
}

func neverReady() blueprintOption { return podAnnotation(harness.ReadyAfterAnnotation, harness.Never) }

// LetBeReady undoes neverReady.
func (c *testCluster) LetBeReady(pod *corev1.Pod) {
	c.t.Helper()
	editObject(c, c.Client.CoreV1().Pods(pod.Namespace), pod.Name, func(p *corev1.Pod) { delete(p.Annotations, harness.ReadyAfterAnnotation) })
}

func TestAnOrderedStatefulSetStartsOnceAllOfItFits(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q"))
	db := c.StatefulSet("db", gangOf(3), gpus(8), in("q"), neverReady())
	c.Waits(db, WaitingForNodes, "2 of 3 pods fit")
	c.NeverBound(db)

	c.Add(nodes(1, gpus(8)))
	first := c.Runs(db, 1)[0]
	c.Reserves("q", gpus(16))
	rival := c.Pod("rival", gpus(8), in("q"))
	c.Waits(rival, WaitingForNodes)

	c.RestartScheduler()
	c.NothingHappens()
	c.LetBeReady(first)
	c.LetBeReady(c.Runs(db, 2)[1])
	c.Runs(db, 3)
	c.NeverBound(rival)
	c.Reserves("q", gpus(0))
}

func TestAPodThatIsNeverReadyLosesTheRoomOfTheRest(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)), queue("q", repairTimeout(3*time.Second)))
	db := c.StatefulSet("db", gangOf(3), gpus(8), in("q"), neverReady())
	c.Runs(db, 1)

	c.Runs(c.Deploy("rival", gangOf(2), gpus(8), in("q")), 2)
	c.HasEvent(db, "RepairTimeout", "1 bound of its minimum of 3")
	c.Runs(db, 1)
	c.Evicted(0, db)
}

const lateStorageClass = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: late}
provisioner: disks.example.com
volumeBindingMode: WaitForFirstConsumer
`

func claimingVolumes() withStatefulSet {
	return func(s *appsv1.StatefulSet) {
		s.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: ptr.To("late"),
				AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:        corev1.VolumeResourceRequirements{Requests: resourceList(amountOf(corev1.ResourceStorage, "1Gi"))},
			},
		}}
	}
}

// Provision plays the provisioner: once a node is chosen for a claim, it makes a volume for it.
func (c *testCluster) Provision(claims ...string) {
	c.t.Helper()
	for _, name := range claims {
		var claim *corev1.PersistentVolumeClaim
		c.Eventually(func() (err error) {
			claim, err = c.Client.CoreV1().PersistentVolumeClaims(c.Namespace).Get(c.ctx, name, metav1.GetOptions{})
			if err == nil && claim.Annotations["volume.kubernetes.io/selected-node"] == "" {
				err = fmt.Errorf("no node is selected for claim %s", name)
			}
			return err
		})
		_, err := c.Client.CoreV1().PersistentVolumes().Create(c.ctx, &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: string(claim.UID)},
			Spec: corev1.PersistentVolumeSpec{
				StorageClassName: "late", AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests,
				ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: name, UID: claim.UID},
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disks.example.com", VolumeHandle: name}},
			},
		}, metav1.CreateOptions{})
		c.Must(err)
	}
}

func TestMembersWithLateVolumesStartTogether(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)), manifest(lateStorageClass))
	db := c.StatefulSet("db", gangOf(3), gpus(8), inParallel(), claimingVolumes())
	c.Provision("data-db-0", "data-db-1")
	c.Waits(db, Starting, "volumes")
	c.NothingHappens()

	c.Provision("data-db-2")
	c.Runs(db, 3)
}

func TestAnOrderedStatefulSetGetsItsVolumesInOrder(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)), manifest(lateStorageClass))
	db := c.StatefulSet("db", gangOf(3), gpus(8), claimingVolumes())
	c.Provision("data-db-0", "data-db-1", "data-db-2")
	c.Runs(db, 3)
}

func TestAVolumeThatNeverComesBlocksNobody(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), manifest(lateStorageClass))
	db := c.StatefulSet("db", gangOf(2), gpus(8), inParallel(), claimingVolumes())
	c.Provision("data-db-0")

	c.Runs(c.Deploy("healthy", gangOf(2), gpus(8)), 2)
	c.NeverBound(db)
}

func TestAStatefulSetRollsAndScalesWithARivalWaiting(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)))
	db := c.StatefulSet("db", replicas(3), minMember("all"), gpus(8))
	c.Runs(db, 3)
	rival := c.Pod("rival", gpus(8))
	c.Waits(rival, WaitingForNodes)

	c.EditStatefulSet(db, func(s *appsv1.StatefulSet) { s.Spec.Template.Labels[revisionLabel] = "b" })
	c.RunsRevision(db, "b", 3)
	c.DeletePod(c.Runs(db, 3)...)
	c.Runs(db, 3)
	c.NeverBound(rival)

	c.Scale(db, 2)
	c.Runs(rival, 1)
}

func TestAMemberWithAnUnboundClaimDoesNotHoldBackItsSiblings(t *testing.T) {
	for _, minimum := range []int{1, 2} {
		t.Run(fmt.Sprint("minimum of ", minimum), func(t *testing.T) {
			c := cluster(t, nodes(3, gpus(8)), manifest(lateStorageClass), noScheduler())
			_, err := c.Client.CoreV1().PersistentVolumeClaims(c.Namespace).Create(c.ctx, &corev1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{Name: "data-db-0"},
				Spec: corev1.PersistentVolumeClaimSpec{
					StorageClassName: ptr.To(""),
					AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					Resources:        corev1.VolumeResourceRequirements{Requests: resourceList(amountOf(corev1.ResourceStorage, "1Gi"))},
				},
			}, metav1.CreateOptions{})
			c.Must(err)
			db := c.StatefulSet("db", replicas(3), minMember(minimum), gpus(8), inParallel(), claimingVolumes())
			c.Has(db, 3)
			c.StartScheduler()
			c.Provision("data-db-1", "data-db-2")
			c.Runs(db, 2)
		})
	}
}
