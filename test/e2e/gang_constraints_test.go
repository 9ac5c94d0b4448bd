package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/test/harness"
)

// musterProfile ends inside its only profile, so that a test can add to that or add another.
const musterProfile = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: muster
    plugins: {multiPoint: {enabled: [{name: Muster}]}}`

const spreadingProfile = musterProfile + `
    pluginConfig:
      - name: NodeResourcesFit
        args: {scoringStrategy: {type: LeastAllocated, resources: [{name: nvidia.com/gpu, weight: 1}]}}`

func configured(config string) setupOption {
	return schedulerOptions(harness.SchedulerOptions{Config: config})
}

// RunsOn is Runs, with the pods on exactly these nodes, in the order of their names.
func (c *testCluster) RunsOn(w *workload, n int, nodes ...string) {
	c.t.Helper()
	if got := nodesOf(c.Runs(w, n)); !slices.Equal(got, nodes) {
		c.t.Fatalf("%s runs on %v, want %v", w, got, nodes)
	}
}

func podsOfApp(app, topologyKey string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{LabelSelector: selectorOf(app), TopologyKey: topologyKey}}
}

func nearApp(app, topologyKey string) withPod {
	return func(p *corev1.PodSpec) {
		p.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: podsOfApp(app, topologyKey)}}
	}
}

func awayFromApp(app, topologyKey string) withPod {
	return func(p *corev1.PodSpec) {
		p.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: podsOfApp(app, topologyKey)}}
	}
}

func hostPort(port int32) withPod {
	return func(p *corev1.PodSpec) {
		p.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: port, HostPort: port}}
	}
}

func TestGangRespectsTaints(t *testing.T) {
	c := cluster(t, node("open", gpus(8)), node("kept", gpus(8), tainted("dedicated")))
	plain := c.Deploy("plain", gangOf(2), gpus(8))
	c.Waits(plain, WaitingForNodes, "taint")

	tolerant := c.Deploy("tolerant", gangOf(2), gpus(8), withPod(func(p *corev1.PodSpec) {
		p.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
	}))
	c.RunsOn(tolerant, 2, "kept", "open")
	c.Delete(tolerant)
	c.Has(tolerant, 0)
	c.NeverBound(plain)

	c.EditNode("kept", func(n *corev1.Node) { n.Spec.Taints = nil })
	c.Runs(plain, 2)
}

func TestGangRespectsNodeAffinity(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8), label("model", "h100")), nodes(2, gpus(8), label("model", "a100")))
	picky := c.Deploy("picky", gangOf(2), gpus(8), withPod(func(p *corev1.PodSpec) {
		p.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: "model", Operator: corev1.NodeSelectorOpIn, Values: []string{"h100"}},
			}}},
		}}}
	}))
	c.Waits(picky, WaitingForNodes, "node affinity")

	c.EditNode("node-3", func(n *corev1.Node) { n.Labels["model"] = "h100" })
	c.RunsOn(picky, 2, "node-1", "node-3")
}

func TestGangMembersAttractEachOther(t *testing.T) {
	// Packing prefers the small node for the first member, and the others could not follow it there.
	c := cluster(t, node("small", gpus(2), label("zone", "a")), nodes(2, gpus(4), label("zone", "b")))
	c.RunsOn(c.Deploy("close", gangOf(4), gpus(2), nearApp("close", "zone")), 4, "node-1", "node-2")
}

func TestGangMemberFollowsOneThatWasCreatedAfterIt(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)))
	pair := c.Pods("pair", replicas(0), minMember(2))
	c.AddMember(pair, gpus(4), withPod(func(p *corev1.PodSpec) {
		nearApp("pair", corev1.LabelHostname)(p)
		p.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels["role"] = "leader"
	}))
	c.AddMember(pair, label("role", "leader"), onNode("node-2"))
	c.RunsOn(pair, 2, "node-2")
}

func TestGangWaitsForThePodThatItMustBeNear(t *testing.T) {
	c := cluster(t, nodes(3, gpus(8)))
	readers := c.Deploy("readers", gangOf(2), gpus(1), nearApp("cache", corev1.LabelHostname))
	c.Waits(readers, WaitingForNodes, "pod affinity")

	c.Pod("cache", onNode("node-3"))
	c.RunsOn(readers, 2, "node-3")
}

func TestGangMembersKeepApart(t *testing.T) {
	t.Parallel()
	for name, apart := range map[string]struct {
		rule   withPod
		phrase string
	}{
		"anti-affinity": {awayFromApp("apart", corev1.LabelHostname), "anti-affinity"},
		"host port":     {hostPort(29500), "free ports"},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, nodes(2, gpus(8)))
			w := c.Deploy("apart", gangOf(3), gpus(1), apart.rule)
			c.Waits(w, WaitingForNodes, "2 of 3 pods fit", apart.phrase)

			c.Add(nodes(1, gpus(8)))
			c.RunsOn(w, 3, "node-1", "node-2", "node-3")
		})
	}
}

func TestGangRespectsHardSpread(t *testing.T) {
	c := cluster(t, nodes(1, gpus(8), label("zone", "a")), nodes(1, gpus(1), label("zone", "b")))
	even := c.Deploy("even", gangOf(4), gpus(1), withPod(func(p *corev1.PodSpec) {
		p.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: "zone", WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selectorOf("even")},
		}
	}))
	c.Waits(even, WaitingForNodes, "3 of 4 pods fit", "topology spread")

	c.Add(nodes(1, gpus(1), label("zone", "b")))
	c.RunsOn(even, 4, "node-1", "node-2", "node-3")
}

func TestGangGoesWhereItsVolumesAre(t *testing.T) {
	volumeOn := func(node string) fixture {
		return manifest(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: on-%[1]s}
spec:
  storageClassName: local
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /data}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[1]s]}]}]}}
`, node))
	}
	c := cluster(t, nodes(3, gpus(8)), volumeOn("node-2"), manifest(`
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
`))
	w := c.Pods("stored", replicas(0), minMember(2), gpus(1))
	for _, claim := range []string{"one", "two"} {
		c.Add(manifest(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: ` + claim + `}
spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`))
		c.AddMember(w, withPod(func(p *corev1.PodSpec) {
			p.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
			}}}
		}))
	}
	c.Waits(w, WaitingForNodes, "1 of 2 pods fit", "persistent volumes")

	c.Add(volumeOn("node-3"))
	c.RunsOn(w, 2, "node-2", "node-3")
}

func TestGangPacksOrSpreadsAsItsProfileScores(t *testing.T) {
	t.Parallel()
	for name, profile := range map[string]struct {
		config string
		nodes  int
	}{
		"packing by default": {"", 1},
		"spreading":          {spreadingProfile, 4},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, configured(profile.config), nodes(4, gpus(8)))
			if got := nodesOf(c.Runs(c.Deploy("four", gangOf(4), gpus(2)), 4)); len(got) != profile.nodes {
				t.Errorf("the gang runs on %v, want %d nodes", got, profile.nodes)
			}
		})
	}
}
