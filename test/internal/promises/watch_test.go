package promises

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

const lawless = `
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata: {name: q}
spec: {limit: {pods: 0}}
---
apiVersion: v1
kind: Pod
metadata: {name: a, labels: {muster.dev/gang: g}, annotations: {muster.dev/min-member: "2"}}
spec: {schedulerName: muster, containers: [{name: main, image: none}]}
---
apiVersion: v1
kind: Pod
metadata: {name: b, labels: {muster.dev/gang: g}, annotations: {muster.dev/min-member: "2"}}
spec: {schedulerName: muster, containers: [{name: main, image: none}]}
`

func TestWatchCatchesALawlessScheduler(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := harness.Start(ctx, harness.Options{NoControllers: true, NoKubelet: true})
	check(err)
	t.Cleanup(func() { check(cluster.Stop()) })
	observer, err := Watch(ctx, cluster.Config, Options{Lag: 3 * time.Second, Patience: time.Second})
	check(err)

	resume := observer.Pause()
	check(cluster.Apply(ctx, "", []byte(lawless)))
	check(cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{v1alpha1.AdmittedQueueAnnotation: "q"}},
		Target:     corev1.ObjectReference{Name: "node"},
	}, metav1.CreateOptions{}))
	violations, err := observer.Settle(ctx)
	check(err)
	if len(violations) > 0 {
		t.Errorf("got %v during a pause, want nothing", violations)
	}

	resume()
	violations, err = observer.Settle(ctx)
	check(err)
	var got []Promise
	for _, v := range violations {
		got = append(got, v.Promise)
	}
	slices.Sort(got)
	if diff := cmp.Diff([]Promise{LimitIsALimit, EveryWaitExplained, WholeOrNothing}, got); diff != "" {
		t.Errorf("broken promises (-want +got):\n%s", diff)
	}
}
