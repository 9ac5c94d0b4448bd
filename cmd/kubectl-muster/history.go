package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

func historyCommand(kube kubeFlags) *cobra.Command {
	var display display
	command := &cobra.Command{
		Use:   "history (KIND/NAME | KIND NAME | NAME)",
		Short: "Show when a workload waited, started, lost members, was evicted and ended",
		Long: `Show when a workload waited and why, when it started and lost members, who evicted it and by what right,
and when it ended. The workload, its pods and its events need not exist any more.`,
		Example: `  kubectl muster history job/train
  kubectl muster history deployment/llm -n vision -o json`,
		ValidArgsFunction: kube.completing(workloadRefs),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a workload, as in: kubectl muster history job/train")
			}
			kind, name, err := parseRef(args)
			if err != nil {
				return err
			}
			client, namespace, err := kube.connect()
			if err != nil {
				return err
			}
			return display.show(command, func(ctx context.Context) (answer, error) {
				list, err := client.History(ctx, namespace, kind, name)
				if err != nil {
					return answer{}, err
				}
				if len(list.Items) == 0 {
					missing := fmt.Sprintf("the record has nothing on %s in namespace %s; it knows every gang since %s",
						strings.Join(args, "/"), namespace, stamp(list.Coverage.Since.Time))
					return answer{}, errors.New(strings.Join(append([]string{missing}, list.Coverage.Problems...), "; "))
				}
				return historyAnswer(list), nil
			})
		},
	}
	display.addTo(command)
	return command
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func warnings(coverage visibilityv1alpha1.Coverage) []string { return asWarnings(coverage.Problems) }

func historyAnswer(list *visibilityv1alpha1.GangHistoryList) answer {
	list.SetGroupVersionKind(visibilityv1alpha1.SchemeGroupVersion.WithKind("GangHistoryList"))
	text := func(w io.Writer, _ bool, _ time.Time) {
		for _, h := range list.Items {
			fmt.Fprintln(w, terminal.Escape(fmt.Sprintf("Gang %s in namespace %s, of user %q in queue %q:", h.Name, h.Namespace, h.User, h.Queue)))
			rows := [][]string{{"TIME", "WHAT", "DETAILS"}}
			for _, e := range h.Entries {
				rows = append(rows, []string{stamp(e.Time.Time), string(e.Type), details(e, h.Namespace)})
			}
			if terminal.Table(w, rows); h.Omitted > 0 {
				fmt.Fprintf(w, "%d more from the middle of this history were not kept.\n", h.Omitted)
			}
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "The record knows every gang since %s.\n", stamp(list.Coverage.Since.Time))
	}
	return answer{object: list, text: text, notices: warnings(list.Coverage), identity: list.Items}
}

func details(e visibilityv1alpha1.HistoryEntry, namespace string) string {
	text := e.Message
	if e.Type == visibilityv1alpha1.EntryWaiting {
		text = e.Reason + ": " + text
	}
	switch by := e.By; {
	case by == nil || by.Gang == "":
	case by.Namespace != namespace:
		text += fmt.Sprintf("; that was %s/%s of user %q", by.Namespace, by.Gang, by.User)
	default:
		text += fmt.Sprintf("; its user is %q", by.User)
	}
	return text
}
