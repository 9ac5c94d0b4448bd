package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const examplesDir = "../../manifests/examples"

func exampleManifest(name string) fixture {
	return func(c *testCluster) {
		c.t.Helper()
		c.Must(c.ApplyFile(c.ctx, c.Namespace, filepath.Join(examplesDir, name)))
	}
}

// startsWhole applies an example to nodes that have room for all but one of its pods, and then adds one.
func startsWhole(file, gang string, pods int, tooFew, oneMore fixture, others ...setting) func(*testing.T) {
	return func(t *testing.T) {
		c := cluster(t, append(others, tooFew, exampleManifest(file))...)
		c.StartsOnlyWith(&workload{Namespace: c.Namespace, Gang: gang}, pods, oneMore)
	}
}

// StartsOnlyWith checks that none of the gang binds until the fixture is added, and then all of it.
func (c *testCluster) StartsOnlyWith(w *workload, pods int, oneMore fixture) {
	c.t.Helper()
	c.Waits(w, WaitingForNodes)
	c.NeverBound(w)
	c.Add(oneMore)
	c.Runs(w, pods)
}

var exampleTests = map[string]func(*testing.T){
	"backfill.yaml":        backfillExample,
	"deployment.yaml":      startsWhole("deployment.yaml", "deployment-inference", 4, nodes(3, gpus(4)), nodes(1, gpus(4))),
	"dra.yaml":             startsWhole("dra.yaml", "job-render", 2, devicesOn("node-1", 1), devicesOn("node-2", 1), nodes(2)),
	"groups.yaml":          startsWhole("groups.yaml", "job-pipeline", 32, block("a", 3), block("b", 1), block("b", 1)),
	"job.yaml":             startsWhole("job.yaml", "job-train", 4, nodes(3, gpus(4)), nodes(1, gpus(4))),
	"jobset.yaml":          startsWhole("jobset.yaml", "jobset-pretrain", 5, nodes(3, gpus(4)), nodes(1, gpus(4)), realOperators()),
	"leaderworkerset.yaml": leaderWorkerSetExample,
	"mpijob.yaml":          startsWhole("mpijob.yaml", "mpijob-solver", 5, nodes(3, gpus(4)), nodes(1, gpus(4)), realOperators()),
	"podgroup.yaml":        startsWhole("podgroup.yaml", "podgroup-allreduce", 3, nodes(1, gpus(8)), nodes(1, gpus(8)), operatorCRD()),
	"pods.yaml":            startsWhole("pods.yaml", "gang-agent", 2, nodes(1, gpus(8)), nodes(1, gpus(1))),
	"roles.yaml":           startsWhole("roles.yaml", "gang-llm", 4, nodes(1, gpus(8)), nodes(1, gpus(8)), nodes(1, gpus(4))),
	"statefulset.yaml":     startsWhole("statefulset.yaml", "statefulset-shards", 3, nodes(2, gpus(4)), nodes(1, gpus(4))),
	"topology.yaml":        startsWhole("topology.yaml", "job-ring", 2, rack("a", 1), rack("a", 1), rack("b", 1)),
}

// appliedElsewhere are the examples that the test of their kind applies.
var appliedElsewhere = []string{"cronjob.yaml", "daemonset.yaml", "native-podgroup.yaml"}

func TestTheExampleManifests(t *testing.T) {
	t.Parallel()
	files, err := os.ReadDir(examplesDir)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if test, has := exampleTests[file.Name()]; has {
			t.Run(file.Name(), test)
		} else if !slices.Contains(appliedElsewhere, file.Name()) && !strings.HasPrefix(file.Name(), "demo") {
			t.Errorf("no test applies %s", file.Name())
		}
	}
}

func backfillExample(t *testing.T) {
	c := cluster(t)
	big, _ := c.StarvesBehind(time.Hour)
	c.Add(exampleManifest("backfill.yaml"))
	c.Runs(&workload{Namespace: c.Namespace, Selector: "job-name=evaluate"}, 1)
	c.NeverBound(big)
}

func leaderWorkerSetExample(t *testing.T) {
	c := cluster(t, realOperators(), nodes(1, gpus(8)), exampleManifest("leaderworkerset.yaml"))
	first, second := c.leaderWorkerGroup("model", 0), c.leaderWorkerGroup("model", 1)
	c.Waits(second, WaitingForNodes)
	c.StartsOnlyWith(first, 2, nodes(3, gpus(8)))
	c.Runs(second, 2)
}
