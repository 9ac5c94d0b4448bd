package writeback

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"

	"muster.dev/muster/plugins/internal/core/cluster"
)

type request struct{ method, body string }

// fixture is a Writer whose API server keeps the requests, and answers each with the pod that it names.
type fixture struct {
	*Writer
	requestsMu sync.Mutex
	requests   []request
}

// uncounted is as much of a Source as an eviction needs.
type uncounted struct{ Source }

func (uncounted) CountsEvictions(*corev1.Pod) bool { return false }

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	client := &rest.Config{Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
	f.Writer = New(Config{Source: uncounted{}, Client: kubernetes.NewForConfigOrDie(client), Recorder: events.NewFakeRecorder(100)})
	return f
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // The test that reads it fails.
	f.requestsMu.Lock()
	defer f.requestsMu.Unlock()
	f.requests = append(f.requests, request{r.Method, string(body)})
	w.Header().Set("Content-Type", "application/json")
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/ns/pods/"), "/")
	_ = json.NewEncoder(w).Encode(podNamed(name))
}

func (f *fixture) received() []request {
	f.requestsMu.Lock()
	defer f.requestsMu.Unlock()
	return slices.Clone(f.requests)
}

func podNamed(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}}
}

func gangKey(name string) cluster.GangKey {
	return cluster.GangKey{Kind: "gang", Namespace: "ns", Name: name}
}

func mentions(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q lacks %q", text, phrase)
		}
	}
}
