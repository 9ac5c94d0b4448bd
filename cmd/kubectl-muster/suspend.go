package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

func suspendCommand(kube kubeFlags) *cobra.Command {
	return switchCommand(kube, true, "suspended", &cobra.Command{
		Use:     "suspend QUEUE...",
		Short:   "Start no new gang in a queue or below it; running gangs stay",
		Example: "  kubectl muster suspend research",
	})
}

func resumeCommand(kube kubeFlags) *cobra.Command {
	return switchCommand(kube, false, "resumed", &cobra.Command{
		Use:     "resume QUEUE...",
		Short:   "Let a suspended queue start gangs again",
		Example: "  kubectl muster resume research",
	})
}

// switchCommand stops at the first queue that it cannot change, and reports those that it has changed.
func switchCommand(kube kubeFlags, suspend bool, done string, command *cobra.Command) *cobra.Command {
	var format format
	format.addTo(command)
	command.ValidArgsFunction = kube.completing(queueNames)
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("name a queue, as in: kubectl muster %s research", command.Name())
		}
		client, _, err := kube.connect()
		if err != nil {
			return err
		}
		var changed []musterv1alpha1.Queue
		for _, name := range bareQueueNames(args) {
			var queue *musterv1alpha1.Queue
			if queue, err = client.SetSuspended(command.Context(), name, suspend); err != nil {
				break
			}
			changed = append(changed, *queue)
		}
		if len(changed) == 0 {
			return err
		}
		a := answer{object: queueList(changed), text: func(w io.Writer, _ bool, _ time.Time) {
			for _, queue := range changed {
				fmt.Fprintf(w, "queue.muster.dev/%s %s\n", terminal.Escape(queue.Name), done)
			}
		}}
		if !suspend {
			// The right to patch a queue need not come with the right to list them all.
			queues, _ := client.Queues(command.Context())
			for _, queue := range changed {
				for _, above := range queues.Suspending(queue.Name) {
					a.notices = append(a.notices, fmt.Sprintf("Warning: queue %s still starts no gang, because %s above it is suspended.", queue.Name, above))
				}
			}
		}
		return errors.Join(format.print(command, a), err)
	}
	return command
}
