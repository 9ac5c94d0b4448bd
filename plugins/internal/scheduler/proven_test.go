package scheduler

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	kubemetrics "k8s.io/kubernetes/pkg/scheduler/metrics"

	"muster.dev/muster/plugins/internal/placement"
)

func TestOnlyWhatATrialHasNotSeenIsASurprise(t *testing.T) {
	kubemetrics.Register()
	f, logger := newFixture(t), klog.Background()
	f.nodes = placement.NewNodes(cache.NewEmptySnapshot())
	inner := cache.New(t.Context(), nil, false, false)
	c := &watchedCache{Cache: inner, driver: f.Driver}
	bound := func(name string) *corev1.Pod {
		pod := podOfOneCPU(name)
		pod.Spec.NodeName, pod.Generation = "node", 1
		return pod
	}
	known, other, node := bound("known"), bound("other"), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
	edited := func(edit func(*corev1.Pod)) func() error {
		return func() error {
			pod := known.DeepCopy()
			edit(pod)
			return c.UpdatePod(logger, known, pod)
		}
	}
	if err := inner.AssumePod(logger, known); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		name      string
		happens   func() error
		surprises bool
	}{
		{"an assumed pod is bound", func() error { return c.AddPod(logger, known) }, false},
		{"it runs", edited(func(p *corev1.Pod) { p.Status.Phase = corev1.PodRunning }), false},
		{"it is resized", edited(func(p *corev1.Pod) { p.Generation++ }), true},
		{"it is labelled", edited(func(p *corev1.Pod) { p.Labels = map[string]string{"a": "b"} }), true},
		{"another pod is bound", func() error { return c.AddPod(logger, other) }, true},
		{"it goes", func() error { return c.RemovePod(logger, other) }, true},
		{"another profile assumes one", func() error { return c.AssumePod(logger, other) }, true},
		{"a node comes", func() error { c.AddNode(logger, node); return nil }, true},
		{"it changes", func() error { c.UpdateNode(logger, node, node); return nil }, true},
		{"it is deleted", func() error { return c.RemoveNode(logger, node) }, true},
	} {
		f.surprised.Store(false)
		if err := step.happens(); err != nil || f.surprised.Load() != step.surprises {
			t.Errorf("%s: surprised is %t, with the error %v", step.name, f.surprised.Load(), err)
		}
	}
}
