package e2e

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"muster.dev/muster/test/harness"
)

func TestADaemonSetStartsOnAllNodesOrNone(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)))
	other := c.Pod("other", gpus(1))
	c.Runs(other, 1)
	c.Add(exampleManifest("daemonset.yaml"))
	burnIn := &workload{Namespace: c.Namespace, Name: "burn-in", Gang: "daemonset-burn-in", Selector: "app=burn-in"}
	c.Waits(burnIn, WaitingForNodes, "3 pods")
	c.NeverBound(burnIn)

	c.Delete(other)
	c.Runs(burnIn, 3)
	c.Add(nodes(1, gpus(8)))
	c.Runs(burnIn, 4)
}

func TestAReplicaSetOfItsOwnIsAGang(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)))
	w, b := c.draft("ReplicaSet", "plain", []workloadOption{gangOf(2), gpus(8)})
	_, err := c.Client.AppsV1().ReplicaSets(w.Namespace).Create(c.ctx, &appsv1.ReplicaSet{
		ObjectMeta: b.meta(w.Name),
		Spec:       appsv1.ReplicaSetSpec{Replicas: &b.replicas, Selector: selectorOf(w.Name), Template: b.template},
	}, metav1.CreateOptions{})
	c.Must(err)
	c.Waits(w, WaitingForNodes, "2 pods")

	c.Add(nodes(1, gpus(8)))
	c.Runs(w, 2)
}

func TestVolcanoAnnotationsAreHonouredOrRefusedByName(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8)), queue("q", limit(gpus(8))))
	llm := c.Deploy("llm", replicas(2), gpus(8),
		annotation("scheduling.volcano.sh/group-min-member", "2"), annotation("scheduling.volcano.sh/queue-name", "q"))
	c.Waits(llm, ExceedsQueueLimit, "2 pods", `queue "q"`)
	c.Update(queue("q"))
	c.Runs(llm, 2)

	grouped := c.Job("grouped", replicas(2), podAnnotation("scheduling.k8s.io/group-name", "ring"))
	c.Waits(grouped, InvalidSpec, `scheduling.k8s.io/group-name: "ring"`)
	c.NeverBound(grouped)
}

func TestNativePodGroups(t *testing.T) {
	c := cluster(t, ownControlPlane(harness.Options{NativePodGroups: true}), nodes(1, gpus(8)), exampleManifest("native-podgroup.yaml"))
	solver := &workload{Namespace: c.Namespace, Name: "solver", Gang: "podgroup-solver", Selector: "job-name=solver"}
	c.Waits(solver, WaitingForNodes, "2 pods")
	c.Add(nodes(1, gpus(8)))
	c.Runs(solver, 2)

	shared := c.Pod("shared", withPod(func(p *corev1.PodSpec) {
		p.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: ptr.To("shared")}
	}))
	shared.Gang = "podgroup-shared"
	c.Waits(shared, WaitingForMembers, `PodGroup "shared"`, "does not exist")
}

const deviceDriver = "gpu.example.com"

// devicesOn plays a DRA driver that offers that many devices on a node.
func devicesOn(node string, count int) fixture {
	return func(c *testCluster) {
		c.t.Helper()
		c.Add(manifest(fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %s}, spec: {}}", deviceDriver)))
		slice := &resourcev1.ResourceSlice{
			ObjectMeta: metav1.ObjectMeta{Name: node},
			Spec:       resourcev1.ResourceSliceSpec{Driver: deviceDriver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1}},
		}
		for i := range count {
			slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprintf("gpu-%d", i)})
		}
		_, err := c.Client.ResourceV1().ResourceSlices().Create(c.ctx, slice, metav1.CreateOptions{})
		c.Must(err)
	}
}

func oneDeviceTemplate() fixture {
	return manifest(`
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: device}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]}}}
`)
}

func claimingADevice() withPod {
	return func(p *corev1.PodSpec) {
		p.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: ptr.To("device")}}
	}
}

// HoldsDevices waits until that many claims are allocated, each with a device of its own.
func (c *testCluster) HoldsDevices(n int) {
	c.t.Helper()
	c.Eventually(func() error {
		claims, err := c.Client.ResourceV1().ResourceClaims(c.Namespace).List(c.ctx, metav1.ListOptions{})
		c.Must(err)
		var devices []string
		for _, claim := range claims.Items {
			if allocation := claim.Status.Allocation; allocation != nil {
				devices = append(devices, allocation.Devices.Results[0].Pool+"/"+allocation.Devices.Results[0].Device)
			}
		}
		if len(devices) != n || len(sets.New(devices...)) != n {
			return fmt.Errorf("the claims have the devices %v, want %d different ones", devices, n)
		}
		return nil
	})
}

func TestMembersGetDistinctDevicesOrNone(t *testing.T) {
	c := cluster(t, nodes(2), devicesOn("node-1", 2), oneDeviceTemplate())
	render := c.Job("render", gangOf(3), claimingADevice())
	c.Waits(render, WaitingForNodes, "2 fitted")
	c.HoldsDevices(0)

	c.Add(devicesOn("node-2", 1))
	pods := c.Runs(render, 3)
	c.HoldsDevices(3)

	next := c.Job("next", gangOf(2), claimingADevice())
	c.Waits(next, WaitingForNodes, "0 fitted")
	c.Finish(pods...)
	c.Runs(next, 2)
	c.HoldsDevices(2)

	c.Waits(c.StatefulSet("ordered", gangOf(2), claimingADevice()), InvalidSpec, "podManagementPolicy: Parallel")
}

// Claims are released one by one, so their events come while the next gang is being tried.
func TestDevicesPassFromGangToGang(t *testing.T) {
	c := cluster(t, nodes(2), devicesOn("node-1", 2), devicesOn("node-2", 1), oneDeviceTemplate())
	pods := c.Runs(c.Job("first", gangOf(3), claimingADevice()), 3)
	for i := range 6 {
		next := c.Job(fmt.Sprintf("next-%d", i), gangOf(3), claimingADevice())
		c.Waits(next, WaitingForNodes, "0 fitted")
		c.Finish(pods...)
		pods = c.Runs(next, 3)
	}
	c.HoldsDevices(3)
}
