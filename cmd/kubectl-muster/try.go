package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/explain"
	"muster.dev/muster/cmd/kubectl-muster/internal/manifest"
	"muster.dev/muster/cmd/kubectl-muster/internal/proposal"
)

// exitStatus ends the program with nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// exitStatuses leave 1 to errors.
var exitStatuses = map[visibilityv1alpha1.Outcome]exitStatus{
	visibilityv1alpha1.Starts: 0, visibilityv1alpha1.Preempts: 2, visibilityv1alpha1.Waits: 3, visibilityv1alpha1.Never: 4,
}

func tryCommand(kube kubeFlags) *cobra.Command {
	var (
		format format
		files  []string
		drain  bool
	)
	command := &cobra.Command{
		Use:   "try (-f FILE... | --drain NODE...)",
		Short: "Ask what would become of a workload if you submitted it now, or of the gangs if you drained nodes",
		Long: `Ask the scheduler what it would decide now. Nothing is created, evicted or put in line.

With -f: would the workload start, and where? Whom would it evict? If it would wait, for what and how long?
With --drain: which gangs would lose pods, and would those find room again?

The exit status is the worst outcome among the gangs:
  0  it would start now
  2  it would start after evicting others
  3  it would wait
  4  it would never start as it is
  1  there was an error, and no answer`,
		Example: `  kubectl muster try -f train.yaml
  helm template llm ./chart | kubectl muster try -f - -o json
  kubectl muster try --drain node-7 node-8`,
		ValidArgsFunction: kube.completing(func(ctx context.Context, c completion) ([]string, error) {
			if !drain {
				return nil, nil
			}
			return nodeNames(ctx, c)
		}),
		RunE: func(command *cobra.Command, args []string) (err error) {
			var a answer
			var outcome visibilityv1alpha1.Outcome
			switch {
			case drain && len(files) > 0:
				return errors.New("give either -f or --drain")
			case drain && len(args) == 0:
				return errors.New("name a node, as in: kubectl muster try --drain node-7")
			case drain:
				a, outcome, err = tryDrain(command.Context(), kube, args)
			case len(args) > 0:
				return fmt.Errorf("%q is not a flag: put -f before each file, or --drain before the nodes", args[0])
			case len(files) == 0:
				return errors.New("name a manifest, as in: kubectl muster try -f train.yaml")
			default:
				a, outcome, err = tryFiles(command.Context(), kube, files, command.InOrStdin())
			}
			if err != nil {
				return err
			}
			return conclude(format.print(command, a), outcome)
		},
	}
	format.addTo(command)
	command.Flags().StringSliceVarP(&files, "filename", "f", nil, "A file or directory of manifests, or - for standard input")
	command.Flags().BoolVar(&drain, "drain", false, "Try a drain of the nodes that are named")
	completeFlag(command, "filename", cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt))
	return command
}

func conclude(printErr error, outcome visibilityv1alpha1.Outcome) error {
	status, known := exitStatuses[outcome]
	switch {
	case printErr != nil:
		return printErr
	case !known:
		return fmt.Errorf("the scheduler's outcome is %q, which this plugin does not know: upgrade it", outcome)
	}
	return status
}

func tryFiles(ctx context.Context, kube kubeFlags, files []string, stdin io.Reader) (answer, visibilityv1alpha1.Outcome, error) {
	objects, err := manifest.Read(files, stdin)
	if err != nil {
		return answer{}, "", err
	}
	client, namespace, err := kube.connect()
	if err != nil {
		return answer{}, "", err
	}
	proposed, err := proposal.Prepare(ctx, client, objects, proposal.Target{Namespace: namespace, Explicit: *kube.Namespace != ""})
	if err != nil {
		return answer{}, "", err
	}
	forecast := explain.NewForecast(proposed.Notes)
	for _, part := range proposed.Parts {
		status, err := client.Try(ctx, part.Namespace, visibilityv1alpha1.TrialSpec{Objects: part.Objects})
		if err != nil {
			return answer{}, "", err
		}
		forecast.Add(part.Namespace, part.Objects, status)
	}
	return answer{object: forecast, text: forecast.Write, notices: asWarnings(forecast.Warnings)}, forecast.Outcome, nil
}

func tryDrain(ctx context.Context, kube kubeFlags, args []string) (answer, visibilityv1alpha1.Outcome, error) {
	client, _, err := kube.connect()
	if err != nil {
		return answer{}, "", err
	}
	var nodes []string
	for _, arg := range args {
		if name := strings.TrimPrefix(arg, "node/"); !slices.Contains(nodes, name) {
			nodes = append(nodes, name)
		}
	}
	status, err := client.TryDrain(ctx, nodes)
	text := func(w io.Writer, wide bool, _ time.Time) { explain.WriteDrain(w, nodes, status, wide) }
	return answer{object: status, text: text, notices: asWarnings(status.Warnings)}, status.Outcome, err
}

func asWarnings(sentences []string) (notices []string) {
	for _, sentence := range sentences {
		if !strings.HasSuffix(sentence, ".") && !strings.HasSuffix(sentence, "?") {
			sentence += "."
		}
		notices = append(notices, "Warning: "+sentence)
	}
	return notices
}

// nodeNames asks the scheduler if the user may not list Nodes.
func nodeNames(ctx context.Context, c completion) ([]string, error) {
	names, err := c.client.Names(ctx, corev1.SchemeGroupVersion.WithResource("nodes"), "")
	if err == nil {
		return names, nil
	}
	nodes, err := c.client.Nodes(ctx, cluster.NodeQuery{}, c.namespace)
	for i := range nodes {
		names = append(names, nodes[i].Name)
	}
	return names, err
}
