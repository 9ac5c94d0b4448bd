package e2e

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

func model(name string) labelPair { return label(harness.ModelLabel, name) }

// listing adds a pool to a queue. It takes the options limit and guaranteed.
func listing(name string, options ...queueOption) queueOption {
	var bounds v1alpha1.QueueSpec
	for _, o := range options {
		o(&bounds)
	}
	return func(q *v1alpha1.QueueSpec) {
		q.Pools = append(q.Pools, v1alpha1.PoolQuota{Name: name, Guaranteed: bounds.Guaranteed, Limit: bounds.Limit})
	}
}

// RunsIn is Runs for pods that are all on record in one pool.
func (c *testCluster) RunsIn(pool string, w *workload, n int) []*corev1.Pod {
	c.t.Helper()
	c.Runs(w, n)
	return c.Has(w, n, isBound, func(p *corev1.Pod) bool { return p.Annotations[v1alpha1.AdmittedPoolAnnotation] == pool })
}

// UsesIn is Uses for one of status.pools.
func (c *testCluster) UsesIn(pool, queue string, want ...amount) {
	c.t.Helper()
	c.Eventually(func() error {
		var used corev1.ResourceList
		pools := c.Queue(queue).Status.Pools
		if i := slices.IndexFunc(pools, func(s v1alpha1.PoolStatus) bool { return s.Name == pool }); i >= 0 {
			used = pools[i].Used
		}
		return hasAmounts(fmt.Sprintf("pool %s of queue %s", pool, queue), used, want)
	})
}

const deviceClass = harness.DeviceDriver

// devices is an amount of the class that has all devices.
func devices(n int64) amount { return devicesOf(deviceClass, n) }

func devicesOf(class string, n int64) amount {
	return amount{corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + class): *resource.NewQuantity(n, resource.DecimalSI)}
}

// devicesOn plays a DRA driver that offers that many devices on a node.
func devicesOn(node string, count int, edits ...func(*resourcev1.Device)) fixture {
	return func(c *testCluster) {
		c.t.Helper()
		slice := harness.DeviceSlice(node, "any", count)
		for i := range slice.Spec.Devices {
			for _, edit := range edits {
				edit(&slice.Spec.Devices[i])
			}
		}
		_, err := c.Client.ResourceV1().ResourceSlices().Create(c.ctx, slice, metav1.CreateOptions{})
		c.Must(err)
		c.Add(class(deviceClass, ""))
	}
}

// class takes the fields of a DeviceClass's spec.
func class(name, spec string) fixture {
	return manifest(fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %s}, spec: {%s}}", name, spec))
}

// withIndex is the field of a class or a request that selects devices by a comparison of their index, such as "< 2".
func withIndex(comparison string) string {
	return fmt.Sprintf(`selectors: [{cel: {expression: 'device.attributes["%s"].index %s'}}]`, harness.DeviceDriver, comparison)
}

// exactly is a request for devices of the class that has all, with more fields.
func exactly(fields string) string {
	return fmt.Sprintf("exactly: {deviceClassName: %s, %s}", deviceClass, fields)
}

// claimTemplate has one request.
func claimTemplate(name, request string) fixture {
	return manifest(fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %s}, spec: {spec: {devices: {requests: [{name: gpu, %s}]}}}}", name, request))
}

func sharedClaim(name, request string) fixture {
	return manifest(fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s}, spec: {devices: {requests: [{name: gpu, %s}]}}}", name, request))
}

func oneDeviceTemplate() fixture { return claimTemplate("device", exactly("count: 1")) }
func claimingADevice() withPod   { return claiming("device") }

func claiming(template string) withPod {
	return func(p *corev1.PodSpec) {
		p.ResourceClaims = append(p.ResourceClaims, corev1.PodResourceClaim{Name: template, ResourceClaimTemplateName: &template})
	}
}

func sharing(claim string) withPod {
	return func(p *corev1.PodSpec) {
		p.ResourceClaims = append(p.ResourceClaims, corev1.PodResourceClaim{Name: claim, ResourceClaimName: &claim})
	}
}

// ClaimOf waits for the claim that is made from a template for the workload's only pod, and returns its name.
func (c *testCluster) ClaimOf(w *workload) string {
	c.t.Helper()
	pods := c.Has(w, 1, func(p *corev1.Pod) bool { return len(p.Status.ResourceClaimStatuses) > 0 })
	return *pods[0].Status.ResourceClaimStatuses[0].ResourceClaimName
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
