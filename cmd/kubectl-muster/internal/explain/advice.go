package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

const (
	askForLess     = "Ask for less: lower " + musterv1alpha1.MinMemberAnnotation + " or the pods' requests."
	higherPriority = "Set a higher priorityClassName, to go before this queue's gangs of lower priority and evict them if need be."
	otherQueue     = "Name another queue in the annotation " + musterv1alpha1.QueueAnnotation + "."
)

// advice says what the user can do, likeliest first.
func (f Facts) advice(status *visibilityv1alpha1.GangStatus) []string {
	if status.Phase == visibilityv1alpha1.Evicting {
		return []string{"Nothing: once its pods have exited and are replaced, it waits again with its original creation time."}
	}
	limiting := status.Queue
	if status.Shortfall != nil {
		limiting = cmp.Or(status.Shortfall.Queue, limiting)
	}
	raiseLimit := fmt.Sprintf("Have an administrator raise spec.limit of queue %s.", limiting)

	if status.Shortfall != nil && status.Shortfall.Pool != "" {
		raiseLimit = fmt.Sprintf("Have an administrator raise the limit of pool %s in spec.pools of queue %s.", status.Shortfall.Pool, limiting)
	}
	if status.Shortfall != nil && status.Shortfall.User != "" {
		raiseLimit = fmt.Sprintf("Have an administrator raise spec.userLimit of queue %s.", limiting)
		if status.Reason == musterv1alpha1.WaitingForQuota {
			return append(f.ownGangs(status), askForLess, raiseLimit)
		}
	}
	switch status.Reason {
	case musterv1alpha1.WaitingForMembers:
		if status.Members == 0 && len(f.evictions()) > 0 {
			return []string{"Wait for its owner to create its pods again. If this lasts, see why: kubectl get events -n " + f.Workload.Namespace}
		}
		return []string{"Make sure that enough pods exist and have no scheduling gates, or lower the minimum."}
	case musterv1alpha1.InvalidSpec:
		return []string{"Correct what the message quotes. If that is on the pods, they have to be replaced."}
	case musterv1alpha1.QueueNotFound:
		return f.missingQueue(status.Queue)
	case musterv1alpha1.QueueNotAllowed:
		return []string{otherQueue, fmt.Sprintf("Have an administrator select namespace %s in spec.namespaceSelector of queue %s and those above it.", f.Workload.Namespace, status.Queue)}
	case musterv1alpha1.QueueSuspended:
		return append(f.resumptions(status.Queue), otherQueue)
	case musterv1alpha1.ExceedsQueueLimit:
		return []string{"Do not wait: it would pass the limit even in an empty queue.", askForLess, raiseLimit}
	case musterv1alpha1.WaitingForQuota:
		return []string{fmt.Sprintf("Wait for gangs of queue %s to finish.", limiting), askForLess, higherPriority, raiseLimit}
	case musterv1alpha1.BehindQueueHead:
		return []string{"Wait for the gangs ahead: the queue is StrictFIFO, so none may be passed.", higherPriority}
	case musterv1alpha1.WaitingForNodes:
		return nodeAdvice(status)
	case musterv1alpha1.WaitingForVictims:
		return []string{"Wait: the room is reserved, and it starts once the pods in that room have exited."}
	case musterv1alpha1.Starting:
		return []string{"Wait a moment. If this lasts, see whether its volumes bind: kubectl get events -n " + f.Workload.Namespace}
	}
	return nil
}

// ownGangs is for a gang that waits for its user's limit.
func (f Facts) ownGangs(status *visibilityv1alpha1.GangStatus) []string {
	advice := []string{fmt.Sprintf("Wait for the gangs of user %s in queue %s to finish, or end one: other users' gangs make no difference.",
		status.Shortfall.User, status.Shortfall.Queue)}
	if status.User == "" {
		advice = append(advice, fmt.Sprintf("If others use namespace %s too, put your own name in the annotation %s.", f.Workload.Namespace, musterv1alpha1.UserAnnotation))
	}
	return advice
}

func nodeAdvice(status *visibilityv1alpha1.GangStatus) []string {
	advice := []string{"Wait for other gangs to finish, or add nodes.", askForLess}
	if shortfall := status.Shortfall; shortfall != nil && status.Phase == visibilityv1alpha1.Pending && shortfall.Members > 0 && shortfall.Members < status.MinMember {
		advice[1] = fmt.Sprintf("Ask for less: %d of the %d members fitted, if %s may be that low.",
			status.MinMember-shortfall.Members, status.MinMember, musterv1alpha1.MinMemberAnnotation)
	}
	if ruledOutByConstraint(status.Shortfall) {
		advice = append(advice, "Relax what rules out nodes: selectors, affinity, tolerations, volumes or "+musterv1alpha1.TopologyRequiredAnnotation+".")
	}
	return append(advice, higherPriority)
}

func (f Facts) missingQueue(name string) []string {
	if lineage := f.Queues.Lineage(name); len(lineage) > 0 {
		return []string{fmt.Sprintf("Have an administrator correct spec.parent of queue %s.", lineage[len(lineage)-1].Name), otherQueue}
	}
	var names []string
	for _, queue := range f.Queues {
		names = append(names, queue.Name)
	}
	advice := []string{"Name a queue that exists in the annotation " + musterv1alpha1.QueueAnnotation + ", or have an administrator create this one."}
	if meant := nearest(name, append(names, musterv1alpha1.DefaultQueue)); meant != "" && meant != name {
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

// ruledOutByConstraint is false if the nodes were only full.
func ruledOutByConstraint(shortfall *visibilityv1alpha1.Shortfall) bool {
	return shortfall != nil && slices.ContainsFunc(shortfall.Constraints, func(c visibilityv1alpha1.Constraint) bool {
		return !strings.HasPrefix(c.Message, "Insufficient ") && c.Message != "Too many pods" && c.Message != "cannot allocate all claims" &&
			!strings.Contains(c.Message, "reserved")
	})
}
