package preflight

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
	"k8s.io/kubernetes/pkg/features"
)

func TestAdapt(t *testing.T) {
	minor := func(minor string) apiversion.Info { return apiversion.Info{Major: "1", Minor: minor} }
	claims := map[string][]string{"resource.k8s.io/v1": {"resourceclaims", "resourceslices", "deviceclasses"}}
	taints := map[string][]string{"resource.k8s.io/v1": {"resourceclaims", "resourceslices", "deviceclasses", "devicetaintrules"}}
	const dra, taintRules = features.DynamicResourceAllocation, features.DRADeviceTaintRules
	type gates = map[featuregate.Feature]bool

	for name, test := range map[string]struct {
		server                  fakeServer
		emulatedFlag, gatesFlag string
		emulates                string
		gates                   gates
		fails                   []string
	}{
		"1.37":                {server: fakeServer{version: minor("37"), apis: taints}, emulates: "1.37", gates: gates{taintRules: true}},
		"1.36":                {server: fakeServer{version: minor("36"), apis: claims}, emulates: "1.36", gates: gates{taintRules: false, dra: true}},
		"a hosted 1.35":       {server: fakeServer{version: minor("35+"), apis: claims}, emulates: "1.35", gates: gates{taintRules: false, dra: true}},
		"only a gitVersion":   {server: fakeServer{version: apiversion.Info{GitVersion: "v1.34.3-x.1"}, apis: claims}, emulates: "1.34"},
		"1.38 is within skew": {server: fakeServer{version: minor("38"), apis: taints}, emulates: "1.37"},
		"1.33":                {server: fakeServer{version: minor("33")}, fails: []string{"is Kubernetes 1.33", "1.34 to 1.37", "upgrade the cluster"}},
		"1.39":                {server: fakeServer{version: minor("39")}, fails: []string{"is Kubernetes 1.39", "upgrade Muster"}},
		"a server that emulates": {
			server:   fakeServer{version: apiversion.Info{Major: "1", Minor: "37", EmulationMajor: "1", EmulationMinor: "35"}, apis: claims},
			emulates: "1.35",
		},
		"1.37 without taint rules": {server: fakeServer{version: minor("37"), apis: claims}, emulates: "1.36", gates: gates{taintRules: false, dra: true}},
		"1.37 without DRA":         {server: fakeServer{version: minor("37")}, emulates: "1.34", gates: gates{taintRules: false, dra: false}},
		"the user's version wins":  {server: fakeServer{version: minor("34"), apis: claims}, emulatedFlag: "1.35", emulates: "1.35"},
		"the user's gate wins": {
			server: fakeServer{version: minor("34"), apis: claims}, gatesFlag: "DRAConsumableCapacity=true",
			emulates: "1.34", gates: gates{features.DRAConsumableCapacity: true},
		},
		"the user's version needs an absent API": {
			server: fakeServer{version: minor("37")}, emulatedFlag: "1.36",
			fails: []string{"resourceclaims in resource.k8s.io/v1", "--emulated-version=1.36"},
		},
		"the user's gate needs an absent API": {
			server: fakeServer{version: minor("36"), apis: claims}, gatesFlag: "DRADeviceTaintRules=true",
			fails: []string{"devicetaintrules in resource.k8s.io/v1", "--feature-gates=DRADeviceTaintRules=true"},
		},
		"the user's gate is newer than the server": {
			server: fakeServer{version: minor("34"), apis: claims}, gatesFlag: "OpportunisticBatching=true",
			fails: []string{"Kubernetes 1.34", "OpportunisticBatching", "--feature-gates"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := process{compatibility.DefaultBuildEffectiveVersion(), utilfeature.DefaultMutableFeatureGate.DeepCopy()}
			if test.emulatedFlag != "" {
				wantError(t, p.emulate(version.MustParse(test.emulatedFlag)))
			}
			wantError(t, p.gates.Set(test.gatesFlag))

			wantError(t, p.adapt(t.Context(), test.server.start(t)), test.fails...)
			if test.fails != nil {
				return
			}
			if got := p.gates.EmulationVersion().String(); got != test.emulates {
				t.Errorf("emulates %s, want %s", got, test.emulates)
			}
			for gate, want := range test.gates {
				if got := p.gates.Enabled(gate); got != want {
					t.Errorf("%s is %t, want %t", gate, got, want)
				}
			}
			if errs := append(p.effective.Validate(), p.gates.Validate()...); len(errs) > 0 {
				t.Errorf("kube-scheduler would refuse the result: %v", errs)
			}
		})
	}
}
