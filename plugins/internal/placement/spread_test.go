package placement

import (
	"context"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"pgregory.net/rapid"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
)

// member is a pod of the app with that index among its labels.
func (b *bench) member(app string, index int, edit func(*corev1.PodSpec)) *cluster.Pod {
	p := b.pod(1, 0, edit)
	p.Object.Labels = map[string]string{"app": app, "index": strconv.Itoa(index)}
	return p
}

func (b *bench) run(p *cluster.Pod, node string) {
	p.Object.Spec.NodeName = node
	b.must(b.cache.AddPod(klog.Background(), p.Object))
	b.nodes.Touch(node)
}

func (b *bench) nominate(p *cluster.Pod, node string) {
	p.Object.Spec.SchedulerName, p.Object.Status.NominatedNodeName = corev1.DefaultSchedulerName, node
	b.must(b.pods.Add(p.Object))
	b.queue.Add(b.ctx, p.Object)
}

func repelling(selector *metav1.LabelSelector, key string) func(*corev1.PodSpec) {
	return func(s *corev1.PodSpec) {
		s.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selector, TopologyKey: key}},
		}}
	}
}

var (
	topologyKeys = rapid.SampledFrom([]string{"zone", "zone", "rack", corev1.LabelHostname})
	selectors    = rapid.SampledFrom([]*metav1.LabelSelector{
		sameApp, sameApp, sameApp, nil, {}, {MatchLabels: map[string]string{"app": "a", "index": "1"}},
		{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "index", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"2"}}}},
	})
	policies = rapid.SampledFrom([]*corev1.NodeInclusionPolicy{nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore)})

	spreads = rapid.Custom(func(t *rapid.T) corev1.TopologySpreadConstraint {
		return corev1.TopologySpreadConstraint{
			WhenUnsatisfiable: corev1.DoNotSchedule, TopologyKey: topologyKeys.Draw(t, "key"), LabelSelector: selectors.Draw(t, "selector"),
			MaxSkew:            rapid.SampledFrom([]int32{1, 1, 2}).Draw(t, "maxSkew"),
			MinDomains:         rapid.SampledFrom([]*int32{nil, nil, new(int32(3))}).Draw(t, "minDomains"),
			MatchLabelKeys:     rapid.SampledFrom([][]string{nil, nil, nil, {"index"}}).Draw(t, "matchLabelKeys"),
			NodeAffinityPolicy: policies.Draw(t, "affinityPolicy"), NodeTaintsPolicy: policies.Draw(t, "taintsPolicy"),
		}
	})
	templates = rapid.Custom(func(t *rapid.T) func(*corev1.PodSpec) {
		constraints, repels := rapid.SliceOfN(spreads, 0, 2).Draw(t, "spread"), rapid.IntRange(0, 3).Draw(t, "repels") == 3
		repel := repelling(selectors.Draw(t, "repelled"), topologyKeys.Draw(t, "from"))
		selector := rapid.SampledFrom([]map[string]string{nil, nil, {"rack": "1"}}).Draw(t, "nodeSelector")
		return func(s *corev1.PodSpec) {
			if s.TopologySpreadConstraints, s.NodeSelector = constraints, selector; repels {
				repel(s)
			}
		}
	})
)

func (b *bench) editNode(t *rapid.T, before *corev1.Node) {
	node := before.DeepCopy()
	for _, key := range []string{"zone", "rack"} {
		if node.Labels[key] = rapid.SampledFrom([]string{"1", "1", "2", "2", "", "none"}).Draw(t, key); node.Labels[key] == "none" {
			delete(node.Labels, key)
		}
	}
	node.Spec.Taints = rapid.SampledFrom([][]corev1.Taint{nil, nil, nil, {{Key: "x", Effect: "NoSchedule"}}}).Draw(t, "taints")
	b.cache.UpdateNode(klog.Background(), before, node)
	b.nodes.Touch(node.Name)
}

func TestSpreadAndAntiAffinityHoldAsIfEveryMemberCountedAllPods(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		b := newBench(ctx, t)
		for range rapid.IntRange(4, 16).Draw(t, "nodes") {
			b.addNode(16, 0, "1")
		}
		b.trial()
		for _, info := range b.nodes.infos {
			b.editNode(t, info.Node())
		}
		few := rapid.SliceOfN(templates, 3, 3).Draw(t, "templates")
		for range 30 {
			trial, app, template := b.trial(), rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "app"), rapid.SampledFrom(few).Draw(t, "template")
			var last *cluster.Pod
			var node string
			for index := range rapid.IntRange(1, 6).Draw(t, "members") {
				last = b.member(app, index, template)
				scores, _ := b.naive(last.Object)
				node = place(trial, last)
				if _, fits := scores[node]; fits != (len(scores) > 0) || fits != (node != "") {
					t.Fatalf("member %d went to %q, but kube-scheduler's scores are %v", index, node, scores)
				}
			}
			if trial.Undo(0); node != "" {
				b.run(last, node)
			}
			changed := rapid.SampledFrom(b.nodes.infos).Draw(t, "node").Node()
			if rapid.IntRange(0, 5).Draw(t, "a node comes") == 5 {
				b.addNode(16, 0, "0")
			}
			if rapid.Bool().Draw(t, "a node changes") {
				b.editNode(t, changed)
			}
		}
	})
}

func TestSpreadCountsOneNodeOfEachKindAndThoseWithSiblings(t *testing.T) {
	b := newBench(t.Context(), t)
	for i := range 30 {
		b.addNode(8, 8, strconv.Itoa(i/10))
	}
	b.addNode(8, 8, "0", corev1.Taint{Key: "x", Effect: corev1.TaintEffectNoSchedule})
	b.run(b.member("a", 0, nil), "node-30")
	b.run(b.member("b", 0, nil), "node-29")
	m := b.trial().member(fit.Wish{Pod: b.member("a", 1, func(s *corev1.PodSpec) {
		s.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: "zone", WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: sameApp},
			{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: sameApp},
		}
	})})
	if counted := m.nodesToCount(); m.profile.spread == nil || len(counted) != 5 {
		t.Errorf("the plugin %v counts %d nodes, want one of each zone, the tainted one and the sibling's", m.profile.spread, len(counted))
	}
}

func TestIndexedMembersShareOneCountUnlessAPodSelectsByTheIndex(t *testing.T) {
	b := newBench(t.Context(), t)
	for range 3 {
		b.addNode(8, 8, "a")
	}
	apart := repelling(sameApp, corev1.LabelHostname)
	trial := b.trial()
	if place(trial, b.member("a", 0, apart)); !trial.last.serves(b.member("a", 1, apart)) {
		t.Error("the second member needs a count of its own")
	}
	trial.Undo(0)

	picky := b.member("b", 0, repelling(&metav1.LabelSelector{MatchLabels: map[string]string{"index": "2"}}, "zone"))
	b.run(picky, "node-1")
	trial = b.trial()
	trial.Vacate(picky, "node-1")
	if place(trial, b.member("a", 1, apart)) == "" || place(trial, b.member("a", 2, apart)) == "" {
		t.Error("a pod that has gone keeps a member out")
	}
	trial.Undo(0)
	if second, third := place(trial, b.member("a", 1, apart)), place(trial, b.member("a", 2, apart)); second == "" || third != "" {
		t.Errorf("the members went to %q and %q, but a pod keeps the last out of the zone", second, third)
	}
}

func TestANominatedPodRepelsOnlyTheMemberWithTheIndexThatItSelects(t *testing.T) {
	for index, want := range []string{"node-2 node-1", "node-1 node-3"} {
		b := newBench(t.Context(), t)
		for _, cpus := range []int{64, 8, 4} {
			b.addNode(cpus, 0, "a")
		}
		nominee := b.member("b", 0, repelling(&metav1.LabelSelector{MatchLabels: map[string]string{"index": strconv.Itoa(index)}}, corev1.LabelHostname))
		b.nominate(nominee, []string{"node-1", "node-2"}[index])
		trial, apart := b.trial(), repelling(sameApp, corev1.LabelHostname)
		if got := place(trial, b.member("a", 0, apart)) + " " + place(trial, b.member("a", 1, apart)); got != want {
			t.Errorf("with member %d repelled, they went to %q, want %q", index, got, want)
		}
	}
}
