package faults

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// edit is a tenant's try to keep borrowed room. It starts the borrower on all of the scene's nodes, and then acts.
type edit func(*preemption)

var edits = []edit{editQueue, editMinimum, editMinResources, editLabels, editGracePeriod, editPreemptible}

// afterAnEdit has a queue take back its guarantee of all the nodes. The crash may be nil.
func afterAnEdit(strike crash, choices ...edit) func(*scene) {
	return func(s *scene) {
		s.addNodes(s.size)
		s.addQueues(v1alpha1.QueueSpec{}, v1alpha1.QueueSpec{}, s.size+1, s.size+1)
		p := &preemption{scene: s, victim: s.gang("borrower", s.size, s.away, low, barePods, job, deployment, statefulSet)}
		p.victim.exitAfter = "1h"
		pick(s.rand, choices...)(p)
		if strike != nil {
			strike(s)
		}
		p.preemptor = s.submit(s.gang("owner", s.nodes, s.home, middle, barePods, job, deployment, statefulSet, orderedReady))
		s.has(p.victim, s.size, "terminating within the longest grace period", func(pod *corev1.Pod) bool {
			return isTerminating(pod) && *pod.DeletionGracePeriodSeconds <= maxGracePeriod
		})
		p.exit(p.victims...)
		s.runs(p.preemptor)
	}
}

func (p *preemption) borrow() { p.victims = p.runs(p.submit(p.victim)) }

func (p *preemption) borrowAndAnnotate(key string, values ...string) {
	p.borrow()
	must(p.t, p.victim.annotate(p.t.Context(), key, pick(p.rand, values...)))
}

func editQueue(p *preemption) {
	p.borrowAndAnnotate(v1alpha1.QueueAnnotation, p.home, "no-such-queue", "not a name")
}

func editMinimum(p *preemption) {
	p.borrowAndAnnotate(v1alpha1.MinMemberAnnotation, "1", "100", "head=1", "nonsense")
}

func editPreemptible(p *preemption) { p.borrowAndAnnotate(v1alpha1.PreemptibleAnnotation, "false") }

// editMinResources has the borrower keep one more node than it runs on.
func editMinResources(p *preemption) {
	p.victim.kind = podGroup
	p.borrow()
	p.addNodes(1)
	must(p.t, p.victim.applyPodGroup(p.t.Context(), p.nodes))
	p.eventually(p.t, "the free node is kept for the borrower", func(ctx context.Context) error {
		queue, err := p.cluster.Queues.Get(ctx, p.away, metav1.GetOptions{})
		if err == nil && isZero(queue.Status.Reserved) {
			return errors.New("its queue has nothing reserved")
		}
		return err
	})
}

// editLabels moves some members to another gang, to none, or to a role.
func editLabels(p *preemption) {
	p.victim.kind = barePods
	p.borrow()
	label := pick(p.rand, fmt.Sprintf("%q: %q", v1alpha1.GangLabel, p.area+"-owner-2"),
		fmt.Sprintf("%q: null", v1alpha1.GangLabel), fmt.Sprintf(`%q: "head"`, v1alpha1.RoleKey))
	must(p.t, p.victim.patchPods(p.t.Context(), p.victims[p.rand.IntN(p.size):], fmt.Appendf(nil, `{"metadata": {"labels": {%s}}}`, label)))
}

// editGracePeriod deletes some members, with a year to exit.
func editGracePeriod(p *preemption) {
	p.borrow()
	for _, pod := range p.victims[p.rand.IntN(p.size):] {
		must(p.t, p.cluster.Client.CoreV1().Pods(namespace).Delete(p.t.Context(), pod.Name, *metav1.NewDeleteOptions(365 * 24 * 3600)))
	}
}
