package scheduler

import (
	"errors"
	"slices"

	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/plugins/internal/devicewatch"
)

// watchDevices leaves d.devices nil for a cluster without DRA, or a profile without its plugin.
func (d *Driver) watchDevices() (err error) {
	features := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	var handle framework.Framework
	for _, handle = range d.frameworks {
		if !slices.ContainsFunc(handle.ListPlugins().PreFilter.Enabled, func(p config.Plugin) bool { return p.Name == names.DynamicResources }) {
			return nil
		}
	}
	if !features.EnableDynamicResourceAllocation {
		return nil
	}
	d.devices, err = devicewatch.Start(d.ctx, devicewatch.Config{
		Handle: handle, Features: features, Client: d.writer,
		Update: d.update, State: d.state, Nodes: d.nodes, Schedules: d.schedules, SetPod: d.setPod, RemovePod: d.removePod,
	})
	if err != nil {
		return err
	}
	informers := d.Informers.Resource().V1()
	return errors.Join(follow(d, informers.DeviceClasses().Informer(), d.devices.ClassChanged),
		follow(d, informers.ResourceSlices().Informer(), d.devices.SliceChanged))
}
