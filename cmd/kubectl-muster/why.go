package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster.dev/muster/cmd/kubectl-muster/internal/explain"
)

func whyCommand(kube kubeFlags) *cobra.Command {
	var display display
	command := &cobra.Command{
		Use:   "why (KIND/NAME | KIND NAME | NAME)",
		Short: "Explain why a workload waits, and what you can do",
		Long: `Explain why a workload waits: its position, what is ahead, what is short and by how much, what rules
out which nodes, whose exit it awaits, who has evicted it, and what you can do. The scheduler tries changes to
it, and only those that would help are offered. Slips in its manifest are pointed out too.

KIND is pod, gang, podgroup, or any kind that owns pods, such as deployment, statefulset, job or jobset.
With queue it explains what a queue has and what its line waits for, and with node why a node's room is idle.`,
		Example: `  kubectl muster why deployment/llm
  kubectl muster why job/train -n vision --watch
  kubectl muster why queue/research
  kubectl muster why node/gpu-7`,
		ValidArgsFunction: kube.completing(subjectRefs),
		RunE: func(command *cobra.Command, args []string) error {
			kind, name, err := parseRef(args)
			if err != nil {
				return err
			}
			client, namespace, err := kube.connect()
			if err != nil {
				return err
			}
			var adviser explain.Adviser
			return display.show(command, func(ctx context.Context) (answer, error) {
				switch {
				case isQueueKind(kind):
					report, err := explain.Queue(ctx, client, namespace, name)
					return answer{object: report, text: report.Write, notices: fallbackNotice(report.Outage)}, err
				case isNodeKind(kind):
					report, err := explain.Node(ctx, client, namespace, name)
					return answer{object: report, text: report.Write}, err
				}
				workload, err := client.Workload(ctx, namespace, kind, name)
				if err != nil {
					return answer{}, err
				}
				facts, err := explain.Gather(ctx, client, workload, &adviser)
				if err != nil {
					return answer{}, err
				}
				report := facts.Report()
				return answer{object: report, text: report.Write, notices: fallbackNotice(report.Outage)}, nil
			})
		},
	}
	display.addTo(command)
	return command
}

func isQueueKind(word string) bool {
	return slices.Contains([]string{"queue", "queues", "mq"}, strings.TrimSuffix(strings.ToLower(word), ".muster.dev"))
}

func isNodeKind(word string) bool {
	return slices.Contains([]string{"node", "nodes", "no"}, strings.ToLower(word))
}

// parseRef returns no kind for a bare name.
func parseRef(args []string) (kind, name string, err error) {
	if len(args) == 0 {
		return "", "", errors.New("name a workload, as in: kubectl muster why deployment/llm")
	}
	switch words := strings.Split(strings.Join(args, "/"), "/"); {
	case len(words) == 1 && words[0] != "":
		return "", words[0], nil
	case len(words) == 2 && words[0] != "" && words[1] != "":
		return words[0], words[1], nil
	}
	return "", "", fmt.Errorf("%q does not name one workload: write KIND/NAME, as in deployment/llm", strings.Join(args, " "))
}
