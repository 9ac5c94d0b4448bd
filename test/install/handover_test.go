//go:build upgrade

package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

// release is a scheduler, and the manifest that it runs on.
type release struct{ program, manifest string }

func TestUpgradeAndRollbackEvictNobodyAndKeepTheCharges(t *testing.T) {
	first, current := release{"test-first-release", firstRelease}, release{"muster-scheduler", "manifests/install.yaml"}
	imageOnly := release{current.program, first.manifest}
	for name, releases := range map[string][]release{
		"up":                  {first, current},
		"back":                {current, first},
		"image only and back": {first, imageOnly, first},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, harness.Options{NoCRDs: true})
			c.kubectl("apply", "--filename", releases[0].manifest)
			s := c.runRelease(releases[0])
			steady := c.stopHalfwayThroughAnEviction()
			for _, next := range releases[1:] {
				// As in a rollout, the roles change first. The CRD is not rolled back.
				if next == current {
					c.kubectl("apply", "--server-side", "--force-conflicts", "--filename", "manifests/crds/")
				}
				c.kubectl("apply", "--filename", next.manifest, "--selector", "app.kubernetes.io/name=muster")
				check(t, s.Terminate(t.Context()))
				// So that only the next scheduler can have written what is checked.
				c.kubectl("patch", "queues.muster.dev", "research", "--subresource=status", "--type=merge", `--patch={"status": null}`)
				s = c.runRelease(next)
				c.charges(32, next == current)
			}
			c.finishTheEviction()

			c.runs("steady", 2)
			for _, pod := range c.pods(metav1.NamespaceDefault, "app=steady") {
				if !slices.ContainsFunc(steady, func(before corev1.Pod) bool { return before.UID == pod.UID }) || isEvicted(pod) {
					t.Errorf("a pod that ran before has been evicted: now there is %s, with %+v", pod.Name, pod.Status.Conditions)
				}
			}
		})
	}
}

// runRelease runs the pod template that is installed, since pods of the release before may be about.
func (c cluster) runRelease(r release) *harness.Scheduler {
	deployment, err := c.Client.AppsV1().Deployments(musterNamespace).Get(c.t.Context(), schedulerName, metav1.GetOptions{})
	check(c.t, err)
	options := c.optionsOf(corev1.Pod{ObjectMeta: deployment.ObjectMeta, Spec: deployment.Spec.Template.Spec})
	options.Binary, err = harness.Binary(r.program)
	check(c.t, err)
	return c.schedule(options)
}

// refuseDeletion is a webhook that nothing answers, which the API server reports as a passing error of its own.
const refuseDeletion = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: refuse-deletion}
webhooks:
  - name: refuse-deletion.example.com
    clientConfig: {url: "https://127.0.0.1:%d"}
    objectSelector: {matchLabels: {refuse-deletion: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}]
    admissionReviewVersions: [v1]
    sideEffects: None
`

// stopHalfwayThroughAnEviction fills a queue of 40 GPUs with the gangs steady and victim, has a third wait, and has
// urgent preempt victim. Of that, one pod is gone, one terminates and one has yet to be deleted. It returns steady's
// pods, which urgent has the right to evict too.
func (c cluster) stopHalfwayThroughAnEviction() []corev1.Pod {
	for i := range 7 {
		node := harness.Node(fmt.Sprint("node-", i), 8)
		node.Labels[v1alpha1.PoolLabel] = "h100"
		check(c.t, c.AddNodes(c.t.Context(), node))
	}
	c.apply(strings.Replace(queueAndPriorities, "gpu: 16", "gpu: 40", 1))
	c.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: steady}, value: 50}")
	c.deployGang("steady", "steady", 2)
	c.runs("steady", 2)
	c.deployGang("victim", "", 3)
	c.runs("victim", 3)
	c.deployGang("waiting", "", 2)
	c.waits("waiting", 2, string(v1alpha1.WaitingForQuota))

	victims := c.pods(metav1.NamespaceDefault, "app=victim")
	c.kubectl("annotate", "pod", victims[1].Name, harness.ExitAfterAnnotation+"="+harness.Never)
	c.kubectl("label", "pod", victims[2].Name, "refuse-deletion=true")
	port, err := harness.FreePort()
	check(c.t, err)
	c.apply(fmt.Sprintf(refuseDeletion, port))
	eventually(c.t, func() error {
		dryRun := metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
		return refused(c.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(c.t.Context(), victims[2].Name, dryRun), "refuse-deletion")
	})

	steady := c.pods(metav1.NamespaceDefault, "app=steady")
	c.deployGang("urgent", "urgent", 3)
	c.waits("urgent", 3, string(v1alpha1.WaitingForVictims))
	eventually(c.t, func() error {
		var states []string
		for _, pod := range c.pods(metav1.NamespaceDefault, "app=victim") {
			if pod.Spec.NodeName != "" {
				states = append(states, fmt.Sprint(pod.Name, " ", pod.DeletionTimestamp != nil))
			}
		}
		if want := []string{victims[1].Name + " true", victims[2].Name + " false"}; !slices.Equal(states, want) {
			return fmt.Errorf("the bound victims and whether they terminate: %q, want %q", states, want)
		}
		return nil
	})
	c.charges(32, false)
	return steady
}

// finishTheEviction first offers the room that is free so far to a gang that would fit into it.
func (c cluster) finishTheEviction() {
	c.deployGang("small", "", 1)
	c.waits("small", 1, string(v1alpha1.WaitingForQuota))
	c.waits("urgent", 3, string(v1alpha1.WaitingForVictims))

	c.kubectl("delete", "validatingwebhookconfiguration", "refuse-deletion")
	c.kubectl("annotate", "pods", "--selector=app=victim,!refuse-deletion", "--overwrite", harness.ExitAfterAnnotation+"=0s")
	c.runs("urgent", 3)
	c.waits("victim", 3, string(v1alpha1.WaitingForQuota))
	c.waits("waiting", 2, string(v1alpha1.WaitingForQuota))
	c.charges(40, false)

	c.kubectl("delete", "deployment", "victim", "--cascade=foreground")
	c.kubectl("delete", "deployment", "urgent")
	c.runs("waiting", 2)
	c.runs("small", 1)
	c.charges(40, false)
}

// deployGang has a grace period so long that no victim counts as stuck on a slow machine.
func (c cluster) deployGang(name, priorityClass string, size int) {
	c.t.Helper()
	c.apply(strings.NewReplacer("replicas: 2", fmt.Sprint("replicas: ", size),
		"schedulerName: muster", "schedulerName: muster\n      terminationGracePeriodSeconds: 600").Replace(fmt.Sprintf(deploymentOfTwo, name, priorityClass)))
}

func (c cluster) charges(gpus int64, alsoInThePool bool) {
	c.t.Helper()
	eventually(c.t, func() error {
		queue, err := c.Queues.Get(c.t.Context(), "research", metav1.GetOptions{})
		if err != nil {
			return err
		}
		has := func(used corev1.ResourceList) bool { return used.Name(harness.GPU, "").Value() == gpus }
		inPool := slices.ContainsFunc(queue.Status.Pools, func(pool v1alpha1.PoolStatus) bool { return has(pool.Used) })
		if !has(queue.Status.Used) || alsoInThePool && !inPool {
			return fmt.Errorf("want %d GPUs used, got %+v", gpus, queue.Status)
		}
		return nil
	})
}

func isEvicted(pod corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.DisruptionTarget
	})
}
