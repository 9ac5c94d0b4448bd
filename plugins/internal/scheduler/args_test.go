package scheduler

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"muster.dev/muster/plugins/internal/operator"
)

func rawArgs(text string) runtime.Object { return &runtime.Unknown{Raw: []byte(text)} }

func TestArgsThatAreLeftOutHaveTheirDefaults(t *testing.T) {
	const defaultGrace = 10 * time.Minute
	for _, c := range []struct {
		given        runtime.Object
		start, grace time.Duration
	}{
		{nil, defaultStartTimeout, defaultGrace},
		{(*runtime.Unknown)(nil), defaultStartTimeout, defaultGrace},
		{rawArgs(``), defaultStartTimeout, defaultGrace},
		{rawArgs(`{"kind":"MusterArgs"}`), defaultStartTimeout, defaultGrace},
		{rawArgs(`{"startTimeout":"1h"}`), time.Hour, defaultGrace},
		{rawArgs(`{"maxGracePeriod":"1s"}`), defaultStartTimeout, time.Second},
	} {
		got, err := decodeArgs(c.given)
		if err != nil || got.StartTimeout.Duration != c.start || got.MaxGracePeriod.Duration != c.grace {
			t.Errorf("%v gives %+v and the error %v, not %s and %s", c.given, got, err, c.start, c.grace)
		}
	}
}

func TestBadArgsAreRefusedByName(t *testing.T) {
	for given, phrase := range map[string]string{
		`{"startTimeout":"0s"}`:                     "startTimeout is 0s",
		`{"startTimeout":"61m"}`:                    "at most 1h",
		`{"maxGracePeriod":"999ms"}`:                "maxGracePeriod is 999ms",
		`{"maxGracePeriod":600}`:                    "duration",
		`{"stuckAfter":"0s"}`:                       "stuckAfter is 0s",
		`{"systemNamespaces":["ok","Not OK"]}`:      `systemNamespaces[1] is "Not OK"`,
		`{"poolLabels":["ok","not ok"]}`:            `poolLabels[1] is "not ok"`,
		`{"workloadKinds":[{"apiVersion":"v1"}]}`:   `workloadKinds[0].apiVersion is "v1"`,
		`{"workloadKinds":[{"plural":"x"}]}`:        `unknown field "workloadKinds[0].plural"`,
		`{"starttimeout":"1s"}`:                     `unknown field "starttimeout"`,
		`{"startTimeout":"1s","startTimeout":"2s"}`: `duplicate field "startTimeout"`,
	} {
		if _, err := decodeArgs(rawArgs(given)); err == nil {
			t.Errorf("%s is accepted", given)
		} else {
			mentions(t, err.Error(), phrase)
		}
	}
}

func TestProfilesShareTheirWorkloadKinds(t *testing.T) {
	flock := operator.Description{APIVersion: "example.com/v1", Kind: "Flock", Resource: "flocks"}
	both := map[string]args{"a": {WorkloadKinds: []operator.Description{flock}}, "b": {WorkloadKinds: []operator.Description{flock}}}
	if kinds, err := workloadKinds(both); err != nil || len(kinds.All()) != len(operator.Kinds{}.All())+1 {
		t.Errorf("a kind that two profiles describe alike gives %d kinds and the error %v", len(kinds.All()), err)
	}
	both["b"].WorkloadKinds[0].RoleLabel = "part"
	_, err := workloadKinds(both)
	if err == nil {
		t.Fatal("profiles that disagree are accepted")
	}
	mentions(t, err.Error(), `profile "b" describes Flock otherwise`)
}

func TestProfilesShareTheirPoolLabels(t *testing.T) {
	shared, err := settings(map[string]args{"a": {}, "b": {PoolLabels: []string{}}})
	if err != nil || len(shared.PoolLabels) > 0 {
		t.Errorf("the labels are %q, with the error %v, although one profile wants none and the other is silent", shared.PoolLabels, err)
	}
	if _, err = settings(map[string]args{"a": {PoolLabels: []string{"x"}}, "b": {PoolLabels: []string{"y"}}}); err == nil {
		t.Fatal("profiles that disagree are accepted")
	}
	mentions(t, err.Error(), `["x"] in profile "a" and ["y"] in profile "b"`)
}
