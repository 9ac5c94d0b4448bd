package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

// scene is the nodes, the queues and the gangs on which one fault is staged. A pod takes a whole node.
type scene struct {
	*run
	t    *testing.T
	rand *rand.Rand
	area string
	// size is that of the gang which the fault strikes.
	size int
	// home is that gang's queue, and away another.
	home, away string
	// homeLimit is in nodes.
	homeLimit int
	fleet     fleet

	nodes     int
	workloads []*workload
}

// stage plays a fault, and then checks what has to hold after any.
func (r *run) stage(t *testing.T, play func(*scene)) {
	area := fmt.Sprint("scene", r.serial.Add(1))
	s := &scene{run: r, t: t, rand: r.random(t.Name()), area: area, home: area + "-home", away: area + "-away"}
	s.size = 3 + s.rand.IntN(4)
	s.fleet = fleet{pool: pick(s.rand, "", area), class: pick(s.rand, "", "", sceneClass)}
	defer s.strike()
	s.leader()
	play(s)

	s.proxy.setRule(nil)
	r.noNodeOverfull(t)
	r.noDeviceGivenTwice(t)
	s.replicasExplainAlike()
	s.nothingIsHeld()
}

// strike leaves the queues, whose status is checked when the run is idle.
func (s *scene) strike() {
	s.t.Logf("%s has gangs of %d on %+v", s.area, s.size, s.fleet)
	s.proxy.setRule(nil)
	s.remove(s.workloads...)
	ctx, ofArea := s.t.Context(), metav1.ListOptions{LabelSelector: areaLabel + "=" + s.area}
	must(s.t, s.cluster.Client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, ofArea))
	must(s.t, s.cluster.Client.ResourceV1().ResourceSlices().DeleteCollection(ctx, metav1.DeleteOptions{}, ofArea))
	must(s.t, s.cluster.Client.CoreV1().PersistentVolumeClaims(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, ofArea))
}

func (s *scene) addNodes(n int) {
	for range n {
		s.nodes++
		s.addNode(s.t, s.area, fmt.Sprintf("%s-node%d", s.area, s.nodes), s.fleet)
	}
}

// addQueues takes the home queue's limit and guarantee, in nodes.
func (s *scene) addQueues(home, away v1alpha1.QueueSpec, limit, guaranteed int) {
	var guarantee corev1.ResourceList
	if guaranteed > 0 {
		guarantee = s.fleet.gpus(guaranteed * gpusPerNode)
	}
	s.homeLimit = limit
	s.fleet.bound(&home, s.fleet.gpus(limit*gpusPerNode), guarantee)
	s.addQueue(s.t, s.area, s.away, away)
	s.addQueue(s.t, s.area, s.home, home)
}

// gang describes a workload of one of those kinds.
func (s *scene) gang(role string, size int, queue, priority string, kinds ...kind) *workload {
	return &workload{
		cluster: s.cluster, kind: pick(s.rand, kinds...), name: s.area + "-" + role, area: s.area,
		queue: queue, priority: priority, size: size, minimum: size, gpus: gpusPerNode, class: s.fleet.class,
	}
}

func (s *scene) submit(w *workload) *workload {
	s.t.Helper()
	s.workloads = append(s.workloads, w)
	must(s.t, w.create(s.t.Context()))
	return w
}

// submitRival adds a pod that fits on any node, and would be served first: its queue has the lowest share.
func (s *scene) submitRival() *workload { return s.submit(s.gang("rival", 1, s.away, high, barePods)) }

func (s *scene) remove(workloads ...*workload) {
	s.t.Helper()
	s.eventually(s.t, "the workloads are gone", func(ctx context.Context) (err error) {
		for _, w := range workloads {
			err = errors.Join(err, w.remove(ctx))
		}
		return err
	})
}

// has waits until exactly n pods of the workload pass the test, and returns them.
func (s *scene) has(w *workload, n int, what string, test func(*corev1.Pod) bool) (pods []corev1.Pod) {
	s.t.Helper()
	s.eventually(s.t, fmt.Sprintf("%s has %d pods %s", w, n, what), func(ctx context.Context) (err error) {
		if watched := s.watched(w, test); watched != n {
			return fmt.Errorf("it has %d", watched)
		}
		if pods, err = w.pods(ctx, test); err == nil && len(pods) != n {
			err = fmt.Errorf("it has %d", len(pods))
		}
		return err
	})
	return pods
}

func (s *scene) runs(w *workload) []corev1.Pod {
	s.t.Helper()
	return s.has(w, w.size, "running", isRunning)
}

// waits waits until all n pods of the workload give that reason.
func (s *scene) waits(w *workload, n int, reason v1alpha1.Reason) []corev1.Pod {
	s.t.Helper()
	return s.has(w, n, "waiting with the reason "+string(reason), func(p *corev1.Pod) bool {
		return isPending(p) && waitOf(p).Reason == string(reason)
	})
}

// untouched checks that these very pods still run.
func (s *scene) untouched(w *workload, pods []corev1.Pod) {
	s.t.Helper()
	now, err := w.pods(s.t.Context(), isRunning)
	must(s.t, err)
	for _, p := range pods {
		if !slices.ContainsFunc(now, func(other corev1.Pod) bool { return other.UID == p.UID }) {
			s.t.Errorf("pod %s was evicted in vain\n%s", p.Name, s.describe(s.t.Context()))
		}
	}
}

func (s *scene) leader() (leader *harness.Scheduler) {
	s.t.Helper()
	s.eventually(s.t, "a replica leads", func(ctx context.Context) (err error) {
		leader, _, err = s.replicas.roles(ctx)
		return err
	})
	return leader
}

// replicasExplainAlike checks that both replicas list the same gangs, and give a cause for each that is pending.
func (s *scene) replicasExplainAlike() {
	s.t.Helper()
	s.eventually(s.t, "both replicas explain every wait alike", func(ctx context.Context) error {
		gangs, err := s.replicas.gangs(ctx)
		for _, g := range gangs {
			if g.Status.Phase == visibilityv1alpha1.Pending && (g.Status.Reason == "" || g.Status.Message == "" || g.Status.Position == 0) {
				return fmt.Errorf("gang %s has the status %+v", g.Name, g.Status)
			}
		}
		if err == nil && !slices.ContainsFunc(gangs, func(g visibilityv1alpha1.Gang) bool { return g.Status.Queue == s.home }) {
			return fmt.Errorf("no gang of queue %s is listed", s.home)
		}
		return err
	})
}

// nothingIsHeld empties the scene, and fills it with gangs to which no hold yields: one takes all of the home
// queue's quota, and the other the nodes that are left.
func (s *scene) nothingIsHeld() {
	s.t.Helper()
	s.remove(s.workloads...)
	s.workloads = nil
	ctx := s.t.Context()
	nodes, err := s.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{
		LabelSelector: areaLabel + "=" + s.area, FieldSelector: "spec.unschedulable=false",
	})
	must(s.t, err)
	size := min(len(nodes.Items), s.homeLimit)
	probes := []*workload{s.submit(s.gang("quota-probe", size, s.home, "", barePods))}
	if rest := len(nodes.Items) - size; rest > 0 {
		probes = append(probes, s.submit(s.gang("node-probe", rest, s.away, "", barePods)))
	}
	for _, probe := range probes {
		s.runs(probe)
	}
}
