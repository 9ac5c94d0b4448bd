package explain

import (
	"cmp"
	"fmt"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// advice has what the scheduler has tried, between the hints that are true without a trial. It holds no guess.
func (f Facts) advice(gang *visibilityv1alpha1.Gang) []string {
	advice := f.hints(&gang.Status)
	if trial := f.Trials[gang.Name]; trial.Gang != nil {
		return append(append(advice, proven(trial.Gang)...), patience(trial.Gang)...)
	}
	return advice
}

func proven(gang *visibilityv1alpha1.TrialGang) (advice []string) {
	for _, a := range gang.Advice {
		advice = append(advice, a.Message)
	}
	return advice
}

// patience says whether waiting would do.
func patience(gang *visibilityv1alpha1.TrialGang) []string {
	switch reason := gang.Status.Reason; {
	case gang.Outcome == visibilityv1alpha1.Starts || gang.Outcome == visibilityv1alpha1.Preempts:
		return []string{"Wait a moment: there is a way to start it now."}
	case !lacksRoom(reason):
		return nil
	case gang.Outcome == visibilityv1alpha1.Waits:
		return []string{"Wait: it can start as it is, once other work has made room and its turn has come."}
	case len(gang.Advice) == 0 && reason == musterv1alpha1.WaitingForNodes:
		return []string{"Change what rules out the nodes, or have an administrator add some that suit it. No smaller size or other pool that was tried would start."}
	}
	return nil
}

func lacksRoom(reason musterv1alpha1.Reason) bool {
	return reason == musterv1alpha1.WaitingForQuota || reason == musterv1alpha1.WaitingForNodes || reason == musterv1alpha1.BehindQueueHead
}

// hints each name something without which the gang cannot start where it is.
func (f Facts) hints(status *visibilityv1alpha1.GangStatus) []string {
	if status.Phase == visibilityv1alpha1.Evicting {
		return []string{"Nothing: once its pods have exited and are replaced, it waits again with its original creation time."}
	}
	events := "kubectl get events -n " + f.Workload.Namespace
	switch status.Reason {
	case musterv1alpha1.WaitingForMembers:
		if status.Members == 0 && len(f.evictions()) > 0 {
			return []string{"Wait for its owner to create its pods again. If this lasts, see why: " + events}
		}
	case musterv1alpha1.InvalidSpec:
		return []string{"Correct what the message quotes. If that is on the pods, they have to be replaced."}
	case musterv1alpha1.QueueNotFound:
		return f.missingQueue(status.Queue)
	case musterv1alpha1.QueueNotAllowed:
		return []string{fmt.Sprintf("To use queue %s, have an administrator select namespace %s in spec.namespaceSelector of that queue and those above it.",
			status.Queue, f.Workload.Namespace)}
	case musterv1alpha1.QueueSuspended:
		return f.resumptions(status.Queue)
	case musterv1alpha1.ExceedsQueueLimit:
		return raiseLimit(status.Shortfall)
	case musterv1alpha1.WaitingForQuota:
		if short := status.Shortfall; short != nil && short.User != "" {
			return []string{fmt.Sprintf("Only the gangs of user %s count against that limit of queue %s, so ending other users' would not free any of it.", short.User, short.Queue)}
		}
	case musterv1alpha1.WaitingForVictims:
		return []string{"Wait: the room is reserved, and it starts once the pods in that room have exited."}
	case musterv1alpha1.Starting:
		return []string{"Wait a moment. If this lasts, see whether its volumes bind: " + events}
	}
	return nil
}

// raiseLimit leaves it to the message whether the bound is a limit, or the guarantee of a gang that is not preemptible.
func raiseLimit(short *visibilityv1alpha1.Shortfall) []string {
	if short == nil || len(short.Resources) == 0 {
		return nil
	}
	whose := "queue " + short.Queue
	if short.User != "" {
		whose = "each user of " + whose
	}
	if short.Pool != "" {
		whose += " in pool " + short.Pool
	}
	return []string{fmt.Sprintf("To run it as it is, an administrator has to allow %s at least %s more.", whose, terminal.Amounts(short.Resources))}
}

func (f Facts) missingQueue(name string) []string {
	if lineage := f.Queues.Lineage(name); len(lineage) > 0 {
		return []string{fmt.Sprintf("Have an administrator correct queue %s, or the one above it that the message names.", name)}
	}
	var names []string
	for _, queue := range f.Queues {
		names = append(names, queue.Name)
	}
	advice := []string{"Name a queue that exists in the annotation " + musterv1alpha1.QueueAnnotation + ", or have an administrator create this one."}
	if meant := nearest(name, append(names, musterv1alpha1.DefaultQueue)); cmp.Or(meant, name) != name {
		return append([]string{fmt.Sprintf("Did you mean the queue %q?", meant)}, advice...)
	}
	return advice
}

func (f Facts) resumptions(queue string) []string {
	var advice []string
	for _, name := range f.Queues.Suspending(queue) {
		advice = append(advice, "Have an administrator run: kubectl muster resume "+name)
	}
	if len(advice) == 0 {
		return []string{"Have an administrator resume the queue that the message names."}
	}
	return advice
}
