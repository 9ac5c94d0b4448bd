// Command own-scheduler is a kube-scheduler with Muster and a plugin of its own.
package main

import (
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-base/cli"
	"k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"muster.dev/muster/plugins"
)

func main() {
	os.Exit(cli.Run(plugins.NewCommand(app.WithPlugin(name, newBurnIn))))
}

const name = "BurnIn"

// burnIn keeps pods off the nodes that are still being tested.
type burnIn struct{}

var _ framework.FilterPlugin = burnIn{}

func newBurnIn(context.Context, runtime.Object, framework.Handle) (framework.Plugin, error) {
	return burnIn{}, nil
}

func (burnIn) Name() string { return name }

func (burnIn) Filter(_ context.Context, _ framework.CycleState, _ *corev1.Pod, node framework.NodeInfo) *framework.Status {
	if node.Node().Labels["example.com/burn-in"] == "true" {
		return framework.NewStatus(framework.UnschedulableAndUnresolvable, "node(s) were in burn-in")
	}
	return nil
}
