package harness

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BrokenDevicesAnnotation on a Node has its real kubelet refuse new pods, as when a device plugin fails.
const BrokenDevicesAnnotation = "sandbox.muster.dev/broken-devices"

const kubeletProgram = "test-kubelet"

// nodeControllers need the heartbeats that only real kubelets send.
var nodeControllers = []string{"node-lifecycle-controller", "taint-eviction-controller"}

// nodeControllerFlags find a silent node in a third of the usual time. Less would take a busy machine's nodes for dead.
var nodeControllerFlags = []string{"--node-monitor-period=1s", "--node-monitor-grace-period=15s", "--node-eviction-rate=10"}

// Kubelet is the process of one node's real kubelet.
type Kubelet struct{ *Process }

// ShutDown begins the node's graceful shutdown. The kubelet stops its pods, and stays to report on them.
func (k Kubelet) ShutDown() error { return k.Signal(syscall.SIGTERM) }

// Kubelet returns false unless the node has a real kubelet.
func (c *Cluster) Kubelet(node string) (Kubelet, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.processes, func(p *Process) bool { return p.Name == kubeletName(node) })
	if i < 0 {
		return Kubelet{}, false
	}
	return Kubelet{c.processes[i]}, true
}

func kubeletName(node string) string { return node + "-kubelet" }

// startRealKubelet returns when the kubelet has reported its node as ready.
func (c *Cluster) startRealKubelet(ctx context.Context, node string) error {
	program, err := binaryIn(c.options.Bin, kubeletProgram)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(c.Dir, "kubelet-")
	if err != nil {
		return err
	}
	p := &Process{
		Name: kubeletName(node), command: []string{program, "--kubeconfig", c.Kubeconfig, "--node", node, "--dir", dir},
		// A kubelet looks there for the logins of image registries.
		env: []string{"HOME=" + dir},
	}
	if err := c.launch(p); err != nil {
		return err
	}
	err = poll(ctx, func(ctx context.Context) error {
		if p.State() != nil {
			return nil
		}
		return c.kubeletReady(ctx, node)
	})
	if err == nil && p.State() != nil {
		err = fmt.Errorf("it ended (%s)", p.State())
	}
	if err != nil {
		return fmt.Errorf("%s is not ready: %w\n%s", p.Name, err, p.LogTail(20))
	}
	return nil
}

func (c *Cluster) kubeletReady(ctx context.Context, name string) error {
	node, err := c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Reason == "KubeletReady" })
	if !ready || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
		return fmt.Errorf("the node has the conditions %v and the taints %v", node.Status.Conditions, node.Spec.Taints)
	}
	return nil
}

// finishContainers has a pod's containers exit, and leaves the rest to its real kubelet.
func (c *Cluster) finishContainers(ctx context.Context, namespace, name string, phase corev1.PodPhase) error {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "0s", %q: %q}}}`, RunForAnnotation, OutcomeAnnotation, phase)
	_, err := c.Client.CoreV1().Pods(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
