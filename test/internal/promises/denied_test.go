package promises

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
)

func TestAGuaranteeIsNotDenied(t *testing.T) {
	const denied = "within the guarantee of queue owner"
	node := func(s *story, edit func(*corev1.Node)) {
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Status: corev1.NodeStatus{Allocatable: gpus(2)}}
		n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
		edit(n)
		s.write(n)()
	}
	asksFor := func(queue string) podOption {
		return func(p *corev1.Pod) { p.Annotations[v1alpha1.QueueAnnotation] = queue }
	}
	noRoom := explained(corev1.PodReasonUnschedulable, "needs 2 GPUs")
	// waits has pods a and b borrow the only node, and a gang of two wait for it in a queue that is guaranteed it.
	waits := func(then func(*story), options ...podOption) func(*story) {
		return func(s *story) {
			node(s, func(*corev1.Node) {})
			s.queue("q", "", nil)
			s.guarantee("owner", "", gpus(2))
			s.run("a b")
			s.create("x y", append([]podOption{inGang("g", 2), asksFor("owner"), noRoom}, options...)...)
			then(s)
		}
	}
	onNode := func(edit func(*corev1.Node)) func(*story) { return waits(func(s *story) { node(s, edit) }) }
	with := func(option podOption) func(*story) { return waits(func(*story) {}, option) }
	// inPools has a and b borrow a node of the pool h100, where the waiting gang's queue has these bounds.
	inPools := func(pools ...v1alpha1.PoolQuota) func(*story) {
		return waits(func(s *story) {
			node(s, func(n *corev1.Node) { n.Labels = map[string]string{v1alpha1.PoolLabel: "h100"} })
			q := queue("owner", "", nil)
			if q.Spec.Pools = pools; len(pools[0].Guaranteed) == 0 {
				q.Spec.Guaranteed = gpus(2)
			}
			s.write(q)()
		})
	}
	// claims has a and b borrow the node's two devices, and x and y each ask for one.
	claims := func(edit func(*resourcev1.ExactDeviceRequest)) func(*story) {
		return waits(func(s *story) {
			s.remove("a b")
			node(s, func(n *corev1.Node) { delete(n.Status.Allocatable, gpu) })
			s.allocate("c", "gpu-0")
			s.allocate("d", "gpu-1")
			for _, name := range []string{"x", "y"} {
				claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name), OwnerReferences: controlledBy(name, "Pod")}}
				claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "class", Count: 1}}}
				edit(claim.Spec.Devices.Requests[0].Exactly)
				s.write(claim)()
			}
		}, asking(corev1.ResourceList{}), func(p *corev1.Pod) { p.Spec.ResourceClaims = make([]corev1.PodResourceClaim, 1) })
	}
	verdicts{
		"in its pool":                         {denied, inPools(v1alpha1.PoolQuota{Name: "h100", Guaranteed: gpus(2)})},
		"in a pool that nobody is guaranteed": {denied, inPools(v1alpha1.PoolQuota{Name: "h100"})},
		"above its guarantee in the pool":     {"", inPools(v1alpha1.PoolQuota{Name: "h100", Guaranteed: gpus(1)})},
		"above its limit in the pool":         {"", inPools(v1alpha1.PoolQuota{Name: "h100", Limit: gpus(1)})},
		"its guarantee is in another pool":    {"", inPools(v1alpha1.PoolQuota{Name: "a100", Guaranteed: gpus(2)})},
		"another queue is guaranteed the pool": {"", func(s *story) {
			s.pools("third", v1alpha1.PoolQuota{Name: "h100", Guaranteed: gpus(2)})
			inPools(v1alpha1.PoolQuota{Name: "h100"})(s)
		}},
		"borrowers keep its devices":        {denied, claims(func(*resourcev1.ExactDeviceRequest) {})},
		"it claims more than its guarantee": {"", claims(func(r *resourcev1.ExactDeviceRequest) { r.Count = 2 })},
		"it claims another class":           {"", claims(func(r *resourcev1.ExactDeviceRequest) { r.DeviceClassName = "other" })},
		"it selects among the devices":      {"", claims(func(r *resourcev1.ExactDeviceRequest) { r.Selectors = make([]resourcev1.DeviceSelector, 1) })},
		"borrowers run on":                  {denied, waits(func(*story) {})},
		"borrowers take too long to exit": {denied, waits(func(s *story) {
			s.change("a b", deletedWith(2*maxGrace))
			s.change("x y", explained("WaitingForVictims", "room is reserved"))
		})},
		"more borrowers wait": {denied, waits(func(s *story) { s.create("c", asksFor("q"), noRoom) })},
		"the owner names the queue": {denied, waits(func(s *story) {
			s.remove("x y")
			job := &batchv1.Job{ObjectMeta: workload("job", "2"), Spec: batchv1.JobSpec{Parallelism: ptr.To[int32](2)}}
			job.Annotations[v1alpha1.QueueAnnotation] = "owner"
			s.write(job)()
			s.create("v w", ownedBy("job"), noRoom)
		})},
		"it starts": {"", waits(func(s *story) {
			s.evict("a b")
			s.remove("a b")
			s.change("x y", boundIn("owner"))
		})},
		"a borrower exits within the bound": {"", waits(func(s *story) { s.change("a", deletedWith(maxGrace)) })},
		"above its guarantee":               {"", waits(func(s *story) { s.guarantee("owner", "", gpus(1)) })},
		"the others have a guarantee too":   {"", waits(func(s *story) { s.guarantee("q", "", gpus(1)) })},
		"the others are in its own tree":    {"", waits(func(s *story) { s.queue("q", "owner", nil) })},
		"a rival with a guarantee":          {"", waits(func(s *story) { s.create("z", asksFor("owner"), noRoom) })},
		"another scheduler's pod": {"", waits(func(s *story) {
			s.remove("a")
			s.create("c", foreign, boundIn(""))
		})},
		"a cordoned node":      {"", onNode(func(n *corev1.Node) { n.Spec.Unschedulable = true })},
		"a node with no slots": {"", onNode(func(n *corev1.Node) { n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("2") })},
		"an unreachable node": {"", onNode(func(n *corev1.Node) {
			n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		})},
		"it selects other nodes": {"", with(func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"pool": "other"} })},
		"it never preempts":      {"", with(func(p *corev1.Pod) { p.Spec.PreemptionPolicy = ptr.To(corev1.PreemptNever) })},
		"it needs a topology":    {"", with(func(p *corev1.Pod) { p.Annotations[v1alpha1.TopologyRequiredAnnotation] = "rack" })},
		"its queue is suspended": {"", with(explained("QueueSuspended", "the queue is suspended"))},
	}.check(t, GuaranteeIsAGuarantee)
}
