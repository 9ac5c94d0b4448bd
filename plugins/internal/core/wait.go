package core

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// Wait says why pods wait. A message names nothing in another namespace.
type Wait struct {
	Reason  v1alpha1.Reason
	Message string
}

// Waitf formats a Wait.
func Waitf(reason v1alpha1.Reason, format string, args ...any) Wait {
	return Wait{reason, fmt.Sprintf(format, args...)}
}

type explanation struct {
	Wait
	// cause is the message without the numbers that change as other pods come and go. While it stays, so does the message.
	cause     string
	shortfall *visibilityv1alpha1.Shortfall
	// quota is what the explanation was made from, if it is about quota. It saves making it again.
	quota quotaShortage
}

func because(wait Wait) explanation { return explanation{Wait: wait, cause: wait.Message} }

func (s *State) explain(g *Gang, e explanation) {
	if e.Reason == g.explanation.Reason && e.cause == g.explanation.cause {
		e.Message = g.explanation.Message
		if e.shortfall == g.explanation.shortfall || reflect.DeepEqual(e.shortfall, g.explanation.shortfall) {
			return
		}
	}
	g.explanation = e
	s.changed(g)
}

// changed is for whatever users see of a gang.
func (s *State) changed(g *Gang) {
	g.view.stale, g.queue.unreported = true, true
	for _, namesake := range s.namesakes[g.visibleName()] {
		namesake.queue.unreported = true
	}
	if s.leading && len(g.pending)+g.placed > 0 {
		s.effects.Explain = append(s.effects.Explain, g.key)
	}
}

// barred says why the namespace may not use the gang's queue.
func (s *State) barred(g *Gang) Wait {
	q, namespace := g.queue, g.key.Namespace
	if q.fault != nil {
		if q.exists && !strings.Contains(q.fault.message, fmt.Sprintf("queue %q", q.Name)) {
			return Waitf(v1alpha1.QueueNotFound, "queue %q cannot be used: %s", q.Name, q.fault.message)
		}
		return Wait{v1alpha1.QueueNotFound, q.fault.message}
	}
	for _, level := range q.chain {
		if level.Selector != nil && !level.Selector.Matches(g.spec.NamespaceLabels) {
			return Waitf(v1alpha1.QueueNotAllowed, "namespace %q may not use queue %q: the namespaceSelector of queue %q (%s) does not select it",
				namespace, q.Name, level.Name, level.Selector)
		}
	}
	if own := g.spec.NamespaceQueue; own != "" && own != q.Name && q.Selector == nil {
		return Waitf(v1alpha1.QueueNotAllowed, "namespace %q belongs to queue %q, and may use queue %q only if that has a namespaceSelector that selects it",
			namespace, own, q.Name)
	}
	return Wait{}
}

// refusal says why the gang may start nothing, whatever room there is.
func (s *State) refusal(g *Gang) Wait {
	if g.spec.Problem.Reason != "" {
		return g.spec.Problem
	}
	if wait := s.barred(g); wait.Reason != "" {
		return wait
	}
	if g.live() > 0 || g.hold != nil && g.hold.kind == repairing {
		return Wait{}
	}
	for _, level := range g.queue.chain {
		if level.Suspended && level == g.queue {
			return Waitf(v1alpha1.QueueSuspended, "queue %q is suspended", level.Name)
		} else if level.Suspended {
			return Waitf(v1alpha1.QueueSuspended, "queue %q is suspended, and with it queue %q", level.Name, g.queue.Name)
		}
	}
	return Wait{}
}

func (g *Gang) membersShort() Wait {
	have := g.live()
	for _, p := range g.pending {
		if g.mayBind(p) {
			have++
		}
	}
	message := fmt.Sprintf("the gang has %d of the %d members that must start together", have, g.minimum())
	if desired := g.spec.Desired; desired >= 0 && desired < g.minimum() {
		message = fmt.Sprintf("the gang's minimum is %d, but its owner asks for only %s at once", g.minimum(), count(desired, "pod"))
	}
	if g.gated > 0 {
		message += fmt.Sprintf("; scheduling gates hold back %d more", g.gated)
	}
	return Wait{v1alpha1.WaitingForMembers, joined(message, g.spec.MembersNote)}
}

func joined(message, note string) string {
	if note == "" {
		return message
	}
	return message + "; " + note
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// subject is who needs what a batch asks for.
func (b *batch) subject() string {
	switch {
	case b.surplus:
		return "the next surplus pod"
	case b.need == 1:
		return "1 pod"
	default:
		return fmt.Sprintf("%d pods together", b.need)
	}
}

func (short quotaShortage) explanation(b *batch, q *Queue) explanation {
	needed, limit := Amount{short.resource, short.needed}, Amount{short.resource, short.limit}
	name := fmt.Sprintf("queue %q", short.level.Name)
	if short.level != q {
		name += fmt.Sprintf(", above queue %q,", q.Name)
	}
	wait := Waitf(v1alpha1.WaitingForQuota, "needs %s for %s, but %s has less than that left of its limit of %s",
		needed, b.subject(), name, limit.number())
	if short.needed > short.limit {
		wait = Waitf(v1alpha1.ExceedsQueueLimit, "needs %s for %s, but %s has a limit of %s", needed, b.subject(), name, limit.number())
	}
	e := because(wait)
	e.quota = short
	e.shortfall = &visibilityv1alpha1.Shortfall{Queue: short.level.Name, Resources: Amounts{{short.resource, short.missing}}.List()}
	return e
}

// maxConstraints keeps a message short on a cluster with many different taints.
const maxConstraints = 8

func (m *misfit) explanation(b *batch) explanation {
	need := "needs room for " + b.subject()
	if request := b.request.withoutPods(); len(request) > 0 {
		need += fmt.Sprintf(" (%s)", request)
	}
	need += m.scope
	e := explanation{Wait: Wait{Reason: v1alpha1.WaitingForNodes}, cause: need + m.obstacle}
	e.shortfall = &visibilityv1alpha1.Shortfall{Members: int32(b.need - m.placed), Resources: m.missing.withoutPods().List()}
	if m.obstacle != "" {
		e.Message = need + ", but " + m.obstacle
		return e
	}

	constraints := make([]visibilityv1alpha1.Constraint, 0, len(m.Constraints))
	for message, nodes := range m.Constraints {
		constraints = append(constraints, visibilityv1alpha1.Constraint{Message: message, Nodes: int32(nodes)})
	}
	slices.SortFunc(constraints, func(a, b visibilityv1alpha1.Constraint) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Message, b.Message))
	})
	e.shortfall.Constraints = constraints[:min(len(constraints), maxConstraints)]
	var causes, counted []string
	for _, c := range e.shortfall.Constraints {
		causes, counted = append(causes, c.Message), append(counted, fmt.Sprintf("%d %s", c.Nodes, c.Message))
	}
	slices.Sort(causes)
	e.cause += strings.Join(causes, ",")

	found := fmt.Sprintf("0/%d nodes are available", m.Nodes)
	if b.need > 1 {
		found = fmt.Sprintf("%d fitted, which is %d short, and then %s", m.placed, b.need-m.placed, found)
	}
	if m.best != "" {
		found = fmt.Sprintf("in the best, %q, %s", m.best, found)
	}
	e.Message = fmt.Sprintf("%s, but %s: %s", need, found, strings.Join(counted, ", "))
	return e
}

// wait returns the gang's reason and message, with what else its user should know.
func (g *Gang) wait() Wait {
	wait := g.explanation.Wait
	if wait.Reason == v1alpha1.WaitingForQuota || wait.Reason == v1alpha1.WaitingForNodes {
		wait.Message = joined(wait.Message, g.spec.RoomNote)
		if g.attempts.setbacks >= vainSetbacks {
			wait.Message += "; after starts that failed, it preempts only every half hour"
		}
		if g.hold != nil && g.hold.kind == starving {
			wait.Message += "; it has waited so long that room is reserved for it as running pods end"
		}
	}
	return wait
}

// Notice is what a pod that is not bound should say of itself.
type Notice struct {
	Pod *corev1.Pod
	Wait
	// Nominated is the node that a preemption frees for the pod.
	Nominated string
}

// Notices returns a gang's wait and that of each of its unbound pods. A reason is empty if there is nothing to say yet.
func (s *State) Notices(key GangKey) (subject Subject, wait Wait, notices []Notice) {
	g := s.gangs[key]
	if g == nil {
		return Subject{}, Wait{}, nil
	}
	wait = g.wait()
	nominated := g.hold.nominations()
	for _, p := range g.pending {
		notice := Notice{p.Object, wait, nominated[p]}
		if g.spec.Problem.Reason == "" && !g.mayBind(p) && wait.Reason == "" {
			notice.Wait = Wait{v1alpha1.WaitingForMembers, "the pod belongs to an old revision, which does not start again"}
		}
		notices = append(notices, notice)
	}
	if g.placed > 0 {
		for _, p := range g.podsThat(func(p *Pod) bool { return p.plan != nil && p.plan.undecided() }) {
			notices = append(notices, Notice{p.Object, p.plan.wait(), p.Nominated})
		}
	}
	return g.subject(), wait, notices
}
