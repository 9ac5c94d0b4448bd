package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func queueWithSpec(spec string) []byte {
	return []byte("{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: q}, spec: {" + spec + "}}")
}

func TestSchemaRefusesBadQueues(t *testing.T) {
	c := cluster(t, noScheduler())
	for spec, phrase := range map[string]string{
		"limit: {nvidia.com/gpu: -1}":     "must not be negative",
		"guaranteed: {cpu: -500m}":        "must not be negative",
		"limit: {cpu: lots}":              "spec.limit.cpu",
		"weight: -1":                      "spec.weight",
		"weight: 3000000000":              "spec.weight",
		"limit: {cpu: '1e1.5'}":           "spec.limit.cpu",
		"order: LIFO":                     "StrictFIFO",
		"starvationTimeout: -1s":          "must be a duration",
		"repairTimeout: soon":             "must be a duration",
		"minRuntime: -1h":                 "spec.minRuntime",
		"maxRuntime: 1d":                  "spec.maxRuntime",
		"minRuntime: 2h, maxRuntime: 90m": "maxRuntime",
		"priority: 2147483648":            "spec.priority",
		"priority: -2147483649":           "spec.priority",
		"userLimit: {nvidia.com/gpu: -1}": "must not be negative",
		"userLimit: {cpu: '1e1.5'}":       "spec.userLimit.cpu",
		"usageHalfLife: 7d":               "must be a duration",
		"expedite: [job-paper]":           "such as vision/job-paper",
		"parent: q":                       "its own parent",
		"parent: Not_A_Name":              "name of a queue",
		"guaranteed: {nvidia.com/gpu: 9}, limit: {nvidia.com/gpu: 8}":     "the guarantee of 9 is above the limit of 8",
		"guaranteed: {memory: 1Gi}, limit: {memory: 1G}":                  "above the limit",
		"guaranteed: {cpu: 1500m}, limit: {cpu: 1}":                       "above the limit",
		"pools: [{name: h100}, {name: a100}, {name: h100}]":               "pool h100 is listed more than once",
		"pools: [{name: h100, guaranteed: {cpu: 9}, limit: {cpu: 8}}]":    "cpu in pool h100: the guarantee of 9 is above the limit of 8",
		"pools: [{name: h100, limit: {cpu: -1}}]":                         "must not be negative",
		"pools: [{name: h100, limit: {cpu: '1e1.5'}}]":                    "spec.pools[0].limit.cpu",
		"pools: [{name: NVIDIA H100}]":                                    "spec.pools[0].name",
		"pools: [{limit: {cpu: 1}}]":                                      "spec.pools[0].name",
		"namespaceSelector: {matchExpressions: [{key: a, operator: In}]}": "need values",
	} {
		if err := c.Apply(c.ctx, "", queueWithSpec(spec)); !apierrors.IsInvalid(err) {
			t.Errorf("%s: got %v, want it refused as invalid", spec, err)
		} else if err := mentions(err.Error(), phrase); err != nil {
			t.Errorf("%s: %v", spec, err)
		}
	}
}

func TestSchemaAcceptsEdgeValuesAndFillsInDefaults(t *testing.T) {
	c := cluster(t, noScheduler())
	for _, spec := range []string{
		"guaranteed: {cpu: 1000m, memory: 1Gi}, limit: {cpu: 1, nvidia.com/gpu: 0}",
		"weight: 0, starvationTimeout: 0s, repairTimeout: 1h30m, namespaceSelector: {}",
		"reservationTimeout: 0s",
		"order: FairShare, userLimit: {nvidia.com/gpu: 16}, usageHalfLife: 168h, expedite: [vision/job-paper]",
		"pools: [{name: NVIDIA-H100-80GB-HBM3, guaranteed: {cpu: 1000m}, limit: {cpu: 1}}, {name: spot}]",
		"minRuntime: 1h, maxRuntime: 0s, priority: -1",
		"minRuntime: 60m, maxRuntime: 1h",
		"",
	} {
		c.Must(c.Apply(c.ctx, "", queueWithSpec(spec)))
	}
	if got := c.Queue("q").Spec; *got.Weight != 1 || got.Order != v1alpha1.BestEffortFIFO ||
		got.StarvationTimeout.Duration != 10*time.Minute || got.ReservationTimeout.Duration != time.Hour ||
		got.RepairTimeout.Duration != 30*time.Minute {
		t.Errorf("an empty spec became %+v", got)
	}
}

func TestSchemaPrintsAQueuesUsage(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8)), queue("org"), queue("q", parent("org"), guaranteed(gpus(2)), limit(gpus(4))))
	c.Runs(c.Pod("running", gpus(3), in("q")), 1)
	c.Pod("waiting", gpus(3), in("q"))
	c.Eventually(func() error {
		body, err := c.Client.Discovery().RESTClient().Get().AbsPath("apis", v1alpha1.SchemeGroupVersion.String(), "queues", "q").
			SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(c.ctx)
		c.Must(err)
		var table metav1.Table
		c.Must(json.Unmarshal(body, &table))
		row := ""
		for i, column := range table.ColumnDefinitions {
			row += fmt.Sprintf("%s=%v ", column.Name, table.Rows[0].Cells[i])
		}
		return mentions(row, "Parent=org GPUs=3 Guaranteed=2 Limit=4 Pending=1 Running=1 Suspended=false Valid=True")
	})
}
