package faults

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// crash is a fault that a replica may not survive.
type crash func(*scene)

func (s *scene) killLeader() {
	leader := s.leader()
	s.replicas.stopped[leader] = true
	leader.Kill()
}

func kill(s *scene) {
	s.killLeader()
	must(s.t, s.replicas.vacateLease(s.t.Context()))
}

func terminate(s *scene) {
	leader := s.leader()
	s.replicas.stopped[leader] = true
	ctx, cancel := context.WithTimeout(s.t.Context(), *patience)
	defer cancel()
	must(s.t, leader.Terminate(ctx))
	if !leader.State().Success() {
		s.t.Errorf("the leader answered SIGTERM with %s:\n%s", leader.State(), leader.LogTail(20))
	}
}

// depose has the follower take over while the old leader's process still runs.
func depose(s *scene) {
	leader := s.leader()
	must(s.t, s.replicas.giveLease(s.t.Context(), "nobody"))
	select {
	case <-leader.Exited():
	case <-time.After(*patience):
		s.t.Fatal("the leader runs on without its lease")
	}
}

// withDevices is for a fault that finds claims allocated to pods which are not bound.
func withDevices(play func(*scene)) func(*scene) {
	return func(s *scene) {
		s.fleet.class = sceneClass
		play(s)
	}
}

func restartAPIServer(s *scene) {
	for _, observer := range s.observers() {
		defer observer.Pause()()
	}
	must(s.t, s.cluster.APIServer.Restart(s.t.Context()))
}

func betweenBinds(strike crash) func(*scene) {
	return func(s *scene) {
		start := s.start(v1alpha1.QueueSpec{}, barePods, job, deployment, statefulSet, orderedReady)
		g := start.pauseBetweenBinds()
		strike(s)
		g.open()
		start.completesFirst()
	}
}

// killWhileAWatchLags gives the next leader a partly bound gang whose owner it has not heard of. Each watch
// has a back-off of its own, so that happens after the API server has restarted.
func killWhileAWatchLags(s *scene) {
	s.fleet = fleet{} // The test's own bind records no pool, and allocates no devices.
	start := s.start(v1alpha1.QueueSpec{}, orderedReady)
	restore := s.proxy.dropWatches("statefulsets", false)
	defer restore()
	first := s.has(s.submit(start.w), 1, "pending", isPending)[0]
	s.killLeader()
	// The proxy cannot tell the replicas apart, so this is the bind that the last leader would have made.
	must(s.t, s.cluster.Client.CoreV1().Pods(namespace).Bind(s.t.Context(), &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: first.Name, Annotations: map[string]string{v1alpha1.AdmittedQueueAnnotation: s.home}},
		Target:     corev1.ObjectReference{Kind: "Node", Name: s.area + "-node1"},
	}, metav1.CreateOptions{}))
	start.rival = s.submitRival()
	must(s.t, s.replicas.vacateLease(s.t.Context()))
	time.Sleep(watchLag)
	restore()
	start.completesFirst()
}

// watchLag is longer than a replica takes to notice a vacant lease, and shorter than it waits for an owner.
const watchLag = 4 * time.Second

func betweenEvictions(strike crash) func(*scene) {
	return func(s *scene) {
		p := s.preemptionWithBystander()
		// All of a gang's victims are marked before the first is deleted, so the leader can die in either phase.
		passed, phase := 1+s.rand.IntN(s.size-1), pick(s.rand, mark, evict)
		g := s.proxy.holdAfter(passed, p.victim, phase)
		defer g.open()
		s.submit(p.preemptor)
		if phase == evict {
			s.has(p.victim, passed, "terminating", isTerminating)
		}
		s.awaitHeld(g)
		strike(s)
		g.open()
		p.finishes()
	}
}

func whileVictimsTerminate(strike crash) func(*scene) {
	return func(s *scene) {
		p := s.preemptionWithBystander()
		p.pauseWhileVictimsTerminate()
		strike(s)
		s.leader()
		p.finishes()
	}
}

// besideTheCrowd strikes at whatever the crowd is doing, with a running gang that has to stay.
func besideTheCrowd(strike crash) func(*scene) {
	return func(s *scene) {
		start := s.start(v1alpha1.QueueSpec{}, barePods, job, deployment, statefulSet, orderedReady)
		pods := s.runs(s.submit(start.w))
		strike(s)
		// There is a node for the next gang, so only the charge that was rebuilt keeps it back.
		s.addNodes(1)
		s.waits(s.submit(s.gang("next", 1, s.home, middle, barePods)), 1, v1alpha1.WaitingForQuota)
		s.untouched(start.w, pods)
	}
}
