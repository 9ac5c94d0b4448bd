package promises

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
)

func inPool(name string) podOption {
	return func(p *corev1.Pod) { p.Annotations[v1alpha1.AdmittedPoolAnnotation] = name }
}

func (s *story) pools(name string, pools ...v1alpha1.PoolQuota) {
	q := queue(name, "", nil)
	q.Spec.Pools = pools
	s.write(q)()
}

// allocate gives the pods one claim with one device, of a class that counts as a GPU.
func (s *story) allocate(pods, device string) { s.allocateIn("q", pods, device) }

func (s *story) allocateIn(queue, pods, device string) {
	s.write(&resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "class"}, Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: new(string(gpu))}})()
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{UID: types.UID(pods)}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "r", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "class"}}}
	claim.Status.Allocation = &resourcev1.AllocationResult{}
	claim.Status.Allocation.Devices.Results = []resourcev1.DeviceRequestAllocationResult{{Request: "r", Device: device}}
	for name := range strings.FieldsSeq(pods) {
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{UID: types.UID(name)})
	}
	s.write(claim)()
	s.create(pods, asking(corev1.ResourceList{}))
	s.change(pods, boundIn(queue))
}

// siblings makes the queues left and right below org.
func (s *story) siblings(together, each int64) {
	s.queue("org", "", gpus(together))
	s.queue("left", "org", gpus(each))
	s.queue("right", "org", gpus(each))
}

func TestLimitsInPoolsAndOnDevices(t *testing.T) {
	verdicts{
		"past a pool's limit": {"to 2 of nvidia.com/gpu in pool x", func(s *story) {
			s.pools("q", v1alpha1.PoolQuota{Name: "x", Limit: gpus(1)})
			s.run("a b", inPool("x"))
		}},
		"in another pool": {"", func(s *story) {
			s.pools("q", v1alpha1.PoolQuota{Name: "x", Limit: gpus(1)})
			s.run("a", inPool("x"))
			s.run("b", inPool("y"))
		}},
		"two devices": {"to 2 of nvidia.com/gpu", func(s *story) {
			s.queue("q", "", gpus(1))
			s.allocate("a", "first")
			s.allocate("b", "second")
		}},
		"one device for three pods, and then another": {"", func(s *story) {
			s.queue("q", "", gpus(1))
			s.allocate("a b", "first")
			s.allocate("c", "first")
			s.remove("a b c")
			s.allocate("d", "second")
		}},
		"a shared device outlasts its first user": {"to 2 of nvidia.com/gpu", func(s *story) {
			s.queue("q", "", gpus(1))
			s.allocate("a b", "first")
			s.remove("a")
			s.allocate("c", "second")
		}},
		"two queues share a device, which their parent counts once": {"", func(s *story) {
			s.siblings(1, 1)
			s.allocateIn("left", "a", "first")
			s.allocateIn("right", "b", "first")
			s.queue("org", "", gpus(0))
			s.wait(patience)
			s.remove("a")
			s.allocateIn("left", "c", "first")
		}},
		"the parent still counts it when one of them has gone": {"queue org to 2 of nvidia.com/gpu", func(s *story) {
			s.siblings(1, 1)
			s.allocateIn("left", "a", "first")
			s.allocateIn("right", "b", "first")
			s.remove("a")
			s.allocateIn("left", "c", "second")
		}},
		"each of them pays for it": {"queue right to 2 of nvidia.com/gpu", func(s *story) {
			s.siblings(2, 1)
			s.allocateIn("left", "a", "first")
			s.allocateIn("right", "b", "second")
			s.allocateIn("right", "c", "first")
		}},
	}.check(t, LimitIsALimit)
}

func TestThePoolIsOnRecord(t *testing.T) {
	node := func(s *story, pool string) {
		s.write(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{v1alpha1.PoolLabel: pool}}})()
	}
	verdicts{
		"no record": {`on a node of the pool "x"`, func(s *story) {
			node(s, "x")
			s.run("a")
		}},
		"the node's": {"", func(s *story) {
			node(s, "x")
			s.run("a", inPool("x"))
		}},
		"relabelled just before": {"", func(s *story) {
			node(s, "x")
			node(s, "y")
			s.run("a", inPool("x"))
		}},
	}.check(t, CrashLosesNothing)
}

func TestAGuaranteeInAPoolProtectsOnlyThere(t *testing.T) {
	reclaimedIn := func(pool string) func(*story) {
		return func(s *story) {
			s.pools("q", v1alpha1.PoolQuota{Name: "x", Guaranteed: gpus(1)})
			s.pools("owner", v1alpha1.PoolQuota{Name: pool, Guaranteed: gpus(1)})
			s.run("a", inPool(pool))
			s.reclaim("a")
		}
	}
	verdicts{"there": {"was within its guarantee", reclaimedIn("x")}, "elsewhere": {"", reclaimedIn("y")}}.check(t, GuaranteeIsAGuarantee)
}
