package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/manifest"
	"muster.dev/muster/cmd/kubectl-muster/internal/migrate"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

func importCommand(kube kubeFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "import -f FILE",
		Short: "Print Queues for Kueue's, Volcano's or ElasticQuota objects, and what does not carry over",
		Long: `Print Queues for Kueue's ClusterQueues, Cohorts, ResourceFlavors and LocalQueues, for Volcano's Queues
and for ElasticQuotas. Give all objects at once: a cohort's quota is the sum of the members in the input.

The Queues go to standard output. Each field that does not carry over is named on standard error,
with what to do instead. Nothing is read from the cluster, or changed in it.`,
		Example: `  kubectl get clusterqueues,cohorts,resourceflavors,localqueues -A -o yaml | kubectl muster import -f - > queues.yaml
  kubectl apply -f queues.yaml`,
	}
	files := command.Flags().StringSliceP("filename", "f", nil, "A file or a directory of manifests, or - for standard input; may be repeated")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(*files) == 0 || len(args) > 0 {
			return errors.New("name each file with -f, as in: kubectl muster import -f kueue.yaml")
		}
		objects, err := manifest.Read(*files, command.InOrStdin())
		if err != nil {
			return err
		}
		result, err := migrate.Import(objects, *kube.Namespace)
		if err != nil {
			return err
		}
		for _, note := range result.Notes {
			fmt.Fprintln(command.ErrOrStderr(), "Warning:", terminal.Escape(note.String()))
		}
		if len(result.Queues) == 0 {
			return errors.New("the input has no ClusterQueue, Cohort, Volcano Queue or ElasticQuota")
		}
		return printManifests(command.OutOrStdout(), result.Queues)
	}
	return command
}

// printManifests leaves out the status, whose counters a Queue always encodes.
func printManifests(w io.Writer, queues []musterv1alpha1.Queue) error {
	for _, queue := range queues {
		document, err := yaml.Marshal(struct {
			metav1.TypeMeta `json:",inline"`
			Metadata        metav1.ObjectMeta        `json:"metadata"`
			Spec            musterv1alpha1.QueueSpec `json:"spec"`
		}{queue.TypeMeta, queue.ObjectMeta, queue.Spec})
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "---\n%s", document); err != nil {
			return err
		}
	}
	return nil
}
