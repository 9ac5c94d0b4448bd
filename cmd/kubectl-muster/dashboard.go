package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"muster.dev/muster/cmd/kubectl-muster/internal/dashboard"
)

const (
	// dashboardPort is fixed, so that a link works for a colleague who runs the command too.
	dashboardPort    = 8470
	shortestInterval = 100 * time.Millisecond
	longestInterval  = time.Hour
)

func dashboardCommand(kube kubeFlags) *cobra.Command {
	var (
		address string
		port    uint16
		options dashboard.Options
	)
	command := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve a live page with the queues, the line, the nodes, a timeline and usage",
		Long: `Serve a live, read-only page on loopback until Ctrl-C, and print its link.

It reads the cluster with your credentials, and only while the page is visible. It covers all namespaces
if you may read them, and otherwise or with --namespace one.`,
		Example: `  kubectl muster dashboard
  kubectl muster dashboard -n vision --port 0`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if options.Interval < shortestInterval || options.Interval > longestInterval {
				return fmt.Errorf("--interval must be from %s to %s, but is %s", shortestInterval, longestInterval, options.Interval)
			}
			client, namespace, err := kube.connect()
			if err != nil {
				return err
			}
			config, err := kube.ToRawKubeConfigLoader().RawConfig()
			if err != nil {
				return err
			}
			options.Context = cmp.Or(*kube.APIServer, *kube.ClusterName, *kube.Context, config.CurrentContext)
			options.Namespace, options.OnlyNamespace = namespace, command.Flags().Changed("namespace")

			server, err := dashboard.Listen(address, port)
			if err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "Open %s\nKeep this link to yourself: its token shows what your credentials can read. Ctrl-C stops the dashboard.\n", server.URL())
			return server.Serve(command.Context(), client, options)
		},
	}
	command.Flags().StringVar(&address, "address", "127.0.0.1", "The loopback address to listen on")
	command.Flags().Uint16VarP(&port, "port", "p", dashboardPort, "The port to listen on, or 0 for any that is free")
	command.Flags().DurationVar(&options.Interval, "interval", 2*time.Second, "How often the page is brought up to date")
	return command
}
