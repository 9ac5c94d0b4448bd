package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"muster.dev/muster/cmd/internal/version"
)

func versionCommand() *cobra.Command {
	var format format
	command := &cobra.Command{
		Use:               "version",
		Short:             "Print the plugin's version",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			return format.print(command, answer{
				object: map[string]string{"version": version.String()},
				text:   func(w io.Writer, _ bool, _ time.Time) { fmt.Fprintln(w, "kubectl-muster", version.String()) },
			})
		},
	}
	format.addTo(command)
	return command
}
