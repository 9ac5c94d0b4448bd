// Command kubectl-muster is the kubectl plugin: it shows the queues, the line of gangs, and why a workload waits.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The same ways to log in as kubectl has.

	"muster.dev/muster/cmd/internal/version"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// completerName is the program that kubectl runs to complete this plugin's arguments. A link of that name will do.
const completerName = "kubectl_complete-muster"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, newCommand(), os.Args)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, root *cobra.Command, argv []string) int {
	args := argv[1:]
	if strings.TrimSuffix(filepath.Base(argv[0]), ".exe") == completerName {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if status, concluded := errors.AsType[exitStatus](err); concluded {
		return int(status)
	} else if err != nil {
		fmt.Fprintln(root.ErrOrStderr(), "error:", terminal.Escape(cluster.Worded(err).Error()))
		return 1
	}
	return 0
}

func newCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-muster",
		Short:         "See Muster's queues and gangs, and why a workload waits",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl muster"},
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
		// Cobra's own answer to a misspelt command has several lines, which an escaped error cannot.
		Args: cobra.ArbitraryArgs,
		RunE: func(root *cobra.Command, args []string) error {
			if len(args) == 0 {
				return root.Help()
			}
			if meant := root.SuggestionsFor(args[0]); len(meant) > 0 {
				return fmt.Errorf("unknown command %q: did you mean %s?", args[0], meant[0])
			}
			return fmt.Errorf("unknown command %q: see kubectl muster --help", args[0])
		},
		SuggestionsMinimumDistance: 2,
	}
	// Cobra's own would take -v, which is kubectl's verbosity.
	root.Flags().Bool("version", false, "print the version and exit")
	kube := kubeFlags{genericclioptions.NewConfigFlags(true)}
	kube.AddFlags(root.PersistentFlags())
	root.AddCommand(
		queuesCommand(kube), gangsCommand(kube), whyCommand(kube), tryCommand(kube), nodesCommand(kube),
		historyCommand(kube), usageCommand(kube), dashboardCommand(kube),
		expediteCommand(kube), suspendCommand(kube), resumeCommand(kube), versionCommand(),
		importCommand(kube),
	)
	completeFlag(root, "namespace", kube.completing(namespaceNames))
	completeFlag(root, "context", kube.completeContexts)
	return root
}

// kubeFlags are kubectl's own.
type kubeFlags struct{ *genericclioptions.ConfigFlags }

// connect also returns the namespace that the flags or the kubeconfig select.
func (f kubeFlags) connect() (*cluster.Client, string, error) {
	namespace, _, err := f.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, "", err
	}
	client, err := cluster.New(f)
	return client, namespace, err
}
