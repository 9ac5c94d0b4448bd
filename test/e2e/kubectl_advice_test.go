package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

// Advised waits until "why" offers a change to a Job with that outcome, and returns the change's value.
func (s shell) Advised(w *workload, change visibilityv1alpha1.Change, outcome visibilityv1alpha1.Outcome) (value string) {
	s.c.t.Helper()
	s.c.Eventually(func() error {
		var report struct {
			Gangs []struct{ Changes []visibilityv1alpha1.Advice }
		}
		got := s.Run("muster why job/" + w.Name + " -o json")
		if err := json.Unmarshal([]byte(got.stdout), &report); err == nil && len(report.Gangs) == 1 {
			changes := report.Gangs[0].Changes
			if i := slices.IndexFunc(changes, func(a visibilityv1alpha1.Advice) bool { return a.Change == change && a.Outcome == outcome }); i >= 0 {
				value = changes[i].Value
				return nil
			}
		}
		return fmt.Errorf("no advice is %s with the outcome %s:\n%s", change, outcome, got)
	})
	s.Shows("muster why job/"+w.Name, "What you can do:", strings.TrimPrefix(value, string(harness.GPU)+"="))
	return value
}

// TakesAdvice submits a Job, checks the advice that it gets, and replaces it with one that follows that. This one has to run.
func (c *testCluster) TakesAdvice(change visibilityv1alpha1.Change, want string, pods int, options []workloadOption, edits ...workloadOption) {
	c.t.Helper()
	name := strings.ToLower(string(change))
	asked := c.Job(name, options...)
	if got := c.AdminShell().Advised(asked, change, visibilityv1alpha1.Starts); got != want {
		c.t.Errorf("the advice %s has the value %q, want %q", change, got, want)
	}
	c.Delete(asked)
	c.Has(asked, 0)
	followed := c.Job(name+"-edited", slices.Concat(options, edits)...)
	c.Runs(followed, pods)
	c.Delete(followed)
	c.Has(followed, 0)
}

func TestAdviceIsTrueWhenFollowed(t *testing.T) {
	type options = []workloadOption
	c := cluster(t, withAPIService(), nodes(1, gpus(8), model("h100"), label(rackLabel, "a")), nodes(1, gpus(8), model("a100"), label(rackLabel, "b")),
		queue("none", limit(gpus(0))), queue("small", guaranteed(gpus(4))))
	c.Add(queue("ours", forNamespaces(corev1.LabelMetadataName, c.Namespace)))

	c.TakesAdvice(visibilityv1alpha1.FewerMembers, "4", 4, options{gangOf(6), gpus(4)}, minMember(4))
	c.TakesAdvice(visibilityv1alpha1.SmallerPods, "nvidia.com/gpu=8", 1, options{gpus(16)}, gpus(8))
	c.TakesAdvice(visibilityv1alpha1.OtherQueue, "ours", 1, options{gpus(8), in("none")}, in("ours"))
	c.TakesAdvice(visibilityv1alpha1.NoRequiredTopology, rackLabel, 2, options{gangOf(2), gpus(8), inOneRack()},
		blueprintOption(func(b *blueprint) { delete(b.annotations, "muster.dev/topology-required") }))
	c.TakesAdvice(visibilityv1alpha1.Preemptible, "", 1, options{gpus(8), in("small"), notPreemptible()}, annotation("muster.dev/preemptible", "true"))
	c.Runs(c.Job("hog", gpus(8), selecting(harness.ModelLabel, "h100")), 1)
	c.TakesAdvice(visibilityv1alpha1.OtherPool, "a100", 1, options{gpus(8), selecting(harness.ModelLabel, "h100")}, selecting(harness.ModelLabel, "a100"))
}

func TestAdviceToBackfillOrToPreemptIsTrueWhenFollowed(t *testing.T) {
	c := cluster(t, withAPIService())
	starved, _ := c.StarvesBehind(time.Hour)
	admin, long := c.AdminShell(), c.Job("long", gpus(8))
	gap, err := time.ParseDuration(admin.Advised(long, visibilityv1alpha1.ShorterRuntime, visibilityv1alpha1.Starts))
	c.Must(err)
	c.Delete(long)
	c.Runs(c.Job("short", gpus(8), expectedToRun(gap)), 1)
	c.Delete(starved)

	// The control plane may have other tests' classes too, and the advice names the lowest that will do.
	c.priorityClassName(priorityClass{10, corev1.PreemptLowerPriority})
	advised := admin.Advised(c.Job("modest", gpus(8)), visibilityv1alpha1.HigherPriority, visibilityv1alpha1.Preempts)
	class, err := c.Client.SchedulingV1().PriorityClasses().Get(c.ctx, advised, metav1.GetOptions{})
	c.Must(err)
	c.Runs(c.Job("urgent", gpus(8), priority(class.Value)), 1)
}

func TestWhyNeverTellsAGangToWaitInVain(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)))
	c.Waits(c.Pod("huge", gpus(16)), WaitingForNodes)
	admin := c.AdminShell()
	admin.Omits(admin.Shows("muster why pod/huge", "cannot start as it is: waiting will not help", "Start: never", "more than 8 nvidia.com/gpu"), "Wait:", "priorityClassName")

	tenant := c.TenantShell(gangsResource, "pods")
	tenant.Omits(tenant.Shows("muster why pod/huge", "WaitingForNodes", "no changes were tried", "may not create trials"), "What you can do")
}

func TestWhySaysPlainlyThatAGangHasNoPodToStart(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)))
	c.Pod("single", gated())
	c.Job("pair", gangOf(2), gated())
	c.AdminShell().Shows("muster why pod/single", "it has no pod to start; scheduling gates hold back 1 pod")
	c.AdminShell().Shows("muster why job/pair", "it has none of the 2 pods that must start together; scheduling gates hold back 2 pods")
}
