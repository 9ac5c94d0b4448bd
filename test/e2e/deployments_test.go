package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
)

// revisionLabel tells a Deployment's revisions apart.
const revisionLabel = "revision"

func ofRevision(name string) func(*corev1.Pod) bool {
	return func(p *corev1.Pod) bool { return p.Labels[revisionLabel] == name }
}

// RollOut changes a Deployment's template. To name an earlier revision is to roll back.
func (c *testCluster) RollOut(w *workload, revision string, requests ...amount) {
	c.t.Helper()
	c.EditDeployment(w, func(d *appsv1.Deployment) {
		d.Spec.Template.Labels[revisionLabel] = revision
		if len(requests) > 0 {
			d.Spec.Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Limits: resourceList(requests...)}
		}
	})
}

// RunsRevision waits until the workload has n pods, all bound and of that revision.
func (c *testCluster) RunsRevision(w *workload, revision string, n int) {
	c.t.Helper()
	c.Has(w, n, isBound, ofRevision(revision))
	c.Has(w, n)
}

func TestRolloutsKeepTheirRoomFromARival(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		nodes  int
		queue  fixture
		reason v1alpha1.Reason
	}{
		"full cluster": {2, queue("q"), WaitingForNodes},
		"full queue":   {4, queue("q", limit(gpus(16))), WaitingForQuota},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, nodes(test.nodes, gpus(8)), test.queue)
			llm := c.Deploy("llm", gangOf(4), gpus(4), in("q"), label(revisionLabel, "a"))
			c.Runs(llm, 4)
			rival := c.Deploy("rival", gangOf(4), gpus(4), in("q"))
			single := c.Pod("single", gpus(4), in("q"))
			c.Waits(rival, test.reason)
			c.Waits(single, test.reason)

			c.RollOut(llm, "b")
			c.RunsRevision(llm, "b", 4)
			c.RollOut(llm, "a")
			c.RunsRevision(llm, "a", 4)
			c.EditDeployment(llm, func(d *appsv1.Deployment) {
				d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
			})
			c.RollOut(llm, "c")
			c.RunsRevision(llm, "c", 4)
			c.NeverBound(rival, single)

			c.Delete(single)
			c.Delete(llm)
			c.Runs(rival, 4)
		})
	}
}

func TestARolloutThatCannotProgressSaysSo(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	llm := c.Deploy("llm", gangOf(4), gpus(4), withDeployment(func(d *appsv1.Deployment) {
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: ptr.To(intstr.FromInt32(0))}
	}))
	c.Runs(llm, 4)

	c.RollOut(llm, "b")
	c.RestWaits(llm, WaitingForNodes, "maxUnavailable: 0")
	c.Runs(llm, 4)

	c.Add(nodes(1, gpus(4)))
	c.RunsRevision(llm, "b", 4)
}

func TestALoweredRequestStartsPastTheOldRevision(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)))
	llm := c.Deploy("llm", gangOf(4), gpus(8), label(revisionLabel, "huge"))
	c.Waits(llm, WaitingForNodes)

	c.RollOut(llm, "large", gpus(6))
	c.Waits(llm, WaitingForNodes, "24")
	c.NeverBound(llm)

	c.RollOut(llm, "small", gpus(4))
	c.RunsRevision(llm, "small", 4)
	if steps := c.Steps(podBound, llm); len(steps) != 4 {
		t.Errorf("want only the newest revision bound, but: %v", steps)
	}
}

func TestScalingAndRecreatingNeedNoCleanUp(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q", limit(gpus(16))))
	llm := c.Deploy("llm", gangOf(2), gpus(8), in("q"))
	for range 3 {
		c.Runs(llm, 2)
		c.Scale(llm, 0)
		c.Has(llm, 0, isLive)
		c.Scale(llm, 2)
	}
	c.Scale(llm, 0)
	c.Scale(llm, 2)
	old := c.Runs(llm, 2)

	c.Delete(llm)
	llm = c.Deploy("llm", gangOf(4), gpus(4), in("q"))
	c.Has(llm, 4, isBound, func(p *corev1.Pod) bool { return p.OwnerReferences[0].UID != old[0].OwnerReferences[0].UID })
	c.Has(llm, 4)
	c.Uses("q", gpus(16))

	c.Scale(llm, 0)
	c.Uses("q", gpus(0))
	c.Reserves("q", gpus(0))
	c.Delete(llm)
	c.Eventually(func() error {
		if gangs := c.Gangs(); len(gangs) > 0 {
			return fmt.Errorf("gangs are left: %+v", gangs)
		}
		return nil
	})
}

func TestEditingTheMinimumOfAWaitingGang(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q"))
	lowered := c.Deploy("lowered", gangOf(3), gpus(8), in("q"))
	c.Waits(lowered, WaitingForNodes, "3 pods")
	c.EditDeployment(lowered, func(d *appsv1.Deployment) { d.Annotations[v1alpha1.MinMemberAnnotation] = "2" })
	c.Runs(lowered, 2)
	c.Delete(lowered)

	removed := c.Deploy("removed", gangOf(3), gpus(8), in("q"))
	c.Waits(removed, WaitingForNodes, "3 pods")
	c.EditDeployment(removed, func(d *appsv1.Deployment) { delete(d.Annotations, v1alpha1.MinMemberAnnotation) })
	c.Runs(removed, 2)

	c.Delete(removed)
	c.Uses("q", gpus(0))
	c.Reserves("q", gpus(0))
}

func TestAGangScaledBelowItsMinimumStillReplacesPods(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q"))
	llm := c.Deploy("llm", gangOf(4), gpus(4), in("q"))
	c.Runs(llm, 4)
	c.Scale(llm, 2)
	c.Uses("q", gpus(8))
	c.Reserves("q", gpus(0))

	c.DeletePod(c.Runs(llm, 2)[0])
	c.Runs(llm, 2)
	c.RestartScheduler()
	c.DeletePod(c.Runs(llm, 2)[0])
	c.Runs(llm, 2)

	c.Delete(llm)
	c.Uses("q", gpus(0))
	c.Reserves("q", gpus(0))
}

func TestSlowRolloutsOutlastARivalAndARestart(t *testing.T) {
	t.Parallel()
	for name, strategy := range map[string]appsv1.DeploymentStrategy{
		"rolling":     {},
		"all at once": {RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: ptr.To(intstr.FromInt32(0)), MaxUnavailable: ptr.To(intstr.FromString("100%"))}},
		"recreate":    {Type: appsv1.RecreateDeploymentStrategyType},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, nodes(2, gpus(8)), queue("q", starvationTimeout(time.Second)))
			llm := c.Deploy("llm", gangOf(4), gpus(4), in("q"), neverExits(), withDeployment(func(d *appsv1.Deployment) { d.Spec.Strategy = strategy }))
			old := c.Runs(llm, 4)
			rival := c.Job("rival", gpus(4), in("q"))
			c.Waits(rival, WaitingForNodes)

			c.RollOut(llm, "b")
			c.Eventually(func() error {
				if len(c.PodsOf(llm, isTerminating)) == 0 {
					return errors.New("no old pod is terminating")
				}
				return nil
			})
			c.RestartScheduler()
			c.Waits(rival, WaitingForNodes)
			c.LetExit(old...)
			c.RunsRevision(llm, "b", 4)
			c.NeverBound(rival)
		})
	}
}

func TestARolloutToAnotherRequestFinishes(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q"))
	llm := c.Deploy("llm", gangOf(4), gpus(2), in("q"))
	c.Runs(llm, 4)
	c.RollOut(llm, "larger", gpus(4))
	c.RunsRevision(llm, "larger", 4)

	c.RollOut(llm, "too-large", gpus(16))
	c.RestWaits(llm, WaitingForNodes)
	c.RollOut(llm, "larger", gpus(4))
	c.RunsRevision(llm, "larger", 4)

	rival := c.Pod("rival", gpus(4), in("q"))
	c.Waits(rival, WaitingForNodes)
	c.RollOut(llm, "smaller", gpus(2))
	c.RunsRevision(llm, "smaller", 4)
	c.Runs(rival, 1)
	c.Reserves("q", gpus(0))
}

func TestARecreatedGangWaitsForItsNamesakesPods(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)))
	llm := c.Deploy("llm", gangOf(2), gpus(8), neverExits())
	old := c.Runs(llm, 2)
	c.Delete(llm)
	c.Has(llm, 2, isTerminating)

	llm = c.Deploy("llm", gangOf(2), gpus(8))
	c.Has(llm, 2, isPending)
	c.NothingHappens()
	c.Has(llm, 0, isBound)
	c.LetExit(old[0])
	c.Runs(llm, 2)
}
