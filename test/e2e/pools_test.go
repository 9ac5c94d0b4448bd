package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

func TestAPoolsLimitBindsPodsThatSelectNothing(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8), model("h100")), nodes(1, gpus(8), model("a100")),
		queue("org", listing("h100", limit(gpus(8)))), queue("team", parent("org")), withAPIService())
	c.RunsIn("h100", c.Job("first", gpus(8), in("team")), 1)
	c.RunsIn("a100", c.Job("second", gpus(8), in("team")), 1)
	c.Waits(c.Job("any", gpus(8), in("team")), WaitingForNodes, `in pool "a100"`, `the limit of 8 nvidia.com/gpu in pool "h100" of queue "org"`)
	picky := c.Job("picky", gpus(8), in("team"), selecting(harness.ModelLabel, "h100"))
	c.Waits(picky, WaitingForQuota, `needs 8 nvidia.com/gpu in pool "h100"`, "limit of 8")

	c.UsesIn("h100", "org", gpus(8))
	c.UsesIn("a100", "team", gpus(8))
	c.Measures(map[string]float64{
		`muster_queue_pool_used{pool="a100",queue="team",resource="nvidia.com/gpu"}`: 8,
		`muster_queue_pool_limit{pool="h100",queue="org",resource="nvidia.com/gpu"}`: 8,
		`muster_queue_used{queue="org",resource="nvidia.com/gpu"}`:                   16,
	})
	c.AdminShell().Shows("muster why job/picky", "8 nvidia.com/gpu in pool h100 under the limit of queue org", "limit 8, used 8", "Wait: it can start as it is")
}

func TestAPoolsGuaranteeReclaimsThereAlone(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8), model("h100")), nodes(2, gpus(8), model("a100")), queue("owner", listing("h100", guaranteed(gpus(16)))))
	inH100 := c.Deploy("in-h100", gangOf(2), gpus(8), selecting(harness.ModelLabel, "h100"))
	c.Runs(inH100, 2)
	c.RunsIn("a100", c.Deploy("in-a100", gangOf(2), gpus(8)), 2)
	c.RunsIn("h100", c.Job("owner", gangOf(2), gpus(8), in("owner")), 2)
	c.Evicted(2, inH100)
	c.Waits(c.Job("beyond", gpus(8), in("owner")), WaitingForNodes)
	c.Evicted(2)
}

func TestAGangFallsBackWholeAndAnEmptyPoolBlocksNobody(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8), model("h100")), nodes(3, gpus(8), model("a100")),
		queue("q", strictFIFO(), listing("spot", guaranteed(gpus(64))), listing("h100"), listing("a100")))
	spot := c.Job("spot", gpus(8), in("q"), selecting(v1alpha1.PoolLabel, "spot"))
	c.Waits(spot, WaitingForNodes, `in pool "spot"`, "no nodes")
	c.RunsIn("h100", c.Job("one", gpus(8), in("q")), 1)
	c.RunsIn("a100", c.Job("pair", gangOf(2), gpus(8), in("q")), 2)
	split := c.Job("split", gangOf(2), gpus(8), in("q"))
	c.Waits(split, WaitingForNodes, `in pool "h100", but 1 of 2 pods fit`, `no room in pool "a100"`)

	c.Add(nodes(3, gpus(8), model("h100"), label(v1alpha1.PoolLabel, "spot")))
	c.RunsIn("spot", spot, 1)
	c.RunsIn("spot", split, 2)
}

func TestAPoolsChargeSurvivesARelabellingAndARestart(t *testing.T) {
	c := cluster(t, nodes(2, gpus(8), model("h100")), queue("q", listing("h100", limit(gpus(8))), listing("renamed", limit(gpus(0)))), noScheduler())
	// This is how a release that knew no pools left its pods.
	old := c.Pod("old", gpus(4), boundTo("node-1"), podAnnotation(v1alpha1.AdmittedQueueAnnotation, "q"))
	c.StartScheduler()
	c.RunsIn("h100", old, 1)
	c.RunsIn("h100", c.Pod("new", gpus(4), onNode("node-1"), in("q")), 1)

	c.EditNode("node-1", func(n *corev1.Node) { n.Labels[harness.ModelLabel] = "renamed" })
	next := c.Pod("next", gpus(4), in("q"))
	c.Waits(next, WaitingForQuota, `in pool "h100"`)
	c.RestartScheduler()
	c.NothingHappens()
	c.UsesIn("h100", "q", gpus(8))
	c.UsesIn("renamed", "q", gpus(0))
	c.Delete(old)
	c.RunsIn("h100", next, 1)
}

func TestPoolLabelsNameThePools(t *testing.T) {
	c := cluster(t, pluginArgs("poolLabels: [example.com/kind]"), setupOption(func(s *setup) { s.promises.PoolLabels = []string{"example.com/kind"} }),
		nodes(1, gpus(8), model("h100"), label("example.com/kind", "fast")))
	c.RunsIn("fast", c.Pod("pod", gpus(1)), 1)
}

func TestPackingKeepsAScarceModelForThePodsThatSelectIt(t *testing.T) {
	c := cluster(t, node("scarce", gpus(4), model("x")), nodes(2, gpus(4), model("y")))
	c.RunsIn("x", c.Pod("picky", gpus(1), selecting(harness.ModelLabel, "x")), 1)
	c.RunsIn("y", c.Pod("easy", gpus(1)), 1)
	prefers := withPod(func(p *corev1.PodSpec) {
		p.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 1, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: harness.ModelLabel, Operator: "In", Values: []string{"x"}}}},
		}}}}
	})
	c.RunsIn("x", c.Pod("keen", gpus(1), prefers), 1)
}
