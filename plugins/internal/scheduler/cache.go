package scheduler

import (
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/workload"
)

// watchedCache changes kube-scheduler's cache and the core in one step. With handlers of our own,
// a trial could see a pod gone in one and not in the other.
type watchedCache struct {
	cache.Cache
	driver *Driver
	line   *line
}

// onPod makes a change that concerns the pod's node.
func (c *watchedCache) onPod(pod *corev1.Pod, change func() error) error {
	return c.expected(false, pod, change)
}

// expected is onPod for a change that may leave every plan as good as it was.
func (c *watchedCache) expected(is bool, pod *corev1.Pod, change func() error) (err error) {
	c.driver.update(func() {
		if err = change(); !is {
			c.driver.surprised.Store(true)
		}
		c.driver.nodes.Touch(pod.Spec.NodeName)
	})
	return err
}

func (c *watchedCache) onNode(change func()) {
	c.driver.update(func() {
		change()
		c.driver.surprised.Store(true)
	})
}

func (c *watchedCache) AssumePod(logger klog.Logger, pod *corev1.Pod) error {
	return c.expected(c.driver.schedules(pod), pod, func() error { return c.Cache.AssumePod(logger, pod) })
}

func (c *watchedCache) ForgetPod(logger klog.Logger, pod *corev1.Pod) error {
	return c.onPod(pod, func() error {
		if p := c.driver.state.Pod(pod.UID); p == nil || p.Waiting() {
			c.driver.state.Freed(pod.Spec.NodeName)
		}
		return c.Cache.ForgetPod(logger, pod)
	})
}

func (c *watchedCache) RemoveAssumedPod(logger klog.Logger, pod *corev1.Pod) error {
	return c.onPod(pod, func() error {
		c.driver.removePod(pod)
		c.driver.state.Freed(pod.Spec.NodeName)
		return c.Cache.RemoveAssumedPod(logger, pod)
	})
}

func (c *watchedCache) AddPod(logger klog.Logger, pod *corev1.Pod) error {
	assumed, err := c.GetPod(pod)
	return c.expected(err == nil && assumed.Spec.NodeName == pod.Spec.NodeName, pod, func() error {
		c.touchCached(pod)
		c.driver.setPod(pod)
		return c.Cache.AddPod(logger, pod)
	})
}

func (c *watchedCache) UpdatePod(logger klog.Logger, before, pod *corev1.Pod) error {
	if before.UID != pod.UID {
		// A new list has hidden that the pod was deleted, and another of its name created.
		if err := c.RemovePod(logger, before); err != nil {
			return err
		}
		if pod.Spec.NodeName != "" {
			return c.AddPod(logger, pod)
		}
		if _, served := c.line.profiles[pod.Spec.SchedulerName]; served {
			c.line.Add(c.driver.ctx, pod)
		}
		return nil
	}
	onlyStatus := pod.Generation != 0 && before.Generation == pod.Generation && maps.Equal(before.Labels, pod.Labels)
	return c.expected(onlyStatus, pod, func() error {
		c.driver.setPod(pod)
		return c.Cache.UpdatePod(logger, before, pod)
	})
}

func (c *watchedCache) RemovePod(logger klog.Logger, pod *corev1.Pod) error {
	return c.onPod(pod, func() error {
		c.touchCached(pod)
		c.driver.noteVictim(pod)
		c.driver.removePod(pod)
		return c.Cache.RemovePod(logger, pod)
	})
}

// touchCached is for a pod that the cache may have on another node than the event says.
func (c *watchedCache) touchCached(pod *corev1.Pod) {
	if assumed, _ := c.IsAssumedPod(pod); assumed {
		if cached, err := c.GetPod(pod); err == nil {
			c.driver.nodes.Touch(cached.Spec.NodeName)
		}
	}
}

func (c *watchedCache) AddNode(logger klog.Logger, node *corev1.Node) {
	c.onNode(func() {
		c.Cache.AddNode(logger, node)
		c.driver.devices.NodeChanged(nil, node)
		c.driver.state.SetNode(node)
		c.driver.nodes.Reset()
	})
}

func (c *watchedCache) UpdateNode(logger klog.Logger, before, node *corev1.Node) {
	c.onNode(func() {
		c.Cache.UpdateNode(logger, before, node)
		c.driver.devices.NodeChanged(before, node)
		c.driver.state.SetNode(node)
		c.driver.nodes.Touch(node.Name)
	})
}

func (c *watchedCache) RemoveNode(logger klog.Logger, node *corev1.Node) (err error) {
	c.onNode(func() {
		err = c.Cache.RemoveNode(logger, node)
		c.driver.devices.NodeChanged(node, nil)
		c.driver.state.RemoveNode(node.Name)
		c.driver.nodes.Reset()
	})
	return err
}

func (d *Driver) schedules(pod *corev1.Pod) bool {
	_, is := d.args[pod.Spec.SchedulerName]
	return is
}

func (d *Driver) setPod(pod *corev1.Pod) {
	known := d.state.Pod(pod.UID)
	switch {
	case !d.schedules(pod):
		spec := workload.ForeignPod(pod)
		d.devices.Read(&spec, known)
		d.state.SetPod(spec)
		return
	case pod.Spec.NodeName == "" && pod.DeletionTimestamp != nil:
		d.removePod(pod)
		return
	}
	var was cluster.GangKey
	counted := known != nil && known.Request.Accelerators() > 0
	if known != nil {
		was = known.GangKey
	}
	place := d.owners.Locate(pod, was)
	key := place.Gang
	for _, owner := range d.owners.Dependencies(pod) {
		d.dependents.Add(owner, key)
	}
	spec := workload.PodAgain(pod, place, known)
	spec.Critical = d.Critical(pod)
	d.checkCheckpoint(known, pod)
	d.devices.Read(&spec, known)
	if d.state.SetPod(spec); !counted {
		d.demand.Note(d.state.Pod(pod.UID))
	}
	d.writes.GangChanged(key)
	if known != nil && pod.Spec.NodeName == "" {
		// Somebody may have changed its condition.
		d.writes.Explain(key)
	}
}

// checkCheckpoint warns once of each value that cannot be right.
func (d *Driver) checkCheckpoint(known *cluster.Pod, pod *corev1.Pod) {
	const key = v1alpha1.LastCheckpointAnnotation
	if d.Board.Latest() == nil || known != nil && known.Object.Annotations[key] == pod.Annotations[key] {
		return
	}
	at, err := workload.Checkpoint(pod)
	if time.Until(at) > cluster.ClockSkew {
		err = fmt.Errorf("pod %q has %s: %q, which is in the future", pod.Name, key, at.Format(time.RFC3339))
	}
	if err != nil {
		d.Recorder.Eventf(pod, nil, corev1.EventTypeWarning, string(v1alpha1.InvalidSpec), "Scheduling", "%v; its work counts as unsaved", err)
	}
}

func (d *Driver) removePod(pod *corev1.Pod) {
	if known := d.state.Pod(pod.UID); known != nil {
		if d.writes.GangChanged(known.GangKey); !d.devices.Lingers(known) {
			d.state.RemovePod(pod.UID)
		}
	}
}
