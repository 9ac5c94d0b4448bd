package explain

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// QueueReport is the answer to "why queue/NAME", and what -o json prints.
type QueueReport struct {
	Summary string `json:"summary"`
	// Chain is the queue, and then those above it.
	Chain []*musterv1alpha1.Queue `json:"chain"`
	// Waiting counts by reason the pending gangs that the user may see, and Unseen the others.
	Waiting map[musterv1alpha1.Reason]int `json:"waiting,omitempty"`
	Unseen  int                           `json:"unseen,omitempty"`
	// First is the foremost of those that the user may see.
	First *visibilityv1alpha1.Gang `json:"first,omitempty"`
	// Outage is set if the gangs were made out from pods, and says why.
	Outage string `json:"outage,omitempty"`
}

// Queue tells what a queue has, what bounds it, and what its line waits for.
func Queue(ctx context.Context, client *cluster.Client, namespace, name string) (QueueReport, error) {
	forest, err := client.Forest(ctx, namespace)
	if err != nil {
		return QueueReport{}, err
	}
	if forest.Queues.Find(name) == nil {
		return QueueReport{}, forest.Missing(name)
	}
	query := cluster.Query{Queue: name, Phase: visibilityv1alpha1.Pending}
	line, err := client.Gangs(ctx, query)
	if apierrors.IsForbidden(err) {
		query.Namespace = namespace
		line, err = client.Gangs(ctx, query)
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return QueueReport{}, err
	}
	return queueReport(forest.Queues, name, line, query.Namespace != ""), nil
}

func queueReport(queues cluster.Queues, name string, line cluster.Line, partial bool) QueueReport {
	r := QueueReport{Chain: queues.Lineage(name), Waiting: map[musterv1alpha1.Reason]int{}, Outage: line.Outage}
	status := &r.Chain[0].Status
	for i := range line.Gangs {
		r.Waiting[line.Gangs[i].Status.Reason]++
	}
	if len(line.Gangs) > 0 {
		r.First = &line.Gangs[0]
	}
	if partial {
		r.Unseen = max(0, int(status.PendingGangs)-len(line.Gangs))
	}
	r.Summary = fmt.Sprintf("queue/%s runs %s, and has %d waiting.", name, terminal.Count(status.RunningGangs, "gang"), len(line.Gangs)+r.Unseen)
	if suspending := queues.Suspending(name); len(suspending) > 0 {
		r.Summary += fmt.Sprintf(" It starts none, since queue %s is suspended.", suspending[0])
	}
	if valid := meta.FindStatusCondition(status.Conditions, musterv1alpha1.QueueValid); valid != nil && valid.Status == metav1.ConditionFalse {
		r.Summary += " An administrator has to correct it: " + valid.Message + "."
	}
	return r
}

var orders = map[musterv1alpha1.Order]string{
	musterv1alpha1.BestEffortFIFO: "by priority and then age; a gang that fits may pass one that waits",
	musterv1alpha1.StrictFIFO:     "by priority and then age; no gang passes one that waits",
	musterv1alpha1.FairShare:      "by priority and then the user with the lowest share; a gang that fits may pass one that waits",
}

var waitsFor = map[musterv1alpha1.Reason]string{
	musterv1alpha1.WaitingForMembers: "for pods that do not exist yet",
	musterv1alpha1.InvalidSpec:       "for a mistake in the manifest to be corrected",
	musterv1alpha1.QueueNotFound:     "for the queue to be corrected",
	musterv1alpha1.QueueNotAllowed:   "for the right to use the queue",
	musterv1alpha1.QueueSuspended:    "for the queue to be resumed",
	musterv1alpha1.ExceedsQueueLimit: "in vain, being larger than a limit",
	musterv1alpha1.WaitingForQuota:   "for room under a limit",
	musterv1alpha1.BehindQueueHead:   "for a gang ahead to start",
	musterv1alpha1.WaitingForNodes:   "for room on the nodes",
	musterv1alpha1.WaitingForVictims: "for evicted pods to exit",
	musterv1alpha1.Starting:          "only to be placed",
}

// Write prints the report for a person.
func (r QueueReport) Write(w io.Writer, wide bool, now time.Time) {
	fmt.Fprintf(w, "%s\n\n", terminal.Escape(r.Summary))
	var t sheet
	order := cmp.Or(r.Chain[0].Spec.Order, musterv1alpha1.BestEffortFIFO)
	t.add("Order:", fmt.Sprintf("%s: %s", order, orders[order]))
	t.add("Uses:", cmp.Or(terminal.Amounts(r.Chain[0].Status.Used), "nothing"))
	t.add("Quota:", r.quotaLines()...)
	t.add("Waiting:", r.waitingLines()...)
	if first := r.First; first != nil {
		t.add("First:", fmt.Sprintf("%s/%s, at position %d, %s old", first.Namespace, first.Name, max(first.Status.Position, 1), terminal.Age(first.CreationTimestamp, now)),
			first.Status.Message)
		t.add("Start:", start(Gang{Status: first.Status}, now))
	}
	if wide {
		t.add("Expedited:", r.Chain[0].Spec.Expedite...)
	}
	terminal.Table(w, t)
	if first := r.First; first != nil {
		fmt.Fprintf(w, "\n%s\n", terminal.Escape(fmt.Sprintf("For what would start it: kubectl muster why gang/%s -n %s", first.Name, first.Namespace)))
	}
}

func (r QueueReport) waitingLines() (lines []string) {
	for _, reason := range slices.SortedFunc(maps.Keys(r.Waiting), func(a, b musterv1alpha1.Reason) int {
		return cmp.Or(cmp.Compare(r.Waiting[b], r.Waiting[a]), cmp.Compare(a, b))
	}) {
		lines = append(lines, terminal.Count(r.Waiting[reason], "gang")+" "+cmp.Or(waitsFor[reason], string(reason)))
	}
	if r.Unseen > 0 {
		lines = append(lines, terminal.Count(r.Unseen, "gang")+" that you may not see")
	}
	return lines
}

func (r QueueReport) quotaLines() (lines []string) {
	for _, level := range r.Chain {
		for _, q := range cluster.QuotasOf(level) {
			for _, resource := range terminal.Resources(q.Guaranteed, q.Limit) {
				lines = append(lines, quotaLine(level.Name, q, resource))
			}
		}
		if len(level.Spec.UserLimit) > 0 {
			lines = append(lines, fmt.Sprintf("%s allows each user %s", level.Name, terminal.Amounts(level.Spec.UserLimit)))
		}
	}
	if len(lines) == 0 {
		return []string{"no limit and no guarantee: it uses what is free"}
	}
	return lines
}

func quotaLine(queue string, q cluster.Quota, resource corev1.ResourceName) string {
	used, reserved := q.Used[resource], q.Reserved[resource]
	line := fmt.Sprintf("%s uses %s %s", queue, &used, resource)
	if q.Pool != "" {
		line += " in pool " + q.Pool
	}
	if !reserved.IsZero() {
		line += fmt.Sprintf(", and has %s reserved", &reserved)
	}
	if guaranteed, has := q.Guaranteed[resource]; has {
		line += fmt.Sprintf("; it is guaranteed %s", &guaranteed)
		if borrowed := used.DeepCopy(); used.Cmp(guaranteed) > 0 {
			borrowed.Sub(guaranteed)
			line += fmt.Sprintf(", so %s is borrowed and can be taken back", &borrowed)
		}
	}
	if limit, has := q.Limit[resource]; has {
		left := limit.DeepCopy()
		left.Sub(used)
		if left.Sub(reserved); left.Sign() < 0 {
			left.Set(0)
		}
		line += fmt.Sprintf("; %s is left of its limit of %s", &left, &limit)
	}
	return line
}
