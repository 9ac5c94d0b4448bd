package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

var phases = []string{string(visibilityv1alpha1.Pending), string(visibilityv1alpha1.Running), string(visibilityv1alpha1.Evicting)}

func gangsCommand(kube kubeFlags) *cobra.Command {
	var (
		display         display
		query           cluster.Query
		phase, selector string
		allNamespaces   bool
	)
	command := &cobra.Command{
		Use:     "gangs [GANG]",
		Aliases: []string{"gang"},
		Short:   "Show the line: each queue's pending gangs in the order they will be tried, then its running ones",
		Example: `  kubectl muster gangs
  kubectl muster gangs -A --queue research --phase pending
  kubectl muster gangs -l project=vision -o wide`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: kube.completing(gangNames),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if query.Phase, err = phaseNamed(phase); err != nil {
				return err
			}
			if query.Labels, err = labels.Parse(selector); err != nil {
				return fmt.Errorf("--selector is %q, which is no label selector: %w", selector, err)
			}
			client, namespace, err := kube.connect()
			if err != nil {
				return err
			}
			if !allNamespaces {
				query.Namespace = namespace
			}
			if len(args) > 0 {
				query.Name = args[0]
			}
			return display.show(command, func(ctx context.Context) (answer, error) { return readGangs(ctx, client, query) })
		},
	}
	display.addTo(command)
	command.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "Show the gangs of every namespace")
	command.Flags().StringVarP(&query.Queue, "queue", "q", "", "Show only this queue's gangs")
	command.Flags().StringVarP(&selector, "selector", "l", "", "Show only the gangs whose owner has these labels, as in team=vision,tier!=test")
	command.Flags().StringVar(&phase, "phase", "", "Show only gangs in this phase: "+strings.Join(phases, ", "))
	completeFlag(command, "queue", kube.completing(queueNames))
	completeFlag(command, "phase", cobra.FixedCompletions(phases, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func phaseNamed(word string) (visibilityv1alpha1.Phase, error) {
	for _, phase := range append([]string{""}, phases...) {
		if strings.EqualFold(phase, word) {
			return visibilityv1alpha1.Phase(phase), nil
		}
	}
	return "", fmt.Errorf("--phase must be one of %s, but is %q", strings.Join(phases, ", "), word)
}

func readGangs(ctx context.Context, client *cluster.Client, query cluster.Query) (answer, error) {
	line, err := client.Gangs(ctx, query)
	if err != nil {
		return answer{}, err
	}
	list := &visibilityv1alpha1.GangList{Items: append([]visibilityv1alpha1.Gang{}, line.Gangs...)}
	list.SetGroupVersionKind(visibilityv1alpha1.SchemeGroupVersion.WithKind("GangList"))
	for i := range list.Items {
		list.Items[i].SetGroupVersionKind(visibilityv1alpha1.SchemeGroupVersion.WithKind("Gang"))
	}
	a := answer{object: list, notices: fallbackNotice(line.Outage), text: func(w io.Writer, wide bool, now time.Time) {
		if len(line.Gangs) > 0 {
			terminal.Table(w, gangRows(line.Gangs, query.Namespace == "", wide, now))
		}
	}}
	if len(line.Gangs) > 0 {
		return a, nil
	}
	where := "any namespace"
	if query.Namespace != "" {
		where = "namespace " + query.Namespace
	}
	if query.Name != "" {
		return answer{}, fmt.Errorf("gang %q not found in %s", query.Name, where)
	}
	a.notices = append(a.notices, "No gangs found in "+where+".")
	return a, nil
}

func gangRows(gangs []visibilityv1alpha1.Gang, namespaces, wide bool, now time.Time) [][]string {
	var rows [][]string
	add := func(place []string, namespace string, always, extra []string) {
		if namespaces {
			place = append(place, namespace)
		}
		if wide {
			always = append(always, extra...)
		}
		rows = append(rows, append(place, always...))
	}
	add([]string{"QUEUE", "POSITION"}, "NAMESPACE",
		[]string{"GANG", "PHASE", "BOUND", "PRIORITY", "REASON", "START", "AGE"}, []string{"USER", "PODS", "REQUESTS", "LABELS", "MESSAGE"})
	for _, gang := range gangs {
		status := gang.Status
		start := "-"
		if status.EstimatedStart != nil {
			start = terminal.Until(*status.EstimatedStart, now)
		}
		if status.EstimateLearned {
			start += " (learned)"
		}
		add([]string{cmp.Or(status.Queue, "?"), positive(status.Position, "-")}, gang.Namespace, []string{
			gang.Name, string(status.Phase), fmt.Sprint(status.Bound, "/", positive(status.MinMember, "?")), fmt.Sprint(status.Priority),
			cmp.Or(string(status.Reason), "-"), start, terminal.Age(gang.CreationTimestamp, now),
		}, []string{
			cmp.Or(status.User, "-"), fmt.Sprint(status.Members), cmp.Or(terminal.Amounts(status.Requests), "-"),
			cmp.Or(labels.Set(gang.Labels).String(), "-"), cmp.Or(status.Message, "-"),
		})
	}
	return rows
}

func positive(n int32, otherwise string) string {
	if n > 0 {
		return fmt.Sprint(n)
	}
	return otherwise
}
