package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Heed outlasts the trial, so that the tables do too.
func (t *Trial) Heed(holds *hold.List) {
	t.held.Follow(holds, func(node string) {
		t.last = nil
		t.Touch(node)
	})
}

// seen is the node as the plugins are shown it: with the requests that are kept or occupied, which the snapshot has not.
func (t *Trial) seen(i int32) *framework.NodeInfo {
	info := t.infos[i]
	name := info.Node().Name
	more := t.held.On(name).Plus(t.occupied[name])
	if len(more) == 0 {
		return info
	}
	seen, list := *info, more.WithoutPods().List()
	seen.Requested, seen.NonZeroRequested, seen.Allocatable = info.Requested.Clone(), info.NonZeroRequested.Clone(), new(*info.Allocatable)
	seen.Requested.Add(list)
	seen.NonZeroRequested.Add(list)
	seen.Allocatable.AllowedPodNumber -= int(more.Get(corev1.ResourcePods))
	return &seen
}

// Occupy ignores a node that is gone.
func (t *Trial) Occupy(like *cluster.Pod, node string, request resource.Amounts) {
	if _, known := t.index[node]; !known {
		return
	}
	s := t.begin(node)
	t.add(s, request)
	if like != nil {
		if t.Devices != nil {
			t.Devices.Keep(like)
		}
		info, _ := framework.NewPodInfo(t.ballast(like.Object)) // The pod that it is like has been placed.
		if t.assume(s, info) {
			request = request.Minus(resource.Of(corev1.ResourcePods, 1))
		}
	}
	if t.occupied == nil {
		t.occupied = map[string]resource.Amounts{}
	}
	t.occupied[node] = s.occupied.Plus(request)
}

// Minds is true of every slot in a profile with a plugin that is not known here.
func (t *Trial) Minds(pods []*cluster.Pod) func(like *cluster.Pod) bool {
	if !t.profile.known || slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return looksAtPods(p.Object) }) {
		return func(*cluster.Pod) bool { return true }
	}
	ports := slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return hasHostPorts(p.Object) })
	devices := slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return p.Devices != nil })
	volumes := slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return hasDisks(p.Object) })
	return func(like *cluster.Pod) bool {
		return volumes || ports && hasHostPorts(like.Object) || devices && like.Devices != nil || mayRepel(like.Object, pods)
	}
}

func looksAtPods(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return len(pod.Spec.TopologySpreadConstraints) > 0 || affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil)
}

func hasHostPorts(pod *corev1.Pod) bool { return len(schedutil.GetHostPorts(pod)) > 0 }

func hasDisks(pod *corev1.Pod) bool { return slices.ContainsFunc(pod.Spec.Volumes, isDisk) }

// mayRepel leaves the namespaces of the pod's required anti-affinity out of account.
func mayRepel(pod *corev1.Pod, others []*cluster.Pod) bool {
	return slices.ContainsFunc(fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity), func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err != nil || slices.ContainsFunc(others, func(p *cluster.Pod) bool { return selector.Matches(labels.Set(p.Object.Labels)) })
	})
}
