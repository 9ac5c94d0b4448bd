package promises

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func inPairs(p *corev1.Pod) {
	inGang("g", 2)(p)
	p.Annotations[v1alpha1.GroupSizeAnnotation] = "2"
}

// indexed takes the index from a name such as w3.
func indexed(p *corev1.Pod) { p.Labels[appsv1.PodIndexLabel] = p.Name[1:] }

func byRack(p *corev1.Pod) { p.Annotations[v1alpha1.GroupTopologyAnnotation] = "rack" }

// bindIn binds to a node that is a rack of its own, or in none if that is "none".
func (s *story) bindIn(rack, names string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: rack}}
	if rack != "none" {
		node.Labels = map[string]string{"rack": rack}
	}
	s.write(node)()
	s.change(names, boundIn("q"), func(p *corev1.Pod) { p.Spec.NodeName = rack })
}

func (s *story) setInPairs(replicas int32, policy appsv1.PodManagementPolicyType) {
	set := &appsv1.StatefulSet{ObjectMeta: workload("set", "1"), Spec: appsv1.StatefulSetSpec{Replicas: &replicas, PodManagementPolicy: policy}}
	set.Annotations[v1alpha1.GroupSizeAnnotation] = "2"
	s.write(set)()
}

func TestGroupsStartWhole(t *testing.T) {
	binding := func(left, right string, options ...podOption) func(*story) {
		return func(s *story) {
			s.create("w0 w1 w2 w3 w4 w5", options...)
			s.bindIn("left", left)
			s.bindIn("right", right)
		}
	}
	verdicts{
		"any two groups by count":     {"", binding("w0 w2 w3", "w5", inPairs)},
		"half a surplus group":        {"left 3 pods of its gang running, with groups of 2", binding("w0 w1 w2", "", inPairs)},
		"two groups by index":         {"", binding("w0 w1 w4", "w5", inPairs, indexed)},
		"half a group by index":       {"left 1 pods of group 2 of its gang", binding("w0 w1 w4", "", inPairs, indexed)},
		"a group in each rack":        {"", binding("w0 w3", "w1 w2", inPairs, byRack)},
		"half a group in a rack":      {"1 pods of its gang in rack=right", binding("w0 w1", "w2", inPairs, byRack)},
		"indexed, each in one rack":   {"", binding("w0 w1", "w2 w3", inPairs, indexed, byRack)},
		"indexed, one in two racks":   {"rack=right, although group 1 of its gang runs in left", binding("w0 w1 w2", "w3", inPairs, indexed, byRack)},
		"a role that topology spares": {"", binding("w0", "w1", inPairs, byRack, annotated(v1alpha1.TopologyRolesAnnotation, "decode"))},
		"outside all racks": {"no label rack", func(s *story) {
			s.create("a b", inPairs, byRack)
			s.bindIn("none", "a b")
		}},
		"a plain size is each role's": {"left 1 pods of its role prefill", func(s *story) {
			s.run("p0 d0 d1", serving, annotated(v1alpha1.GroupSizeAnnotation, "2"))
		}},
		"the size of one role": {"", func(s *story) {
			s.run("p0 d0 d1", serving, annotated(v1alpha1.GroupSizeAnnotation, "decode=2"))
		}},
		"a leader outside all racks": {"", func(s *story) {
			s.create("leader", inLeaderWorkerSet("0"), annotated(v1alpha1.GroupSizeAnnotation, "2"), byRack)
			s.bindIn("none", "leader")
		}},
		"after a success": {"", func(s *story) {
			s.run("w0 w1", inPairs, indexed)
			s.change("w0", succeeded)
			s.wait(2 * patience)
			s.run("w2", inPairs, indexed)
		}},
		"OrderedReady, whose next pod is to come": {"", func(s *story) {
			s.setInPairs(2, appsv1.OrderedReadyPodManagement)
			s.run("w0", ownedBy("set"), indexed)
		}},
		"a pod for which no peer will come": {"left 1 pods of group 1", func(s *story) {
			s.setInPairs(3, appsv1.ParallelPodManagement)
			s.run("w0 w1 w2", ownedBy("set"), indexed)
		}},
	}.check(t, WholeOrNothing)
}

func TestGroupsAreRepairedWhole(t *testing.T) {
	repairing := func(lost, rack, bound string) func(*story) {
		return func(s *story) {
			s.create("w0 w1 w2 w3", inPairs, indexed, byRack)
			s.bindIn("left", "w0 w1 w2 w3")
			s.wait(2 * patience)
			s.remove(lost)
			s.wait(2 * patience)
			s.create("x2 x3", inPairs, indexed, byRack)
			s.bindIn(rack, bound)
		}
	}
	verdicts{
		"one member, in its group's rack": {"", repairing("w3", "left", "x3")},
		"one member, elsewhere":           {"runs in left", repairing("w3", "right", "x3")},
		"a whole group, elsewhere":        {"", repairing("w2 w3", "right", "x2 x3")},
		"half of it":                      {"left 1 pods of group 1", repairing("w2 w3", "left", "x2")},
	}.check(t, WholeOrNothing)
}

func TestGroupsAreEvictedWhole(t *testing.T) {
	evicting := func(names string, options ...podOption) func(*story) {
		return func(s *story) {
			s.create("w0 w1 w2 w3 w4 w5", options...)
			s.bindIn("left", "w0 w1 w2 w3")
			s.bindIn("right", "w4 w5")
			s.preempt(names)
		}
	}
	verdicts{
		"any two by count":    {"", evicting("w1 w4", inPairs)},
		"one by count":        {"left 5 pods of its gang running", evicting("w4", inPairs)},
		"a group by index":    {"", evicting("w2 w3", inPairs, indexed)},
		"one and a half":      {"left 1 pods of group 1", evicting("w3 w4 w5", inPairs, indexed)},
		"two in one rack":     {"", evicting("w0 w3", inPairs, byRack)},
		"one too many for it": {"left 1 pods of its gang in rack=right", evicting("w0 w3 w4", inPairs, byRack)},
		"what is left of a group, for its own sake": {"", func(s *story) {
			s.run("w0 w1 w2 w3", inPairs, indexed)
			s.remove("w3")
			s.wait(2 * patience)
			s.create("x3", inPairs, indexed)
			s.evict("w2")
			s.remove("w2")
			s.create("x2", inPairs, indexed)
			s.bind("x2 x3")
		}},
		"after a success": {"", func(s *story) {
			s.run("w0 w1 w2 w3", inPairs, indexed)
			s.change("w0", succeeded)
			s.preempt("w3")
		}},
	}.check(t, NoEvictionInVain)
}
