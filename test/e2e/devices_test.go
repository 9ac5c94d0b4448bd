package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

func TestMembersGetDistinctDevicesOrNone(t *testing.T) {
	c := cluster(t, nodes(2), devicesOn("node-1", 2), oneDeviceTemplate())
	render := c.Job("render", gangOf(3), claimingADevice())
	c.Waits(render, WaitingForNodes, "2 of 3 pods fit")
	c.HoldsDevices(0)

	c.Add(devicesOn("node-2", 1))
	pods := c.Runs(render, 3)
	c.HoldsDevices(3)

	next := c.Job("next", gangOf(2), claimingADevice())
	c.Waits(next, WaitingForNodes, "0 of 2 pods fit")
	c.Finish(pods...)
	c.Runs(next, 2)
	c.HoldsDevices(2)
}

// Claims are released one by one, so their events come while the next gang is being tried.
func TestDevicesPassFromGangToGang(t *testing.T) {
	c := cluster(t, nodes(2), devicesOn("node-1", 2), devicesOn("node-2", 1), oneDeviceTemplate())
	pods := c.Runs(c.Job("first", gangOf(3), claimingADevice()), 3)
	for i := range 6 {
		next := c.Job(fmt.Sprintf("next-%d", i), gangOf(3), claimingADevice())
		c.Waits(next, WaitingForNodes, "0 of 3 pods fit")
		c.Finish(pods...)
		pods = c.Runs(next, 3)
	}
	c.HoldsDevices(3)
}

func TestDevicesCountAgainstALimitAlsoAfterARestart(t *testing.T) {
	c := cluster(t, nodes(2, model("h100")), devicesOn("node-1", 4), devicesOn("node-2", 4), oneDeviceTemplate(), queue("q", listing("h100", limit(devices(3)))))
	pods := c.Runs(c.Job("first", gangOf(2), claimingADevice(), in("q")), 2)
	c.Uses("q", devices(2))
	c.Waits(c.Job("huge", gangOf(4), claimingADevice(), in("q")), ExceedsQueueLimit, "needs 4 deviceclass.resource.kubernetes.io/gpu.example.com")
	second := c.Job("second", gangOf(2), claimingADevice(), in("q"))
	c.Waits(second, WaitingForQuota, `in pool "h100"`, "limit of 3")
	c.RestartScheduler()
	c.NothingHappens()
	c.UsesIn("h100", "q", devices(2))
	c.Finish(pods...)
	c.Runs(second, 2)
}

func TestDevicesAreReclaimedForAWholeGangAndKeptForIt(t *testing.T) {
	c := cluster(t, nodes(2), devicesOn("node-1", 2), devicesOn("node-2", 2), oneDeviceTemplate(), queue("owner", guaranteed(devices(4))))
	slow := c.Deploy("slow", gangOf(2), claimingADevice(), neverExits())
	lingering := c.Runs(slow, 2)
	quick := c.Deploy("quick", claimingADevice())
	c.Runs(quick, 1)
	c.Waits(c.Job("vain", gangOf(5), claimingADevice(), priority(1)), WaitingForNodes)
	c.Evicted(0)

	owner := c.Job("owner", gangOf(4), claimingADevice(), in("owner"))
	c.Evicted(3, slow, quick)
	c.Waits(owner, WaitingForVictims)
	c.Reserves("owner", devices(4))
	c.Waits(quick, WaitingForNodes)
	c.NothingHappens()
	c.LetExit(lingering...)
	c.Runs(owner, 4)
	c.Evicted(3)
}

func TestPreemptionEvictsOnlyThePodWhoseDeviceIsSelected(t *testing.T) {
	c := cluster(t, nodes(1), devicesOn("node-1", 3), oneDeviceTemplate(), claimTemplate("second", exactly(withIndex("== 1"))))
	var low []*workload
	for i := range 3 {
		low = append(low, c.Pod(fmt.Sprint("low-", i), claimingADevice()))
		c.Runs(low[i], 1)
	}
	c.Runs(c.Job("urgent", claiming("second"), priority(1)), 1)
	c.Evicted(1, low[1])
	c.Evicted(1)
}

// The controller frees a claim some time after its pod is gone. Here it cannot, for as long as the test likes.
func TestAPreemptorWaitsForItsVictimsDevicesWithoutEvictingMore(t *testing.T) {
	c := cluster(t, nodes(2), devicesOn("node-1", 1), devicesOn("node-2", 1), oneDeviceTemplate())
	c.Runs(c.Pods("low", replicas(2), minMember(1), claimingADevice()), 2)
	lift := c.Refuses("resourceclaims/status", "!has(oldObject.status.allocation) || has(object.status.allocation)")
	urgent := c.Job("urgent", claimingADevice(), priority(1))
	c.Evicted(1)
	c.Waits(urgent, WaitingForVictims)
	c.NothingHappens()
	lift()
	c.Runs(urgent, 1)
	c.Evicted(1)
}

// Refuses has the API server refuse the updates to claims that fail a CEL test, until it is told otherwise.
func (c *testCluster) Refuses(resource, test string) (lift func()) {
	c.t.Helper()
	c.Add(sharedClaim("probe", exactly("count: 1")), manifest(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: claims}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [%s]}]}
  validations: [{expression: "object.metadata.name != 'probe' && (%s)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: claims}
spec: {policyName: claims, validationActions: [Deny]}
`, resource, test)))
	claims := c.Client.ResourceV1().ResourceClaims(c.Namespace)
	c.Eventually(func() error {
		probe, err := claims.Get(c.ctx, "probe", metav1.GetOptions{})
		c.Must(err)
		if _, err := claims.UpdateStatus(c.ctx, probe, metav1.UpdateOptions{}); err == nil {
			return fmt.Errorf("the policy on %s is not in force", resource)
		}
		return nil
	})
	return func() {
		c.Must(c.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(c.ctx, "claims", metav1.DeleteOptions{}))
	}
}

// neverAttached makes a device that is allocated wait for a condition that nothing sets.
func neverAttached(device *resourcev1.Device) {
	device.BindingConditions, device.BindingFailureConditions = []string{"Attached"}, []string{"Failed"}
}

func TestAStartThatFailsFreesItsDevices(t *testing.T) {
	for name, fail := range map[string]func(*testCluster){
		"as it is called off": func(c *testCluster) { c.EditNode("node-2", cordoned()) },
		"under the next leader": func(c *testCluster) {
			c.KillScheduler()
			c.EditNode("node-2", cordoned())
			c.StartScheduler()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, nodes(2), devicesOn("node-1", 1), devicesOn("node-2", 1, neverAttached), oneDeviceTemplate(), pluginArgs("startTimeout: 1h"))
			pair := c.Job("pair", gangOf(2), claimingADevice())
			c.Waits(pair, Starting)
			c.HoldsDevices(2)
			fail(c)
			c.HoldsDevices(0)
			c.Runs(c.Job("other", claimingADevice()), 1)
			c.NeverBound(pair)
		})
	}
}

func TestASharedClaimIsChargedOnceAndFreedWithItsLastUser(t *testing.T) {
	c := cluster(t, nodes(2), devicesOn("node-2", 2), oneDeviceTemplate(), sharedClaim("both", exactly("count: 2")), queue("q", limit(devices(2))))
	many := c.Pods("many", gangOf(12), sharing("both"), in("q"))
	first := c.Runs(many, 12)
	late := c.Pod("late", sharing("both"), in("q"))
	c.Runs(late, 1)
	c.Uses("q", devices(2))
	c.Finish(first[0])
	c.Waits(c.Job("more", claimingADevice(), in("q")), WaitingForQuota, "limit of 2")

	c.Runs(c.Job("urgent", claimingADevice(), in("q"), priority(1)), 1)
	c.Evicted(12, many, late)
}

func TestAClaimFromATemplateThatOthersNameIsChargedOnce(t *testing.T) {
	c := cluster(t, nodes(1), devicesOn("node-1", 4), oneDeviceTemplate(), queue("q", limit(devices(2))))
	first := c.Pod("first", claimingADevice(), in("q"))
	c.Runs(first, 1)
	set := c.StatefulSet("set", gangOf(2), claimingADevice(), in("q"), podAnnotation(harness.ReadyAfterAnnotation, harness.Never))
	c.Waits(set, WaitingForQuota, "limit of 2")
	// This guest comes before the claim's owner, and the next one after it.
	c.Runs(c.Pod("early", sharing(c.ClaimOf(set)), in("q")), 1)
	late := c.Pod("late", sharing(c.ClaimOf(first)), in("q"))
	c.Runs(late, 1)
	c.RestartScheduler()
	c.Delete(first)
	c.Has(first, 0)
	c.NothingHappens()
	c.Uses("q", devices(2))
	c.NeverBound(set) // Its second pod needs a device of its own.

	c.Delete(late)
	owner := c.Runs(set, 1)
	c.Uses("q", devices(1))
	c.Reserves("q", devices(1))
	c.LetBeReady(owner[0])
	c.Runs(set, 2)
	c.HoldsDevices(2)
}

func TestAllDevicesOfANodeAreChargedAsManyAsTheyAre(t *testing.T) {
	c := cluster(t, nodes(2), devicesOn("node-1", 4), devicesOn("node-2", 2), claimTemplate("all", exactly("allocationMode: All")), oneDeviceTemplate(),
		queue("q", limit(devices(3))), queue("owner", guaranteed(devices(3))))
	if pods := c.Runs(c.Pod("fits", claiming("all"), in("q")), 1); pods[0].Spec.NodeName != "node-2" {
		t.Errorf("the pod is on %s, where it takes more than its queue's limit", pods[0].Spec.NodeName)
	}
	c.Uses("q", devices(2))
	c.Waits(c.Pod("second", claiming("all"), in("q")), WaitingForQuota, "needs 4 ", "limit of 3")

	c.Runs(c.Pod("borrower", claimingADevice()), 1)
	c.Waits(c.Pod("greedy", claiming("all"), in("owner"), onNode("node-1")), WaitingForNodes)
	c.Evicted(0)
}

func TestFirstAvailableFallsBackWhereTheQuotaEndsAndReclaimsItsGuarantee(t *testing.T) {
	c := cluster(t, nodes(1), devicesOn("node-1", 4), class("big", withIndex("< 2")), class("small", withIndex(">= 2")),
		claimTemplate("either", "firstAvailable: [{name: big, deviceClassName: big}, {name: small, deviceClassName: small}]"),
		queue("q", limit(devicesOf("big", 1))), queue("owner", guaranteed(devicesOf("small", 1))))
	web := c.Deploy("web", replicas(4), claiming("either"), in("q"))
	c.Runs(web, 3)
	c.Uses("q", devicesOf("big", 1), devicesOf("small", 2))
	c.RestWaits(web, WaitingForNodes, "limit of 1")

	c.Runs(c.Pod("last", claiming("either")), 1)
	c.Runs(c.Pod("owner", claiming("either"), in("owner")), 1)
	c.Uses("owner", devicesOf("big", 0), devicesOf("small", 1))
	c.Evicted(1, web)
}

func TestADeviceIsChargedUnderBothItsNamesHoweverItIsAskedFor(t *testing.T) {
	c := cluster(t, nodes(1), nodes(1, gpus(1)), devicesOn("node-1", 3), class(deviceClass, "extendedResourceName: "+string(harness.GPU)),
		oneDeviceTemplate(), queue("q"), queue("owner", guaranteed(gpus(3))))
	for i, asks := range []workloadOption{gpus(1), gpus(1), devices(1), claimingADevice()} {
		c.Runs(c.Pod(fmt.Sprint("pod-", i), asks, in("q")), 1)
		// The first gets the device plugin's GPU.
		c.Uses("q", gpus(int64(i+1)), devices(int64(i)))
	}
	c.RestartScheduler()
	c.Runs(c.Job("owner", gpus(3), in("owner")), 1)
	c.Evicted(3)
	c.Uses("owner", gpus(3), devices(3))
	c.Uses("q", gpus(1), devices(0))
}

func TestSharesOfOneDeviceAreChargedAsOne(t *testing.T) {
	c := cluster(t, nodes(2), devicesOn("node-1", 1, divisible), devicesOn("node-2", 1, divisible),
		claimTemplate("quarter", exactly("capacity: {requests: {memory: 10Gi}}")), queue("q", limit(devices(1))), queue("owner", guaranteed(devices(1))))
	web := c.Deploy("web", replicas(5), minMember(3), claiming("quarter"), in("q"))
	c.Runs(web, 4)
	c.Uses("q", devices(1))
	c.RestWaits(web, WaitingForQuota, "limit of 1")

	c.Runs(c.Pods("filler", gangOf(4), claiming("quarter")), 4)
	c.Runs(c.Job("owner", gangOf(4), claiming("quarter"), in("owner")), 4)
	c.Evicted(4)
	c.Uses("owner", devices(1))
}

func TestAdminAccessTakesNoDevice(t *testing.T) {
	c := cluster(t, nodes(1), devicesOn("node-1", 1), oneDeviceTemplate(), queue("q", limit(devices(1))))
	editObject(c, c.Client.CoreV1().Namespaces(), c.Namespace, func(n *corev1.Namespace) { n.Labels[resourcev1.DRAAdminNamespaceLabelKey] = "true" })
	c.Add(claimTemplate("monitor", exactly("adminAccess: true")))
	c.Runs(c.Pod("monitor", claiming("monitor"), in("q")), 1)
	c.Runs(c.Pod("worker", claimingADevice(), in("q")), 1)
	c.Uses("q", devices(1))
}

func TestAnOrderedStatefulSetIsPlannedWithTheDevicesOfItsLaterPods(t *testing.T) {
	c := cluster(t, nodes(2), devicesOn("node-1", 2), oneDeviceTemplate(), queue("q"))
	set := c.StatefulSet("set", gangOf(3), claimingADevice(), in("q"), podAnnotation(harness.ReadyAfterAnnotation, harness.Never))
	c.Waits(set, WaitingForNodes, "2 of 3 pods fit")
	c.Add(devicesOn("node-2", 1))
	c.Runs(set, 1)
	c.Reserves("q", devices(2))
	rival := c.Pod("rival", claimingADevice())
	c.Waits(rival, WaitingForNodes)
	for n := 1; n < 3; n++ {
		c.LetBeReady(c.Runs(set, n)[n-1])
	}
	c.Runs(set, 3)
	c.NeverBound(rival)
}

func TestEstimatesAndBackfillCountDevices(t *testing.T) {
	c := cluster(t, nodes(1), devicesOn("node-1", 2), oneDeviceTemplate(), queue("default", starvationTimeout(time.Second)))
	running := c.Runs(c.Job("running", claimingADevice(), annotation(v1alpha1.ExpectedRuntimeAnnotation, "1h")), 1)
	big := c.Job("big", gangOf(2), claimingADevice())
	c.IsDue(big, time.Hour, running[0])
	c.Reserves("default", devices(2))
	long := c.Job("long", claimingADevice(), annotation(v1alpha1.ExpectedRuntimeAnnotation, "2h"))
	c.Waits(long, WaitingForNodes, "reserved for a long-waiting gang")
	short := c.Runs(c.Job("short", claimingADevice(), annotation(v1alpha1.ExpectedRuntimeAnnotation, "10m")), 1)
	c.Finish(running[0], short[0])
	c.Runs(big, 2)
	c.NeverBound(long)
}
