package fleet

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

func TestGroupsAndTheLargestGangsThatFit(t *testing.T) {
	var nodes []visibilityv1alpha1.NodeUsage
	if err := yaml.UnmarshalStrict([]byte(`
- {capacity: {cpu: 8}, free: {cpu: 2500m}}
- {group: h100, accelerator: nvidia.com/gpu, capacity: {nvidia.com/gpu: 8}, free: {nvidia.com/gpu: 8}}
- {group: h100, accelerator: nvidia.com/gpu, capacity: {nvidia.com/gpu: 8, pods: 9}, free: {nvidia.com/gpu: 8, pods: 2}}
- {group: h100, accelerator: nvidia.com/gpu, capacity: {nvidia.com/gpu: 8}, free: {nvidia.com/gpu: 3}}
- {group: h100, accelerator: nvidia.com/gpu, capacity: {nvidia.com/gpu: 8}, closed: Cordoned}
- {group: full, accelerator: nvidia.com/gpu, capacity: {nvidia.com/gpu: 8, pods: 9}, free: {nvidia.com/gpu: 8}}
- {group: mixed, accelerator: nvidia.com/gpu, capacity: {nvidia.com/gpu: 8}, free: {nvidia.com/gpu: 1}}
- {group: mixed, accelerator: google.com/tpu, capacity: {google.com/tpu: 4}, free: {google.com/tpu: 4}}
`), &nodes); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, g := range Groups(nodes) {
		capacity := g.Capacity[g.Resources[0]]
		got = append(got, fmt.Sprintf("%s: %d nodes, %d closed, %s %s, %v", g.Name, g.Nodes, g.Closed, &capacity, g.Resources[0], g.Largest))
	}
	want := []string{
		"full: 1 nodes, 0 closed, 8 nvidia.com/gpu, []",
		"h100: 4 nodes, 1 closed, 32 nvidia.com/gpu, [2 pods of 8 GPUs 13 pods of 1 GPU]",
		"mixed: 2 nodes, 0 closed, 4 google.com/tpu, [1 pod of 4 google.com/tpu 4 pods of 1 google.com/tpu 1 pod of 1 GPU]",
		": 1 nodes, 0 closed, 8 cpu, [1 pod of 2 CPUs 2 pods of 1 CPU]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
