package writeback

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"muster.dev/muster/plugins/internal/core/effect"
)

func TestManyPodsGetTheirRecordsAFewAtATime(t *testing.T) {
	const pods = 100
	var (
		written  sync.WaitGroup
		underway atomic.Int32
	)
	written.Add(pods)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if n := underway.Add(1); n > parallelRecords {
			t.Errorf("%d records are being written at once", n)
		}
		time.Sleep(time.Millisecond)
		underway.Add(-1)
		written.Done()
	}))
	defer server.Close()
	w := New(Config{Client: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})})
	for i := range pods {
		w.records.Add(effect.Charge{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: fmt.Sprint("pod-", i)}}, Queue: "q"})
	}
	w.writeRecords(t.Context())
	written.Wait()
}
