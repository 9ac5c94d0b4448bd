package migrate

import (
	"fmt"
	"strings"
	"testing"
)

var anyNode = flavorOf("any", "")

func TestKueuesQuota(t *testing.T) {
	check(t, map[string]example{
		"outside a cohort, the nominal quota is the limit": {
			input:  []string{anyNode, clusterQueue("a", cpu("any: 1500m"))},
			queues: "a: {guaranteed: {cpu: 1500m}, limit: {cpu: 1500m}}",
		},
		"a cohort has its members' quota and its own": {
			input: []string{
				anyNode, ofKueue("Cohort", "c", cpu("any: 1")),
				clusterQueue("a", "cohortName: c, "+cpu("any: 8, borrowingLimit: 2")), clusterQueue("b", "cohortName: c, "+cpu("any: 4")),
			},
			queues: "{c: {guaranteed: {cpu: 13}, limit: {cpu: 13}}, a: {parent: c, guaranteed: {cpu: 8}, limit: {cpu: 10}}, b: {parent: c, guaranteed: {cpu: 4}}}",
		},
		"what one does not lend comes off the others' limits, through all levels": {
			input: []string{
				anyNode, ofKueue("Cohort", "c", "parentName: top, "+cpu("any: 0, borrowingLimit: 1")),
				clusterQueue("a", "cohortName: c, "+cpu("any: 8, lendingLimit: 2")), clusterQueue("b", "cohortName: c, "+cpu("any: 4")),
				clusterQueue("d", "cohortName: top, "+cpu("any: 10")),
			},
			queues: `{top: {guaranteed: {cpu: 22}, limit: {cpu: 22}}, c: {parent: top, guaranteed: {cpu: 12}, limit: {cpu: 13}},
  a: {parent: c, guaranteed: {cpu: 8}}, b: {parent: c, guaranteed: {cpu: 4}, limit: {cpu: 7}}, d: {parent: top, guaranteed: {cpu: 10}, limit: {cpu: 16}}}`,
			notes: []string{"lendingLimit is 2: each other queue's limit leaves 6 cpu"},
		},
		"a resource that only others list is out of reach, but for pods": {
			input:  []string{anyNode, clusterQueue("a", cpu("any: 1")), clusterQueue("b", "resourceGroups: ["+group("pods", "any: 5")+"]")},
			queues: "{a: {guaranteed: {cpu: 1}, limit: {cpu: 1}}, b: {guaranteed: {pods: 5}, limit: {pods: 5, cpu: 0}}}",
		},
		"a cohort gives way in a name, and is never the default queue": {
			input:  []string{clusterQueue("a", "cohortName: a"), clusterQueue("b", "cohortName: default")},
			queues: "{a-cohort: {}, a: {parent: a-cohort}, default-cohort: {}, b: {parent: default-cohort}}",
			notes:  []string{"the Queue a-cohort", "the Queue default-cohort"},
		},
	})
}

func TestFlavors(t *testing.T) {
	h100, a100 := flavorOf("h", productLabel+": h100"), flavorOf("a", productLabel+": a100")
	check(t, map[string]example{
		"pools keep the order, and one that is not listed is closed": {
			input: []string{h100, a100, clusterQueue("x", cpu("h: 1", "a: 2")), clusterQueue("z", cpu("h: 4"))},
			queues: `{x: {limit: {cpu: 3}, pools: [{name: h100, guaranteed: {cpu: 1}, limit: {cpu: 1}}, {name: a100, guaranteed: {cpu: 2}, limit: {cpu: 2}}]},
  z: {limit: {cpu: 4}, pools: [{name: h100, guaranteed: {cpu: 4}, limit: {cpu: 4}}, {name: a100, limit: {cpu: 0}}]}}`,
		},
		"other labels need a command, and the same labels are one pool": {
			input:  []string{flavorOf("one", "zone: a, disk: ssd"), flavorOf("two", "zone: a, disk: ssd"), clusterQueue("x", cpu("one: 1", "two: 2"))},
			queues: "x: {limit: {cpu: 3}, pools: [{name: one, guaranteed: {cpu: 3}, limit: {cpu: 3}}]}",
			notes:  []string{"kubectl label nodes -l disk=ssd,zone=a muster.dev/pool=one", "the flavor one has the same nodes"},
		},
		"where two groups divide the nodes, devices get the pools": {
			input: []string{
				h100, flavorOf("spot", "spot: 'true'"),
				clusterQueue("x", "resourceGroups: ["+group("cpu", "spot: 9")+", "+group("example.com/gpu", "h: 1")+"]"),
			},
			queues: "x: {guaranteed: {cpu: 9}, limit: {cpu: 9, example.com/gpu: 1}, pools: [{name: h100, guaranteed: {example.com/gpu: 1}, limit: {example.com/gpu: 1}}]}",
			notes:  []string{"can be nodes of the flavor h too"},
		},
		"a lone flavor that is missing is all nodes": {
			input:  []string{h100, clusterQueue("x", cpu("gone: 1"))},
			queues: "x: {guaranteed: {cpu: 1}, limit: {cpu: 1}}",
			notes:  []string{"nothing is made of it", "its quota counts on all nodes"},
		},
		"a missing one among others is a pool": {
			input:  []string{anyNode, clusterQueue("x", cpu("gone: 1", "any: 2"))},
			queues: "x: {guaranteed: {cpu: 2}, limit: {cpu: 3}, pools: [{name: gone, guaranteed: {cpu: 1}, limit: {cpu: 1}}]}",
			notes:  []string{"label its nodes muster.dev/pool=gone", "nominalQuota is 2: the flavor any has no pool"},
		},
	})
}

func TestMoreFlavorsThanAQueueHolds(t *testing.T) {
	var flavors []string
	for i := range maxPools + 1 {
		flavors = append(flavors, fmt.Sprintf("%s%d: 1", strings.Repeat("f", 70), i))
	}
	result, err := importText(clusterQueue("x", cpu(flavors...)))
	if err != nil {
		t.Fatal(err)
	}
	spec := result.Queues[0].Spec
	if len(spec.Pools) != maxPools || len(spec.Pools[1].Name) > 63 || spec.Limit.Cpu().Value() != maxPools+1 || !strings.Contains(asYAML(t, result.Notes), "at most 32") {
		t.Error(asYAML(t, result))
	}
}

func TestKueuesPolicies(t *testing.T) {
	check(t, map[string]example{
		"the defaults admit nobody and preempt nobody": {
			input:  []string{ofKueue("ClusterQueue", "a", "cohortName: c")},
			queues: "{c: {}, a: {parent: c, namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: DoesNotExist}]}}}",
			notes:  []string{"spec.namespaceSelector is not set", "withinClusterQueue is not set", "reclaimWithinCohort is not set"},
		},
		"order and stops": {
			input: []string{
				clusterQueue("a", "queueingStrategy: StrictFIFO, stopPolicy: Hold"),
				clusterQueue("b", "stopPolicy: HoldAndDrain, admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}"),
			},
			queues: "{a: {order: StrictFIFO, suspend: true}, b: {order: FairShare, suspend: true}}",
			notes:  []string{"set usageHalfLife", "gangs that run stay"},
		},
		"fractions scale all siblings": {
			input: []string{
				clusterQueue("a", "cohortName: c, fairSharing: {weight: 750m}"), clusterQueue("b", "cohortName: c"),
				clusterQueue("d", "cohortName: c, fairSharing: {weight: 0}"), clusterQueue("e", "fairSharing: {weight: 2}"),
			},
			queues: "{c: {}, a: {parent: c, weight: 75}, b: {parent: c, weight: 100}, d: {parent: c, weight: 0}, e: {weight: 2}}",
			notes:  []string{"so it is 75"},
		},
	})
}

func TestLocalQueues(t *testing.T) {
	local := func(name, spec string) string { return ofKueue("LocalQueue", name, "clusterQueue: "+spec) }
	a, b := clusterQueue("a", ""), clusterQueue("b", "")
	check(t, map[string]example{
		"a name with one meaning is a Queue, so that the label leads there": {
			input:  []string{a, local("x/jobs", "a, stopPolicy: Hold, fairSharing: {weight: 2}"), local("z/jobs", "a, stopPolicy: Hold, fairSharing: {weight: 2}")},
			queues: "{a: {}, jobs: {parent: a, suspend: true, weight: 2, " + only("x, z") + "}}",
		},
		"one namespace's stop does not stop another": {
			input:  []string{a, local("x/jobs", "a"), local("z/jobs", "a, stopPolicy: Hold")},
			queues: "{a: {}, jobs: {parent: a, " + only("x, z") + "}}",
			notes:  []string{`z/jobs: spec.stopPolicy is "Hold"`},
		},
		"two lines for one quota": {
			input:  []string{a, local("x/a", "a"), local("x/jobs", "a")},
			queues: "{a: {}, jobs: {parent: a, " + only("x") + "}}",
			notes:  []string{"order and preemption by priority hold within each"},
		},
		"a name with two meanings goes on the namespace": {
			input:  []string{a, b, local("x/jobs", "a"), local("z/jobs", "b")},
			queues: "{a: {}, b: {}}",
			notes:  []string{"kubectl annotate namespace x muster.dev/queue=a", "kubectl annotate namespace z muster.dev/queue=b"},
		},
		"names that would mislead, and a target that is missing": {
			input:  []string{a, b, local("x/b", "a"), local("z/default", "b"), local("z/lost", "c")},
			queues: "{a: {}, b: {}}",
			notes:  []string{"would lead to the Queue b, and not to a", "kubectl annotate namespace z muster.dev/queue=b", "not in the input"},
		},
	})
}
