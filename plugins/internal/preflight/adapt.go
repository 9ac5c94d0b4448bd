package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	basecompatibility "k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"
)

// The releases that one binary serves. kube-scheduler emulates at most three before its own.
var (
	oldest = version.MajorMinor(1, 34)
	newest = version.MajorMinor(1, 37)
)

// gatedAPI is an API that kube-scheduler watches for as long as a feature gate is on.
type gatedAPI struct {
	resource schema.GroupVersionResource
	gate     featuregate.Feature
	// optionalUntil is the last release in which the gate can be turned off.
	optionalUntil *version.Version
}

var gatedAPIs = []gatedAPI{
	{resourcev1.SchemeGroupVersion.WithResource("devicetaintrules"), features.DRADeviceTaintRules, version.MajorMinor(1, 36)},
	{resourcev1.SchemeGroupVersion.WithResource("resourceclaims"), features.DynamicResourceAllocation, version.MajorMinor(1, 34)},
	{resourcev1.SchemeGroupVersion.WithResource("resourceslices"), features.DynamicResourceAllocation, version.MajorMinor(1, 34)},
	{resourcev1.SchemeGroupVersion.WithResource("deviceclasses"), features.DynamicResourceAllocation, version.MajorMinor(1, 34)},
}

// Adapt makes this process behave as the kube-scheduler of the server's own release, less
// the features whose APIs the server does not serve. It refuses a release that it cannot serve.
// A lower --emulated-version and every --feature-gates entry are kept.
//
// Call it after the flags are applied, and before anything reads a feature gate.
func Adapt(ctx context.Context, cfg *rest.Config) error {
	effective, gates := compatibility.DefaultComponentGlobalsRegistry.ComponentGlobalsOrRegister(
		basecompatibility.DefaultKubeComponent, compatibility.DefaultBuildEffectiveVersion(), utilfeature.DefaultMutableFeatureGate)
	return process{effective, gates}.adapt(ctx, cfg)
}

// process is the global state that decides which features kube-scheduler uses.
type process struct {
	effective basecompatibility.MutableEffectiveVersion
	gates     featuregate.MutableVersionedFeatureGate
}

func (p process) adapt(ctx context.Context, cfg *rest.Config) error {
	s, err := connect(cfg)
	if err != nil {
		return err
	}
	var release *version.Version
	if err := insist(ctx, func() (err error) { release, err = s.version(ctx); return err }); err != nil {
		return err
	}
	if err := supported(ctx, s.host, release); err != nil {
		return err
	}
	pinned := p.effective.EmulationVersion().LessThan(newest)
	if !pinned {
		if err := p.emulate(release); err != nil {
			return err
		}
	}
	for _, api := range gatedAPIs {
		if err := p.dropUnlessServed(ctx, s, api, pinned); err != nil {
			return err
		}
	}
	klog.FromContext(ctx).Info("Adapted to the API server", "serverVersion", release.String(), "emulatedVersion", p.effective.EmulationVersion().String())
	return nil
}

// supported lets one release after the newest pass, as Kubernetes' version skew policy does.
// Otherwise the first restart after a cluster upgrade would stop all scheduling.
func supported(ctx context.Context, host string, release *version.Version) error {
	var fix string
	switch {
	case release.LessThan(oldest):
		fix = "upgrade the cluster"
	case release.GreaterThan(newest.AddMinor(1)):
		fix = "upgrade Muster"
	case release.GreaterThan(newest):
		klog.FromContext(ctx).Error(nil, "The API server is newer than this Muster supports; upgrade Muster", "serverVersion", release.String(), "newestSupported", newest.String())
		return nil
	default:
		return nil
	}
	return fmt.Errorf("the API server at %s is Kubernetes %s, and this Muster supports %s to %s: %s", host, release, oldest, newest, fix)
}

// emulate lowers the emulated release to the one given. It never raises it.
func (p process) emulate(release *version.Version) error {
	if !release.LessThan(p.effective.EmulationVersion()) {
		return nil
	}
	before := p.effective.MinCompatibilityVersion()
	p.effective.SetEmulationVersion(release)
	if before.LessThan(p.effective.MinCompatibilityVersion()) {
		p.effective.SetMinCompatibilityVersion(before)
	}
	if err := p.gates.SetEmulationVersionAndMinCompatibilityVersion(release, p.effective.MinCompatibilityVersion()); err != nil {
		return fmt.Errorf("the API server calls for the features of Kubernetes %s: %w; take that gate out of --feature-gates", release, err)
	}
	return nil
}

func (p process) dropUnlessServed(ctx context.Context, s *server, api gatedAPI, pinned bool) error {
	if !p.gates.Enabled(api.gate) {
		return nil
	}
	var served bool
	if err := insist(ctx, func() (err error) { served, err = s.serves(ctx, api.resource); return err }); err != nil || served {
		return err
	}
	absent := fmt.Sprintf("the API server at %s does not serve %s in %s", s.host, api.resource.Resource, api.resource.GroupVersion())
	if emulated := p.effective.EmulationVersion(); pinned && emulated.GreaterThan(api.optionalUntil) {
		return fmt.Errorf("%s, which --emulated-version=%s needs: enable that API, or drop the flag", absent, emulated)
	}
	if err := p.emulate(api.optionalUntil); err != nil {
		return err
	}
	off := map[string]bool{}
	for _, gate := range p.enabledThrough(api.gate) {
		if p.gates.ExplicitlySet(gate) {
			return fmt.Errorf("%s, which --feature-gates=%s=true needs: enable that API, or drop the gate", absent, gate)
		}
		off[string(gate)] = false
	}
	klog.FromContext(ctx).Info("Turning off a feature whose API is not served", "feature", api.gate, "resource", api.resource.GroupResource().String())
	if err := p.gates.SetFromMap(off); err != nil {
		return fmt.Errorf("%s, and %s cannot be turned off (%w): enable that API", absent, api.gate, err)
	}
	return nil
}

// enabledThrough returns the gate and all that depend on it, as far as they are on.
func (p process) enabledThrough(gate featuregate.Feature) []featuregate.Feature {
	if !p.gates.Enabled(gate) {
		return nil
	}
	found := []featuregate.Feature{gate}
	dependencies := p.gates.Dependencies()
	for _, dependent := range slices.Sorted(maps.Keys(dependencies)) {
		if slices.Contains(dependencies[dependent], gate) {
			found = append(found, p.enabledThrough(dependent)...)
		}
	}
	return found
}
