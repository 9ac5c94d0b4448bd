package optional

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"muster.dev/muster/plugins/internal/core/cluster"
)

// server has one group, whose flocks have a scale. It leaves the requests for objects to the handler.
func server(t *testing.T, objects http.HandlerFunc) *rest.Config {
	t.Helper()
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/apis":
			_, _ = fmt.Fprint(w, `{"groups": [{"versions": [{"groupVersion": "example.com/v1"}]}]}`)
		case "/apis/example.com/v1":
			_, _ = fmt.Fprint(w, `{"resources": [{"name": "flocks", "kind": "Flock", "namespaced": true}, {"name": "flocks/scale"}]}`)
		default:
			objects(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return &rest.Config{Host: s.URL, QPS: -1}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
		t.Fatalf("never %s", what)
	}
}

func TestAKindThatCannotBeListedHoldsUpOnlyItsOwnGangs(t *testing.T) {
	example := schema.GroupVersion{Group: "example.com", Version: "v1"}
	hanging, rare := example.WithResource("flocks"), example.WithResource("herds")
	var hangs, askedForRare atomic.Bool
	config := server(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, rare.Resource) {
			askedForRare.Store(true)
			w.WriteHeader(http.StatusForbidden)
			return
		}
		hangs.Store(true)
		<-r.Context().Done()
	})
	w := NewWatcher(Config{
		Resources: []Resource{{GroupVersionResource: hanging}, {GroupVersionResource: rare, OnDemand: true}},
		Client:    dynamic.NewForConfigOrDie(config), Discovery: discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient(),
		Switched: func() {}, Answered: func([]cluster.GangKey) {},
	})
	go w.Run(t.Context())
	eventually(t, "a list began", hangs.Load)
	if w.Awaited() || askedForRare.Load() {
		t.Fatalf("with no gang, awaited is %t and a kind on demand was requested: %t", w.Awaited(), askedForRare.Load())
	}

	stuck, other := cluster.GangKey{Name: "stuck"}, cluster.GangKey{Name: "other"}
	if w.Unavailable(hanging, stuck) || w.Unavailable(rare, other) {
		t.Fatal("a gang is answered before a look")
	}
	eventually(t, "the other gang was answered", func() bool { return w.Unavailable(rare, other) })
	if w.Unavailable(hanging, stuck) || !w.Awaited() {
		t.Fatal("the other gang was answered only after the list was given up")
	}
	w.Forget(stuck)
	eventually(t, "nothing was awaited", func() bool { return !w.Awaited() })
}

func TestOneNamespacesOwnersHoldUpNoOthers(t *testing.T) {
	var hanging atomic.Int32
	config := server(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/namespaces/quiet/") {
			_, _ = fmt.Fprint(w, `{"metadata": {"uid": "u"}, "spec": {"replicas": 3}}`)
			return
		}
		hanging.Add(1)
		<-r.Context().Done()
	})
	scales := NewScales(t.Context(), discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient(), func(cluster.GangKey) {})
	ref := &metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Flock"}
	for i := range 1000 {
		scales.Read(cluster.GangKey{Namespace: "loud", Name: fmt.Sprint("x", i), UID: "u"}, ref, 1)
	}
	eventually(t, "a read began", func() bool { return hanging.Load() > 0 })

	quiet := cluster.GangKey{Namespace: "quiet", Name: "x", UID: "u"}
	for range 2 {
		eventually(t, "the scale was read", func() bool { return scales.Read(quiet, ref, 1).Replicas == 3 })
		scales.Forget(quiet)
	}
	if n := hanging.Load(); n != 1 {
		t.Errorf("one namespace has made %d requests at once", n)
	}
}
