// Package explain tells why a workload waits, and what its user can do about it.
package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// Report is the answer to "why", and what -o json prints.
type Report struct {
	Workload  string `json:"workload"`
	Namespace string `json:"namespace"`
	Summary   string `json:"summary"`
	// Outage is set if the gangs were made out from pods, and says why.
	Outage string `json:"outage,omitempty"`
	Gangs  []Gang `json:"gangs"`
	// Problems are slips in the manifest, and whatever else keeps pods from reaching Muster.
	Problems []string `json:"problems,omitempty"`
	// Evictions has the latest first, for as long as the cluster keeps their events.
	Evictions []Eviction `json:"evictions,omitempty"`

	pods []*corev1.Pod
}

// Gang is one gang of the workload, in its line.
type Gang struct {
	Name    string                        `json:"name"`
	Created metav1.Time                   `json:"created"`
	Status  visibilityv1alpha1.GangStatus `json:"status"`
	// PendingInQueue is absent for a user who may not count them.
	PendingInQueue int64 `json:"pendingInQueue,omitempty"`
	// Ahead is the first few gangs before this one that the user may see.
	Ahead []Ahead `json:"ahead,omitempty"`
	// AheadUnseen counts the gangs before this one in namespaces that the user may not see.
	AheadUnseen int32 `json:"aheadUnseen,omitempty"`
	// Quota describes the limits that are in the way.
	Quota []Quota `json:"quota,omitempty"`
	// Outcome is what would become of it if it were tried now, and Changes has those that were tried and would help.
	Outcome visibilityv1alpha1.Outcome  `json:"outcome,omitempty"`
	Changes []visibilityv1alpha1.Advice `json:"changes,omitempty"`
	// Untried says why no changes were tried, or not all.
	Untried string `json:"untried,omitempty"`
	// Advice has the changes in words, and what else is certain.
	Advice []string `json:"advice,omitempty"`
}

// Ahead is a gang that will be tried earlier.
type Ahead struct {
	Position  int32               `json:"position"`
	Namespace string              `json:"namespace"`
	Name      string              `json:"name"`
	Priority  int32               `json:"priority"`
	Requests  corev1.ResourceList `json:"requests,omitempty"`
}

// Quota is one resource of the queue that status.shortfall names, in its pool if it names one.
type Quota struct {
	Resource corev1.ResourceName `json:"resource"`
	Limit    resource.Quantity   `json:"limit"`
	Used     resource.Quantity   `json:"used"`
	Reserved resource.Quantity   `json:"reserved"`
}

// Report draws the conclusions.
func (f Facts) Report() Report {
	w := f.Workload
	report := Report{Workload: w.Ref, Namespace: w.Namespace, Outage: f.Outage, Gangs: []Gang{}, Problems: f.problems(), Evictions: f.evictions()}
	report.pods = w.Pods
	for _, gang := range f.Gangs {
		entry := Gang{Name: gang.Name, Created: gang.CreationTimestamp, Status: gang.Status, Quota: f.quota(gang.Status.Shortfall)}
		f.Heads[gang.Status.Queue].place(&entry, w.Namespace)
		trial := f.Trials[gang.Name]
		if entry.Advice, entry.Untried = f.advice(&gang), trial.Missing; trial.Gang != nil {
			entry.Outcome, entry.Changes = trial.Gang.Outcome, trial.Gang.Advice
		}
		report.Gangs = append(report.Gangs, entry)
	}
	report.Summary = w.Ref + " " + f.summary() + "."
	return report
}

func (h Head) place(gang *Gang, namespace string) {
	position := gang.Status.Position
	switch {
	case position == 0:
		return
	case h.OwnNamespace:
		gang.AheadUnseen = position - gang.Status.PositionInNamespace
	case h.Total >= int64(position):
		gang.PendingInQueue = h.Total
	}
	for _, other := range h.Gangs {
		// The line was read a moment after the gang, which may have moved up since.
		if other.Status.Position >= position || other.Namespace == namespace && other.Name == gang.Name {
			break
		}
		gang.Ahead = append(gang.Ahead, Ahead{other.Status.Position, other.Namespace, other.Name, other.Status.Priority, other.Status.Requests})
	}
}

func (f Facts) quota(shortfall *visibilityv1alpha1.Shortfall) []Quota {
	// A Queue's status does not say what one user has.
	if shortfall == nil || shortfall.User != "" || f.Queues.Find(shortfall.Queue) == nil {
		return nil
	}
	var quotas []Quota
	for _, q := range cluster.QuotasOf(f.Queues.Find(shortfall.Queue)) {
		for _, name := range terminal.Resources(shortfall.Resources) {
			if limit, limited := q.Limit[name]; limited && q.Pool == shortfall.Pool {
				quotas = append(quotas, Quota{name, limit, q.Used[name], q.Reserved[name]})
			}
		}
	}
	return quotas
}

func (f Facts) hopeless(gang *visibilityv1alpha1.Gang) bool {
	if tried := f.Trials[gang.Name].Gang; tried != nil {
		return tried.Outcome == visibilityv1alpha1.Never
	}
	return gang.Status.Phase == visibilityv1alpha1.Pending && gang.Status.Reason == musterv1alpha1.ExceedsQueueLimit
}

func (f Facts) summary() string {
	w := f.Workload
	switch {
	case w.Idle != "":
		return w.Idle
	case f.otherScheduler() != "":
		return "is not scheduled by Muster"
	case len(f.Gangs) == 0 && len(w.Pods) == 0:
		return "has no pods"
	case len(f.Gangs) == 0:
		return "is not known to Muster"
	case len(f.Gangs) > 1:
		pending := slices.DeleteFunc(slices.Clone(f.Gangs), func(g visibilityv1alpha1.Gang) bool { return g.Status.Phase != visibilityv1alpha1.Pending })
		return fmt.Sprintf("has %d gangs, %d of them pending", len(f.Gangs), len(pending))
	}

	status := f.Gangs[0].Status
	isPod := len(w.Pods) == 1 && w.Ref == "pod/"+w.Pods[0].Name
	switch {
	case status.Phase == visibilityv1alpha1.Evicting:
		return "was evicted, and its pods are exiting"
	case isPod && w.Pods[0].Spec.NodeName != "":
		return "is bound to node " + w.Pods[0].Spec.NodeName
	case f.hopeless(&f.Gangs[0]):
		return "cannot start as it is: waiting will not help"
	case status.Phase == visibilityv1alpha1.Pending && status.Position > 0:
		return fmt.Sprintf("is waiting, at position %d in queue %s", status.Position, status.Queue)
	case status.Phase == visibilityv1alpha1.Pending:
		return "is waiting"
	case isPod:
		return "is waiting, though its gang is running"
	case status.Members > status.Bound:
		return "is running, with " + terminal.Count(status.Members-status.Bound, "more pod") + " waiting"
	}
	return "is running"
}
