package describe

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/resource"
	"muster.dev/muster/plugins/internal/workload"
)

// storedGroup decodes the PodGroup "g" from a list, as the informer does, and describes its gang.
func storedGroup(t *testing.T, fields string) Description {
	t.Helper()
	var list workload.OperatorGroupList
	if err := utiljson.Unmarshal(fmt.Appendf(nil, `{"items": [{"metadata": {"namespace": "ns", "name": "g"}, %s}]}`, fields), &list); err != nil {
		t.Fatalf("%s: %v", fields, err)
	}
	_, spec, err := objects{&list.DeepCopyObject().(*workload.OperatorGroupList).Items[0], aPod("p", inGroup)}.describe()
	if err != nil {
		t.Fatalf("%s: %v", fields, err)
	}
	return spec
}

func TestAnUnreadablePodGroupIsRefusedByFieldAndValue(t *testing.T) {
	for spec, want := range map[string]string{
		`{"minMember": 3000000000}`:                                   "spec.minMember: 3000000000",
		`{"minMember": -1}`:                                           "spec.minMember: -1",
		`{"minResources": {"cpu": "1e1.5"}}`:                          `spec.minResources["cpu"]: "1e1.5"`,
		`{"minResources": {"cpu": "1e-999999999"}}`:                   `"1e-999999999"`,
		`{"minResources": {"cpu": "1E+0999999999"}}`:                  `"1E+0999999999"`,
		`{"minResources": {"a": "` + strings.Repeat("9", 1e6) + `"}}`: `999"...`,
	} {
		if got := storedGroup(t, `"spec": `+spec).Problem; got.Reason != v1alpha1.InvalidSpec || !strings.Contains(got.Message, want) {
			t.Errorf("got %+v, want InvalidSpec with %s", got, want)
		}
	}
}

func TestWhatMusterDoesNotUseCannotSpoilAPodGroup(t *testing.T) {
	got := storedGroup(t, `"spec": {"minMember": 4, "minResources": {"cpu": "1500m", "gpu": 2, "memory": "1e3"}, "scheduleTimeoutSeconds": 3000000000},
		"status": {"running": 3000000000, "scheduleStartTime": "2030-01-01t00:00:00z"}`)
	want := resource.Amounts{{Name: "cpu", Value: 1500}, {Name: "gpu", Value: 2}, {Name: "memory", Value: 1000}}
	if got.Problem.Reason != "" || got.Minimum != 4 || !cmp.Equal(got.MinResources, want) {
		t.Errorf("got the minimum %d, the floor %v and the problem %+v; want 4, %v and none", got.Minimum, got.MinResources, got.Problem, want)
	}
}
