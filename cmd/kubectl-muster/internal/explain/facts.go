package explain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
)

// aheadShown is how many gangs at the head of a line are named.
const aheadShown = 5

// Facts is what the user's rights reveal about a workload. All but the workload may be missing.
type Facts struct {
	Workload *cluster.Workload
	Gangs    []visibilityv1alpha1.Gang
	// Outage is set if the gangs were made out from pods.
	Outage string
	// Heads has the head of each line that one of the gangs waits in, by queue.
	Heads map[string]Head
	// Trials has an entry for each gang that a change might help, by name.
	Trials    map[string]Trial
	Queues    cluster.Queues
	Namespace *corev1.Namespace
	// Refusal is why the workload's controller last failed to create a pod.
	Refusal string
	// Preemptions has the events about evictions in the workload's namespace.
	Preemptions []corev1.Event
}

// Head is the first pending gangs of a queue.
type Head struct {
	cluster.Line
	// OwnNamespace is set if the user may not list the gangs of all namespaces.
	OwnNamespace bool
}

// Gather reads what there is to know about the workload.
func Gather(ctx context.Context, client *cluster.Client, w *cluster.Workload, adviser *Adviser) (Facts, error) {
	line, err := client.GangsOf(ctx, w)
	if err != nil {
		return Facts{}, err
	}
	facts := Facts{Workload: w, Gangs: line.Gangs, Outage: line.Outage, Heads: map[string]Head{}, Namespace: client.Namespace(ctx, w.Namespace)}
	if len(facts.Gangs) == 0 && w.Unseen != nil {
		if line.Outage != "" {
			return Facts{}, fmt.Errorf("%s, and by the pods: %w", line.Outage, w.Unseen)
		}
		return Facts{}, w.Unseen
	}

	// The answer stands without the queues.
	forest, _ := client.Forest(ctx, w.Namespace)
	facts.Queues = forest.Queues
	facts.Preemptions = client.Preemptions(ctx, w.Namespace)
	lacksPods := len(w.Pods) == 0 && w.Idle == "" && w.Unseen == nil
	for _, gang := range facts.Gangs {
		lacksPods = lacksPods || gang.Status.Reason == musterv1alpha1.WaitingForMembers
		if _, read := facts.Heads[gang.Status.Queue]; !read && gang.Status.Position > 0 {
			facts.Heads[gang.Status.Queue] = readHead(ctx, client, &gang)
		}
	}
	if facts.Outage == "" {
		facts.Trials = adviser.trials(ctx, client, facts.Gangs)
	}
	if lacksPods {
		facts.Refusal = client.Refusal(ctx, w)
	}
	return facts, nil
}

// readHead returns an empty head if the API has failed since it told of the gang.
func readHead(ctx context.Context, client *cluster.Client, gang *visibilityv1alpha1.Gang) Head {
	query := cluster.Query{Queue: gang.Status.Queue, Phase: visibilityv1alpha1.Pending, Limit: aheadShown}
	line, err := client.Ask(ctx, query)
	if !apierrors.IsForbidden(err) {
		return Head{Line: line}
	}
	query.Namespace = gang.Namespace
	line, _ = client.Ask(ctx, query)
	return Head{Line: line, OwnNamespace: true}
}
