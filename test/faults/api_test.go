package faults

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// failure answers a write in place of the API server.
type failure func(*scene) http.HandlerFunc

func tooManyRequests(s *scene) http.HandlerFunc {
	return refuse(http.StatusTooManyRequests, s.rand.IntN(2) == 0)
}

func internalError(*scene) http.HandlerFunc { return refuse(http.StatusInternalServerError, false) }

func lostReply(s *scene) http.HandlerFunc { return s.proxy.loseReply }

// failNext fails the next n writes of one kind to a workload's pods. The function that it returns waits for the first.
func (s *scene) failNext(n int, v verb, w *workload, fail failure) (struck func()) {
	var seen atomic.Int32
	handler := fail(s)
	s.proxy.setRule(func(request write) http.HandlerFunc {
		if request.verb == v && w.owns(request.pod) && int(seen.Add(1)) <= n {
			return handler
		}
		return nil
	})
	return func() {
		s.eventually(s.t, "a write fails", func(context.Context) error {
			if seen.Load() == 0 {
				return fmt.Errorf("none was made to %s", w.name)
			}
			return nil
		})
	}
}

func onBinds(fail failure) func(*scene) {
	return func(s *scene) {
		start := s.start(v1alpha1.QueueSpec{}, barePods, job, deployment, statefulSet, orderedReady)
		g := start.pauseBetweenBinds()
		struck := s.failNext(1+s.rand.IntN(2), bind, start.w, fail)
		g.open()
		struck()
		start.completesFirst()
	}
}

// onFirstBinds leaves open whether any of the gang is bound.
func onFirstBinds(fail failure) func(*scene) {
	return func(s *scene) {
		start := s.start(v1alpha1.QueueSpec{}, barePods, job, deployment, statefulSet)
		struck := s.failNext(s.size, bind, start.w, fail)
		s.submit(start.w)
		struck()
		s.runs(start.w)
	}
}

// onClaims has the gang ask for devices as an extended resource, for which the scheduler creates the claims itself.
func onClaims(fail failure) func(*scene) {
	return withDevices(func(s *scene) {
		start := s.start(v1alpha1.QueueSpec{}, barePods)
		start.w.class = ""
		start.w.customize = func(_ int, spec *corev1.PodSpec) { spec.Containers[0].Resources.Limits = s.fleet.gpus(gpusPerNode) }
		struck := s.failNext(1+s.rand.IntN(s.size), createClaim, start.w, fail)
		s.submit(start.w)
		struck()
		s.runs(start.w)
	})
}

func onDeletes(fail failure) func(*scene) {
	return func(s *scene) {
		p := s.preemptionWithBystander()
		struck := s.failNext(1+s.rand.IntN(s.size), evict, p.victim, fail)
		s.submit(p.preemptor)
		struck()
		p.finishes()
	}
}

// dropWatches replaces a gang with another of the same name, while the replicas see nothing.
func dropWatches(expire bool) func(*scene) {
	return func(s *scene) {
		start := s.start(v1alpha1.QueueSpec{}, barePods, job, deployment, statefulSet)
		s.runs(s.submit(start.w))
		restore := s.proxy.dropWatches("", expire)
		defer restore()
		s.remove(start.w)
		s.has(s.submit(start.w), s.size, "pending", isPending)
		restore()
		s.runs(start.w)
	}
}
