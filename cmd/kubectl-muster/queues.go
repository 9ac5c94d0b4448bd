package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/tree"
)

func queuesCommand(kube kubeFlags) *cobra.Command {
	var display display
	command := &cobra.Command{
		Use:     "queues [QUEUE...]",
		Aliases: []string{"queue"},
		Short:   "Show the tree of queues, with what each uses, is guaranteed and is limited to",
		Example: `  kubectl muster queues
  kubectl muster queues research -o wide --watch`,
		ValidArgsFunction: kube.completing(queueNames),
		RunE: func(command *cobra.Command, args []string) error {
			client, namespace, err := kube.connect()
			if err != nil {
				return err
			}
			return display.show(command, func(ctx context.Context) (answer, error) {
				return readQueues(ctx, client, namespace, bareQueueNames(args))
			})
		},
	}
	display.addTo(command)
	return command
}

func readQueues(ctx context.Context, client *cluster.Client, namespace string, names []string) (answer, error) {
	forest, err := client.Forest(ctx, namespace)
	if err != nil {
		return answer{}, err
	}
	queues := forest.InUse()
	if len(names) > 0 {
		queues = forest.Queues
	}
	for _, name := range names {
		if queues.Find(name) == nil {
			return answer{}, forest.Missing(name)
		}
	}

	drawn := tree.New(queues, names...)
	shown := []musterv1alpha1.Queue{}
	for _, node := range drawn {
		shown = append(shown, *node.Queue)
	}
	return answer{object: queueList(shown), text: drawn.Write, notices: forestNotices(forest)}, nil
}

func forestNotices(forest cluster.Forest) []string {
	switch {
	case forest.Outage != "":
		return []string{"Warning: " + forest.Outage + ". This is what the Queues tell, which is current only while the scheduler runs."}
	case forest.Namespace != "" && len(forest.Queues) == 0:
		return []string{"Namespace " + forest.Namespace + " has no queue of its own, and no gang in one that it may use."}
	case forest.Namespace != "":
		return []string{"You may not list Queues, so these are the ones that concern namespace " + forest.Namespace + "."}
	}
	return nil
}

func queueList(queues []musterv1alpha1.Queue) *musterv1alpha1.QueueList {
	list := &musterv1alpha1.QueueList{Items: queues}
	list.SetGroupVersionKind(musterv1alpha1.SchemeGroupVersion.WithKind("QueueList"))
	return list
}

// bareQueueNames also takes what kubectl get -o name prints.
func bareQueueNames(args []string) []string {
	names := make([]string, len(args))
	for i, arg := range args {
		names[i] = arg
		kind, name, qualified := strings.Cut(arg, "/")
		if qualified && isQueueKind(kind) {
			names[i] = name
		}
	}
	return names
}
