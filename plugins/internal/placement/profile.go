package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
)

var (
	// local plugins look only at the node, its pods' requests and ports, and what Shape covers.
	local = sets.New(names.NodeName, names.NodeUnschedulable, names.TaintToleration, names.NodeAffinity, names.NodePorts,
		names.NodeResourcesFit, names.NodeResourcesBalancedAllocation, names.ImageLocality)
	// relative are the local scores that are scaled by the highest among the nodes. They are a pod's own wishes too.
	relative = sets.New(names.TaintToleration, names.NodeAffinity)
	// scoresClaims never skip their scores, but give all nodes the same if they have skipped their filters.
	scoresClaims = sets.New(names.VolumeBinding, names.DynamicResources)
	// stock are the other plugins of kube-scheduler's, and Muster itself.
	stock = sets.New(names.InterPodAffinity, names.PodTopologySpread, names.NodeDeclaredFeatures, names.VolumeBinding, names.VolumeRestrictions,
		names.VolumeZone, names.NodeVolumeLimits, names.DynamicResources, "Muster")
	// stateless are the other filters that reserve nothing.
	stateless = sets.New(names.InterPodAffinity, names.PodTopologySpread, names.NodeDeclaredFeatures)
)

// profile is a framework with its plugins sorted by kind.
type profile struct {
	framework.Framework
	entangledFilters, entangledScores []string
	known                             bool
	// spread is nil if it has no PreFilter here, or if any plugin that filters or scores is not known.
	spread *podtopologyspread.PodTopologySpread
}

func newProfile(plugins framework.Framework) *profile {
	entangled := func(set config.PluginSet) (names []string) {
		for _, plugin := range set.Enabled {
			if !local.Has(plugin.Name) {
				names = append(names, plugin.Name)
			}
		}
		return names
	}
	listed := plugins.ListPlugins()
	p := &profile{Framework: plugins, entangledFilters: entangled(listed.Filter), entangledScores: entangled(listed.Score), known: Known(plugins)}
	if p.known && stock.HasAll(p.entangledScores...) && slices.Contains(entangled(listed.PreFilter), names.PodTopologySpread) {
		// No other method of a framework hands out these plugins.
		for _, plugin := range plugins.EnqueueExtensions() {
			if spread, is := plugin.(*podtopologyspread.PodTopologySpread); is {
				p.spread = spread
			}
		}
	}
	return p
}

// Known means that all plugins which could refuse a pod its node are local or stock.
func Known(plugins framework.Framework) bool {
	listed := plugins.ListPlugins()
	return !slices.ContainsFunc(slices.Concat(listed.PreFilter.Enabled, listed.Filter.Enabled, listed.Reserve.Enabled, listed.PreBind.Enabled),
		func(plugin config.Plugin) bool { return !local.Has(plugin.Name) && !stock.Has(plugin.Name) })
}

// active returns the plugins that have not asked to be skipped.
func active(plugins []string, skipped sets.Set[string]) (names []string) {
	for _, name := range plugins {
		if !skipped.Has(name) {
			names = append(names, name)
		}
	}
	return names
}

func plus(skipped sets.Set[string], more []string) sets.Set[string] {
	if len(more) == 0 {
		return skipped
	}
	return skipped.Clone().Insert(more...)
}
