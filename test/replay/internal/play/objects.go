package play

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

const namespace = metav1.NamespaceDefault

// objects turns a trace into nodes, queues and pods.
type objects struct {
	Setup
	policy  Policy
	tenants []string
	stated  []time.Duration
	medians map[string]time.Duration
}

func newObjects(setup Setup, variant Variant) objects {
	return objects{Setup: setup, policy: variant.Policy, tenants: setup.Trace.Tenants(), stated: setup.stated(variant.Overstate), medians: setup.medians()}
}

func (o objects) nodes() []*corev1.Node {
	nodes := make([]*corev1.Node, o.Nodes)
	for i := range nodes {
		nodes[i] = harness.Node(fmt.Sprintf("node-%04d", i), o.GPUsPerNode)
		nodes[i].Status.Capacity[corev1.ResourcePods] = quantity(max(110, o.GPUsPerNode))
		nodes[i].Status.Allocatable = nodes[i].Status.Capacity
	}
	return nodes
}

// queues have equal weights and no quotas, since the traces record none.
func (o objects) queues() []*v1alpha1.Queue {
	var timeout metav1.Duration
	if o.policy.Reserves {
		timeout.Duration = o.positiveWall(o.StarvationTimeout)
	}
	spec, tenants := v1alpha1.QueueSpec{Order: o.policy.Order, StarvationTimeout: &timeout}, o.tenants
	if o.policy.OneQueue {
		tenants = tenants[:1]
	}
	if o.policy.HalfLife > 0 {
		spec.UsageHalfLife = &metav1.Duration{Duration: o.positiveWall(o.policy.HalfLife)}
	}
	var queues []*v1alpha1.Queue
	for _, tenant := range tenants {
		queues = append(queues, &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: o.queueOf(tenant)}, Spec: spec})
	}
	return queues
}

func (o objects) queueOf(tenant string) string {
	if o.policy.OneQueue {
		return "shared"
	}
	return o.nameOf(tenant)
}

// nameOf numbers the tenants, whose own names need not be valid for a Queue or a user.
func (o objects) nameOf(tenant string) string {
	i, _ := slices.BinarySearch(o.tenants, tenant)
	return fmt.Sprintf("tenant-%03d", i)
}

// pods are bare, because the Job controller acts on a pod's end up to a second later: hours of a trace.
func (o objects) pods(index int, gang string) []*corev1.Pod {
	job := o.Trace.Jobs[index]
	pods := make([]*corev1.Pod, o.Members(job))
	annotations := map[string]string{
		v1alpha1.MinMemberAnnotation: strconv.Itoa(len(pods)),
		v1alpha1.QueueAnnotation:     o.queueOf(job.Tenant),
		v1alpha1.UserAnnotation:      o.nameOf(job.Tenant),
		harness.RunForAnnotation:     o.positiveWall(job.Runtime).String(),
	}
	if o.policy.StatesRuntimes {
		annotations[v1alpha1.ExpectedRuntimeAnnotation] = o.positiveWall(o.stated[index]).String()
	} else if o.policy.StatesMedians {
		annotations[v1alpha1.ExpectedRuntimeAnnotation] = o.positiveWall(o.medians[job.Tenant]).String()
	}
	for i := range pods {
		// These shares differ by one at most, and add up to the job's GPUs.
		gpus := corev1.ResourceList{harness.GPU: quantity((job.GPUs + i) / len(pods))}
		pods[i] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace:   namespace,
				Name:        fmt.Sprintf("%s-%d", gang, i),
				Labels:      map[string]string{v1alpha1.GangLabel: gang},
				Annotations: annotations,
			},
			Spec: corev1.PodSpec{
				SchedulerName: "muster",
				RestartPolicy: corev1.RestartPolicyNever,
				Containers: []corev1.Container{{
					Name: "job", Image: "job", Resources: corev1.ResourceRequirements{Requests: gpus, Limits: gpus},
				}},
			},
		}
	}
	return pods
}

// positiveWall keeps a short time from turning into zero, which means never or is invalid.
func (o objects) positiveWall(d time.Duration) time.Duration {
	return max(o.Wall(d).Round(time.Microsecond), time.Microsecond)
}

func quantity(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
