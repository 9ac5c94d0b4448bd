package placement

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"pgregory.net/rapid"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/resource"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

const gpu = "nvidia.com/gpu"

// bench is kube-scheduler's default profile on a cache of its own.
type bench struct {
	t       rapid.TB
	ctx     context.Context
	cache   cache.Cache
	queue   queue.SchedulingQueue
	pods    toolscache.Store
	plugins framework.Framework
	nodes   *Nodes
	serial  int
}

func newBench(ctx context.Context, t rapid.TB) *bench {
	client := fake.NewClientset()
	informers := scheduler.NewInformerFactory(client, 0, nil)
	sched, err := scheduler.New(ctx, client, informers, nil,
		func(string) events.EventRecorderLogger { return &events.FakeRecorder{} })
	if err != nil {
		t.Fatal(err)
	}
	plugins := sched.Profiles[corev1.DefaultSchedulerName]
	return &bench{
		t: t, ctx: ctx, cache: sched.Cache, queue: sched.SchedulingQueue, pods: informers.Core().V1().Pods().Informer().GetStore(),
		plugins: plugins, nodes: NewNodes(plugins.SnapshotSharedLister().(*cache.Snapshot)),
	}
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func quantities(cpus, gpus int) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *apiresource.NewQuantity(int64(cpus), apiresource.DecimalSI), gpu: *apiresource.NewQuantity(int64(gpus), apiresource.DecimalSI)}
}

func (b *bench) addNode(cpus, gpus int, zone string, taints ...corev1.Taint) {
	b.serial++
	name := fmt.Sprintf("node-%d", b.serial)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, "zone": zone}}}
	node.Spec.Taints, node.Status.Allocatable = taints, quantities(cpus, gpus)
	node.Status.Allocatable[corev1.ResourcePods] = apiresource.MustParse("110")
	b.cache.AddNode(klog.Background(), node)
	b.nodes.Reset()
}

func (b *bench) pod(cpus, gpus int, edit func(*corev1.PodSpec)) *cluster.Pod {
	b.serial++
	name := fmt.Sprintf("pod-%d", b.serial)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: name, UID: types.UID(name), Labels: map[string]string{"app": "a"}}}
	pod.Spec.Containers = []corev1.Container{{Name: "c", Resources: corev1.ResourceRequirements{Requests: quantities(cpus, gpus)}}}
	if edit != nil {
		edit(&pod.Spec)
	}
	return &cluster.Pod{PodSpec: cluster.PodSpec{Object: pod, Shape: Shape(pod)}}
}

func (b *bench) trial() *Trial {
	b.must(b.cache.UpdateSnapshot(klog.Background(), b.nodes.snapshot))
	return b.nodes.Trial(b.ctx, b.plugins, Aids{})
}

func place(trial *Trial, p *cluster.Pod) string {
	placed, _ := trial.Place(fit.Wish{Pod: p})
	return placed.Node
}

// naive is kube-scheduler's own way: every plugin on every node. It returns the scores of the nodes that fit.
func (b *bench) naive(pod *corev1.Pod) (scores map[string]int64, best int64) {
	state := framework.NewCycleState()
	if _, status, _ := b.plugins.RunPreFilterPlugins(b.ctx, state, pod); !status.IsSuccess() {
		return nil, 0
	}
	var fitting []fwk.NodeInfo
	for _, info := range b.nodes.infos {
		if b.plugins.RunFilterPlugins(b.ctx, state, pod, info).IsSuccess() {
			fitting = append(fitting, info)
		}
	}
	if len(fitting) == 0 {
		return nil, 0
	}
	b.must(b.plugins.RunPreScorePlugins(b.ctx, state, pod, fitting).AsError())
	list, status := b.plugins.RunScorePlugins(b.ctx, state, pod, fitting)
	b.must(status.AsError())
	scores = map[string]int64{}
	for _, score := range list {
		scores[score.Name], best = score.TotalScore, max(best, score.TotalScore)
	}
	return scores, best
}

// contents is all that a trial may change.
func (b *bench) contents() map[string]string {
	contents := map[string]string{}
	for _, info := range b.nodes.infos {
		contents[info.Node().Name] = fmt.Sprint(len(info.Pods), len(info.PodsWithRequiredAntiAffinity), info.Requested.MilliCPU,
			info.Requested.ScalarResources[gpu], info.UsedPorts.Len(), info.Generation)
	}
	return contents
}

var (
	sameApp = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "a"}}
	edits   = []func(*corev1.PodSpec){
		nil,
		func(s *corev1.PodSpec) { s.NodeSelector = map[string]string{"zone": "a"} },
		func(s *corev1.PodSpec) { s.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} },
		func(s *corev1.PodSpec) { s.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} },
		func(s *corev1.PodSpec) {
			s.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
				Weight: 7, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: "In", Values: []string{"b"}}}},
			}}}}
		},
		func(s *corev1.PodSpec) {
			s.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: sameApp, TopologyKey: corev1.LabelHostname}},
			}}
		},
		func(s *corev1.PodSpec) {
			s.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: "zone", WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: sameApp}}
		},
		func(s *corev1.PodSpec) {
			s.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: "zone", WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: sameApp}}
		},
		withDisk,
		withNodeFeature,
	}
)

func withDisk(s *corev1.PodSpec) {
	s.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{IQN: "disk"}}}}
}

func withNodeFeature(s *corev1.PodSpec) {
	s.Containers[0].RestartPolicyRules = []corev1.ContainerRestartRule{{Action: corev1.ContainerRestartRuleActionRestartAllContainers}}
}

func TestAMemberMeetsThePluginsThatItsSiblingHasSkipped(t *testing.T) {
	for name, edit := range map[string]func(*corev1.PodSpec){"a disk that is in use": withDisk, "a feature that the node lacks": withNodeFeature} {
		b := newBench(t.Context(), t)
		b.addNode(8, 8, "a")
		running := b.pod(1, 1, withDisk).Object
		running.Spec.NodeName = "node-1"
		b.must(b.cache.AddPod(klog.Background(), running))
		trial := b.trial()
		if plain, other := place(trial, b.pod(1, 1, nil)), place(trial, b.pod(1, 1, edit)); plain != "node-1" || other != "" {
			t.Errorf("a plain pod went to %q, and then one with %s to %q", plain, name, other)
		}
	}
}

func TestTrialsChooseAsKubeSchedulerDoesAndLeaveNoTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		b := newBench(ctx, t)
		for range rapid.IntRange(1, 12).Draw(t, "nodes") {
			taints := rapid.SampledFrom([][]corev1.Taint{nil, nil, {{Key: "x", Effect: "NoSchedule"}}, {{Key: "x", Effect: "PreferNoSchedule"}}}).Draw(t, "taints")
			b.addNode(rapid.IntRange(4, 16).Draw(t, "cpus"), rapid.IntRange(0, 8).Draw(t, "gpus"), rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "zone"), taints...)
		}
		running := map[*cluster.Pod]string{}
		var order []*cluster.Pod
		for range 20 {
			trial := b.trial()
			before := b.contents()
			for _, p := range order {
				if rapid.IntRange(0, 4).Draw(t, "vacate") == 0 {
					trial.Vacate(p, running[p])
				}
			}
			var last *cluster.Pod
			var node string
			var cpus, gpus, edit int
			for range rapid.IntRange(1, 6).Draw(t, "members") {
				if last == nil || rapid.Bool().Draw(t, "unlike") {
					cpus, gpus, edit = rapid.IntRange(1, 2).Draw(t, "cpus"), rapid.IntRange(0, 2).Draw(t, "gpus"), rapid.IntRange(0, len(edits)-1).Draw(t, "edit")
				}
				last = b.pod(cpus, gpus, edits[edit])
				scores, best := b.naive(last.Object)
				node = place(trial, last)
				if score, fits := scores[node]; fits != (len(scores) > 0) || fits != (node != "") || score != best {
					t.Fatalf("the trial chose %q, but kube-scheduler's scores are %v", node, scores)
				}
			}
			trial.Undo(0)
			if diff := cmp.Diff(before, b.contents()); diff != "" {
				t.Fatalf("the trial has changed the snapshot:\n%s", diff)
			}
			if scores, _ := b.naive(last.Object); scores[node] > 0 {
				last.Object.Spec.NodeName, running[last], order = node, node, append(order, last)
				b.must(b.cache.AddPod(klog.Background(), last.Object))
				b.nodes.Touch(node)
			}
		}
	})
}

// A plugin that stops skipping itself would silently make every placement score hundreds of nodes.
func TestAPlainPodNeedsOnlyTheTable(t *testing.T) {
	b := newBench(t.Context(), t)
	b.addNode(8, 8, "a")
	b.addNode(8, 8, "a")
	m := b.trial().member(fit.Wish{Pod: b.pod(1, 1, nil)})
	if _, found := m.choose(nil); !found || len(m.filters)+len(m.scores) > 0 {
		t.Errorf("found a node: %t, with the entangled filters %v and scores %v", found, m.filters, m.scores)
	}
}

func TestASlotKeepsItsRequestAndItsPorts(t *testing.T) {
	b := newBench(t.Context(), t)
	b.addNode(8, 8, "a")
	trial := b.trial()
	trial.Occupy(b.pod(1, 8, edits[3]), "node-1", resource.Amounts{{Name: gpu, Value: 6}})

	want := fit.Verdict{Nodes: 1, Constraints: map[string]int{"Insufficient nvidia.com/gpu": 1}}
	if diff := cmp.Diff(want, trial.Explain(fit.Wish{Pod: b.pod(1, 3, nil)})); diff != "" {
		t.Error(diff)
	}
	if node := place(trial, b.pod(1, 1, edits[3])); node != "" {
		t.Errorf("a pod got the slot's port on %s", node)
	}
	if node := place(trial, b.pod(1, 2, nil)); node != "node-1" {
		t.Errorf("a pod that fits beside the slot went to %q", node)
	}
}

// flakyScores fails that many times.
type flakyScores struct {
	framework.Framework
	failures int
}

func (f *flakyScores) RunPreScorePlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	if f.failures--; f.failures >= 0 {
		return fwk.NewStatus(fwk.Error, "conflicting concurrent modification")
	}
	return f.Framework.RunPreScorePlugins(ctx, state, pod, nodes)
}

func TestAScoreThatFailsKeepsNoPodOffANode(t *testing.T) {
	for _, failures := range []int{1, 2, 100} {
		b := newBench(t.Context(), t)
		b.plugins = &flakyScores{b.plugins, failures}
		b.addNode(8, 8, "a")
		b.addNode(8, 8, "a")
		trial := b.trial()
		if first, second := place(trial, b.pod(1, 8, nil)), place(trial, b.pod(1, 8, nil)); first == "" || second == "" {
			t.Errorf("after %d failures, two pods went to %q and %q", failures, first, second)
		}
	}
}
