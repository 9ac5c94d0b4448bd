package faults

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

// The crowd and the scenes have a DeviceClass each, since an observer sees only what has its area's label.
const crowdClass, sceneClass = "crowd.example.com", "scene.example.com"

// fleet is how nodes offer their GPUs.
type fleet struct {
	// pool is empty for none.
	pool string
	// class is that of a DRA driver's devices, and empty for a device plugin.
	class string
}

func (f fleet) resource() corev1.ResourceName {
	if f.class == "" {
		return harness.GPU
	}
	return corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + f.class)
}

func (f fleet) gpus(n int) corev1.ResourceList {
	return corev1.ResourceList{f.resource(): *resource.NewQuantity(int64(n), resource.DecimalSI)}
}

// bound states a queue's limit and guarantee, in the fleet's pool if it has one.
func (f fleet) bound(spec *v1alpha1.QueueSpec, limit, guaranteed corev1.ResourceList) {
	if f.pool == "" {
		spec.Limit, spec.Guaranteed = limit, guaranteed
	} else {
		spec.Pools = []v1alpha1.PoolQuota{{Name: f.pool, Limit: limit, Guaranteed: guaranteed}}
	}
}

func (r *run) addNode(t *testing.T, area, name string, f fleet) {
	node := harness.Node(name, gpusPerNode)
	if f.class != "" {
		node = harness.Node(name, 0)
		slice := harness.DeviceSlice(name, "any", gpusPerNode)
		slice.Labels = map[string]string{areaLabel: area}
		_, err := r.cluster.Client.ResourceV1().ResourceSlices().Create(t.Context(), slice, metav1.CreateOptions{})
		must(t, err)
	}
	if node.Labels[areaLabel] = area; f.pool != "" {
		node.Labels[v1alpha1.PoolLabel] = f.pool
	}
	must(t, r.cluster.AddNodes(t.Context(), node))
}

func claimTemplateName(class string, devices int) string { return fmt.Sprint(devices, ".", class) }

// addClass comes with a claim template for each size of pod. extendedName may be nil.
func (r *run) addClass(t *testing.T, area, name string, extendedName *string) {
	client, labels := r.cluster.Client.ResourceV1(), map[string]string{areaLabel: area}
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	class.Spec.ExtendedResourceName = extendedName
	_, err := client.DeviceClasses().Create(t.Context(), class, metav1.CreateOptions{})
	must(t, err)
	for devices := 1; devices <= gpusPerNode; devices *= 2 {
		template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: claimTemplateName(name, devices)}}
		template.Spec.Labels = labels
		template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{
			{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: name, Count: int64(devices)}},
		}
		_, err := client.ResourceClaimTemplates(namespace).Create(t.Context(), template, metav1.CreateOptions{})
		must(t, err)
	}
}

// allocations returns the claims that have each device.
func (r *run) allocations(t *testing.T) map[string][]string {
	claims, err := r.cluster.Client.ResourceV1().ResourceClaims(namespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	holders := map[string][]string{}
	for _, claim := range claims.Items {
		if claim.Status.Allocation == nil {
			continue
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			device := result.Pool + "/" + result.Device
			holders[device] = append(holders[device], claim.Name)
		}
	}
	return holders
}

func (r *run) noDeviceGivenTwice(t *testing.T) {
	t.Helper()
	for device, claims := range r.allocations(t) {
		if len(claims) > 1 {
			t.Errorf("device %s is allocated to the claims %v\n%s", device, claims, r.describe(t.Context()))
		}
	}
}
