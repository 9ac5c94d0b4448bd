package scheduler

import (
	"encoding/json"
	"iter"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/workload"
)

func TestANewLeaderAwaitsEveryPodThatItHasListedUnlessThatGoes(t *testing.T) {
	f := newFixture(t)
	version := func(name, version string) corev1.Pod {
		pod := podOfOneCPU(name)
		pod.ResourceVersion = version
		return *pod
	}
	hear := func(pod corev1.Pod) {
		f.update(func() { f.state.SetPod(workload.Pod(&pod, workload.Place{Gang: gangKey(pod.Name)})) })
	}
	late, gone, newest := version("late", "2"), version("gone", "3"), version("newest", "4")
	hear(version("late", "1"))
	hear(newest)
	lists := 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		list := corev1.PodList{Items: []corev1.Pod{late, gone, newest}}
		if lists++; lists > 1 {
			hear(late)
			list.Items = []corev1.Pod{version("late", "5"), newest, version("later", "6")}
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(list); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	f.writer, f.args["muster"] = kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}), args{}
	if err := f.catchUp(t.Context()); err != nil || !f.knows(&late) {
		t.Errorf("the late pod is known: %t, with the error %v", f.knows(&late), err)
	}
}

type closable struct{ queue.SchedulingQueue }

func (closable) Close() {}

func TestALeaderThatHasLostItsLeaseStopsItsWritesAndTakesNoTurn(t *testing.T) {
	f := newFixture(t)
	f.gang("waiting", 1, 1)
	l := &line{SchedulingQueue: closable{}, driver: f.Driver}
	l.Close()
	if entity, err := l.next(klog.Background()); entity != nil || err != nil {
		t.Errorf("the next cycle is for %v, with the error %v", entity, err)
	}
	if f.term.Err() == nil {
		t.Error("the context of its writes has not ended")
	}
}

func TestANewLeaderAwaitsTheQueueOfAGangThatHasJustBeenBound(t *testing.T) {
	f := newFixture(t)
	f.state = engine.New(func(cluster.GangKey, iter.Seq[*cluster.Pod]) cluster.GangSpec {
		return cluster.GangSpec{Queue: "late", Minimum: 2, Desired: -1}
	})
	synctest.Test(t, func(t *testing.T) {
		f.gang("half-bound", 1, 2, running)
		f.gang("half-bound", 1, 2)
		var done atomic.Bool
		go func() {
			f.awaitOwners(t.Context())
			done.Store(true)
		}()
		if time.Sleep(ownerPatience / 2); done.Load() {
			t.Error("it did not wait for the queue")
		}
		f.update(func() { f.state.SetQueue(quota.DefaultSpec("late")) })
		if time.Sleep(2 * syncPoll); !done.Load() {
			t.Error("it still waits, though the queue is known")
		}
	})
}
