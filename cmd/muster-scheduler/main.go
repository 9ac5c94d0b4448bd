// Command muster-scheduler is kube-scheduler with Muster's plugins.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info

	"muster.dev/muster/cmd/internal/version"
	"muster.dev/muster/plugins"
)

func main() {
	command := plugins.NewCommand()
	// The flag is Kubernetes' own. Left to itself it prints only Kubernetes' version, and v0.0.0 after `go install`.
	cobra.OnInitialize(func() {
		if flag := command.Flag("version"); flag != nil && flag.Value.String() == "true" {
			fmt.Printf("muster-scheduler version %s (Kubernetes %s)\n", version.String(), version.Kubernetes())
			os.Exit(0)
		}
	})
	os.Exit(cli.Run(command))
}
