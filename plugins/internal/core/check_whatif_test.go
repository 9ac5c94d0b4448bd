package core_test

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// These checks ask a question, do what it was about, and compare.

func (g generator) questions() map[string]func(*rapid.T) {
	w := g.w
	return map[string]func(*rapid.T){
		"try":       func(t *rapid.T) { w.checkTry(g.job(t)) },
		"try again": func(t *rapid.T) { w.checkTry(g.job(t)) },
		"advise": func(t *rapid.T) {
			w.rest()
			g.somePod(func(p *pod) bool { return isPending(p) && !p.gated }, func(p *pod) { w.checkAdvice(p.job) })(t)
		},
		"try a drain": func(t *rapid.T) { w.checkDrain(oneOf(t, "node", w.nodes...).Name) },
		"ask in the midst of things": func(t *rapid.T) {
			w.sched.tryDrain(oneOf(t, "node", w.nodes...).Name)
			w.checkNodeUsages()
		},
	}
}

// draft makes the jobs' first pods, of which the scheduler hears nothing until they are revealed. It returns the first job.
func (w *world) draft(jobs ...*job) *job {
	w.tick(time.Millisecond)
	w.rest()
	sched := w.sched
	w.sched = newScheduler(w)
	for _, j := range jobs {
		w.submit(j)
	}
	w.sched = sched
	w.sched.advance(w.now)
	return jobs[0]
}

func (w *world) reveal(j *job) {
	for _, p := range j.pods {
		w.sched.setPod(p)
	}
}

func (w *world) checkTry(j *job) {
	w.t.Helper()
	if len(w.draft(j).pods) == 0 {
		return
	}
	tried := w.sched.try(j).Gangs[0]
	w.reveal(j)
	w.checkComesTrue(j, tried)
}

func (w *world) checkComesTrue(j *job, tried visibilityv1alpha1.TrialGang) {
	w.t.Helper()
	running, contested := those(w.pods, isRunning), len(w.sched.holds()) > 0
	w.decide()
	wait, _ := w.sched.notices(j)
	evicted, holds := those(running, isTerminating), w.sched.holds()
	// Room that is being cleared for it may come sooner, as others move their holds.
	hasRoom := wait.reason == v1alpha1.WaitingForVictims || j.count(isLive) > 0
	var holdsTrue bool
	switch {
	case tried.Outcome == visibilityv1alpha1.Starts:
		// Between its turns, a gang with a hold may find a better place for that.
		exact := len(tried.Victims) == 0 && len(w.terminating()) == 0 && !contested
		holdsTrue = j.count(isLive) > 0 && (!exact || len(evicted) == 0 && j.count(isLive)+housed(holds, j) == int(tried.Status.Bound))
	case tried.Outcome == visibilityv1alpha1.Preempts:
		holdsTrue = hasRoom && w.job(strings.TrimPrefix(tried.Victims[0].Gang, "job-")).count(isTerminating) > 0
	case tried.Status.Reason == v1alpha1.WaitingForVictims:
		holdsTrue = hasRoom
	default:
		// That reason is only for autoscalers.
		if strings.Contains(wait.message, "new nodes would not start it") {
			wait.reason = v1alpha1.WaitingForNodes
		}
		// A gang that could never fit is told so, even where it would first stand behind another.
		sameReason := wait.reason == tried.Status.Reason || tried.Outcome == visibilityv1alpha1.Never && wait.reason == v1alpha1.BehindQueueHead
		holdsTrue = j.count(isLive) == 0 && len(evicted) == 0 && sameReason && w.positionOf(j) == tried.Status.Position
	}
	if !holdsTrue {
		w.t.Fatalf("gang %s was told %+v, but:\n%s", j.name, tried, w)
	}
}

func (w *world) positionOf(j *job) int32 {
	for _, q := range w.sched.report().Queues {
		for _, g := range q.Gangs {
			if g.Name == "job-"+j.name {
				return g.Status.Position
			}
		}
	}
	return 0
}

// checkAdvice follows the first piece that says "now", and that is an edit to the job itself.
func (w *world) checkAdvice(j *job) {
	w.t.Helper()
	for _, advice := range w.sched.advise(j).Advice {
		edit := map[visibilityv1alpha1.Change]func(*job){
			visibilityv1alpha1.NoRequiredTopology: func(j *job) { j.requiredTopology = "" },
			visibilityv1alpha1.Preemptible:        func(j *job) { j.notPreemptible = false },
			visibilityv1alpha1.ShorterRuntime:     func(j *job) { j.runtime, _ = time.ParseDuration(advice.Value) },
		}[advice.Change]
		if advice.Change == visibilityv1alpha1.FewerMembers && len(j.roles) == 0 {
			edit = func(j *job) { j.minimum, _ = strconv.Atoi(advice.Value) }
		}
		if edit != nil && advice.Outcome == visibilityv1alpha1.Starts && !w.backsOff(j) {
			w.edit(j, edit)
			if w.decide(); j.count(isLive) == 0 {
				w.t.Fatalf("gang %s has followed the advice %+v, but:\n%s", j.name, advice, w)
			}
			return
		}
	}
}

// checkDrain compares the room that was foreseen only where nobody else waits for it, and all owners replace at once.
func (w *world) checkDrain(node string) {
	w.t.Helper()
	w.rest()
	tried := w.sched.tryDrain(node)
	undisturbed := !slices.ContainsFunc(w.pods, func(p *pod) bool {
		return !isRunning(p) || p.job != nil && (p.job.gradual || len(p.job.roles) > 0 || isOutdated(p))
	}) &&
		tried.Outcome == visibilityv1alpha1.Starts
	w.editNode(node, cordon)
	lost := map[string]int32{}
	for _, p := range those(w.pods, func(p *pod) bool { return p.node == node }) {
		if p.job != nil && isRunning(p) {
			lost["job-"+p.job.name]++
		}
		w.remove(p)
	}
	w.rest()
	for _, g := range tried.Gangs {
		if j := w.job(strings.TrimPrefix(g.Name, "job-")); g.Lost != lost[g.Name] || undisturbed && j.count(isRunning) != int(g.Bound) {
			w.t.Fatalf("the drain of %s was to give %+v, but:\n%s", node, tried.Gangs, w)
		}
	}
	if len(tried.Gangs) != len(lost) {
		w.t.Fatalf("the drain of %s was to hit %+v, but has hit %v", node, tried.Gangs, lost)
	}
	w.editNode(node, func(n *corev1.Node) { n.Spec.Unschedulable = false })
}

func (w *world) checkNodeUsages() {
	w.t.Helper()
	used, kept := w.usedByNode(anyPod), merged(w.sched.holds())
	for i, usage := range w.sched.nodeUsages("", "") {
		n, reserved := w.nodes[i], amountsOf(usage.Reserved)
		sum := amountsOf(usage.Used).plus(reserved).plus(amountsOf(usage.Free)).plus(amountsOf(usage.Stranded))
		if usage.Name != n.Name || amountsOf(usage.Used) != used[n.Name] || sum != n.capacity.atLeast(used[n.Name]) || !reserved.fitsIn(kept.on(n.Name)) {
			w.t.Fatalf("node %s is shown as %+v in\n%s", n.Name, usage, w)
		}
	}
}
