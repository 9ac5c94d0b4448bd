package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
)

const blockLabel = "example.com/block"

// block adds racks with these numbers of 8-GPU nodes. They are named NAME1, NAME2 and so on.
func block(name string, racks ...int) fixture {
	return func(c *testCluster) {
		c.t.Helper()
		for i, count := range racks {
			c.Add(nodes(count, gpus(8), label(blockLabel, name), label(rackLabel, fmt.Sprint(name, i+1))))
		}
	}
}

func inOneBlock() blueprintOption { return annotation(v1alpha1.TopologyRequiredAnnotation, blockLabel) }

func playing(role string) labelPair { return label(v1alpha1.RoleKey, role) }

// partOf joins a workload to a gang of several, which has that minimum.
func partOf(gang, minimum string) blueprintOption {
	return func(b *blueprint) {
		label(v1alpha1.GangLabel, gang).applyToWorkload(b)
		minMember(minimum)(b)
	}
}

// WholeGang has the pods of all the workloads that are partOf it.
func (c *testCluster) WholeGang(name string) *workload {
	return &workload{Namespace: c.Namespace, Name: name, Gang: "gang-" + name, Selector: v1alpha1.GangLabel + "=" + name}
}

// Disaggregated deploys the gang "llm": four prefill pods of 2 GPUs, of which it needs one, and three decode pods of 4.
func (c *testCluster) Disaggregated() (prefill, decode *workload) {
	c.t.Helper()
	llm := partOf("llm", "prefill=1,decode=3")
	return c.Deploy("prefill", llm, playing("prefill"), replicas(4), gpus(2)), c.Deploy("decode", llm, playing("decode"), replicas(3), gpus(4))
}

func inGroupsOf[T int | string](size T) blueprintOption {
	return annotation(v1alpha1.GroupSizeAnnotation, fmt.Sprint(size))
}

func eachGroupInOneRack() blueprintOption {
	return annotation(v1alpha1.GroupTopologyAnnotation, rackLabel)
}

func (c *testCluster) indexOf(pod *corev1.Pod) int {
	c.t.Helper()
	index, err := strconv.Atoi(pod.Labels[appsv1.PodIndexLabel] + pod.Labels[batchv1.JobCompletionIndexAnnotation])
	c.Must(err)
	return index
}

// RunsIndexes waits until the workload's bound pods are those from 0 to n-1, and returns them in that order.
func (c *testCluster) RunsIndexes(w *workload, n int) []*corev1.Pod {
	c.t.Helper()
	pods := c.Runs(w, n)
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return c.indexOf(a) - c.indexOf(b) })
	for i, pod := range pods {
		if c.indexOf(pod) != i {
			c.t.Fatalf("%s runs pod %s, but not the index %d", w, pod.Name, i)
		}
	}
	return pods
}

// GroupsRunIn checks that the consecutive indexes of each group share a rack. It takes a rack for each group, sorted.
func (c *testCluster) GroupsRunIn(w *workload, size int, racks string) []*corev1.Pod {
	c.t.Helper()
	nodes, err := c.Client.CoreV1().Nodes().List(c.ctx, metav1.ListOptions{})
	c.Must(err)
	rackOf, want := map[string]string{}, strings.Fields(racks)
	for _, node := range nodes.Items {
		rackOf[node.Name] = node.Labels[rackLabel]
	}
	pods := c.RunsIndexes(w, size*len(want))
	var got []string
	for group := range slices.Chunk(pods, size) {
		used := sets.New[string]()
		for _, pod := range group {
			used.Insert(rackOf[pod.Spec.NodeName])
		}
		got = append(got, strings.Join(sets.List(used), "+"))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		c.t.Fatalf("the groups of %s run in the racks %v, want %v", w, got, want)
	}
	return pods
}

// isNot tells a replacement from the pod that had its name.
func isNot(pod *corev1.Pod) func(*corev1.Pod) bool {
	return func(other *corev1.Pod) bool { return other.UID != pod.UID }
}

// toldThat is for a gang whose pending pods wait for different reasons.
func toldThat(phrase string) func(*corev1.Pod) bool {
	return func(p *corev1.Pod) bool {
		return strings.Contains(podCondition(p, corev1.PodScheduled).Message, phrase)
	}
}
