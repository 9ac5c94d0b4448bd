// Command muster-sandbox runs a real Kubernetes control plane on loopback, with simulated GPU nodes and Muster.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"muster.dev/muster/cmd/internal/version"
	"muster.dev/muster/test/harness"
)

func main() {
	if len(os.Args) > 1 {
		if component, ok := components[os.Args[1]]; ok {
			os.Args = os.Args[1:]
			os.Exit(component())
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "muster-sandbox:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var s sandbox
	command := &cobra.Command{
		Use:   "muster-sandbox [flags] [-- SCHEDULER FLAGS]",
		Short: "Run a Kubernetes control plane with simulated GPU nodes and Muster",
		Long: `Runs etcd, kube-apiserver, the workload controllers and muster-scheduler on loopback, with
simulated GPU nodes, until Ctrl-C. Nothing is kept afterwards.`,
		Example:       "  muster-sandbox --nodes 16 --apply manifests/examples/demo.yaml",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q: manifests go after --apply, and the scheduler's flags after --", args[0])
			}
			s.out, s.schedulerArgs = command.OutOrStdout(), args
			return s.run(command.Context())
		},
	}
	// Kubernetes' packages put a --version of their own among the global flags, which cobra would adopt.
	command.Flags().Bool("version", false, "print the version and exit")
	command.Flags().IntVar(&s.nodes, "nodes", 4, "number of simulated nodes")
	command.Flags().IntVar(&s.gpus, "gpus", 8, "GPUs on each node")
	command.Flags().IntVar(&s.rackSize, "rack-size", 2, "nodes that share a value of the label "+rackLabel)
	command.Flags().StringSliceVar(&s.models, "models", nil, "GPU models that divide the nodes evenly, as values of the label "+harness.ModelLabel)
	command.Flags().IntVar(&s.draNodes, "dra-nodes", 0, "how many of the last nodes offer their GPUs as DRA devices of the class "+harness.DeviceDriver)
	command.Flags().BoolVar(&s.operators, "operators", false, "also run the LeaderWorkerSet, JobSet and MPI operators, which 'make bin/test-operators' builds")
	command.Flags().StringArrayVarP(&s.manifests, "apply", "f", nil, "manifest to apply and report on; may be repeated")
	return command
}
