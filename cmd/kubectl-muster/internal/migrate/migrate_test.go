package migrate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/manifest"
)

func importText(documents ...string) (Result, error) {
	objects, err := manifest.Read([]string{"-"}, strings.NewReader(strings.Join(documents, "\n---\n")))
	if err != nil {
		return Result{}, err
	}
	return Import(objects, "team")
}

func document(apiVersion, kind, name, spec string) string {
	namespace, name, isNamespaced := strings.Cut(name, "/")
	if !isNamespaced {
		namespace, name = "", namespace
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %q}, spec: {%s}}", apiVersion, kind, namespace, name, spec)
}

func ofKueue(kind, name, spec string) string {
	return document(kueueGroup+"/v1beta2", kind, name, spec)
}
func ofVolcano(name, spec string) string {
	return document("scheduling.volcano.sh/v1beta1", "Queue", name, spec)
}
func elastic(name, spec string) string {
	return document("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", name, spec)
}

// clusterQueue has the policies that need no note.
func clusterQueue(name, spec string) string {
	return ofKueue("ClusterQueue", name, "namespaceSelector: {}, preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}, "+spec)
}

func flavorOf(name, nodeLabels string) string {
	return ofKueue("ResourceFlavor", name, "nodeLabels: {"+nodeLabels+"}")
}

// group takes flavors as "NAME: NOMINAL, more fields".
func group(resource string, flavors ...string) string {
	var quotas []string
	for _, flavor := range flavors {
		name, quota, _ := strings.Cut(flavor, ": ")
		quotas = append(quotas, fmt.Sprintf("{name: %s, resources: [{name: %s, nominalQuota: %s}]}", name, resource, quota))
	}
	return fmt.Sprintf("{coveredResources: [%s], flavors: [%s]}", resource, strings.Join(quotas, ", "))
}

func cpu(flavors ...string) string { return "resourceGroups: [" + group("cpu", flavors...) + "]" }

type example struct {
	input []string
	// queues has the specs by name, in YAML. An order of BestEffortFIFO goes without saying.
	queues string
	// notes has a part of each, in order.
	notes []string
}

func check(t *testing.T, examples map[string]example) {
	for name, e := range examples {
		t.Run(name, func(t *testing.T) {
			result, err := importText(e.input...)
			if err != nil {
				t.Fatal(err)
			}
			var want map[string]v1alpha1.QueueSpec
			if err := yaml.UnmarshalStrict([]byte(e.queues), &want); err != nil {
				t.Fatal(err)
			}
			got := map[string]v1alpha1.QueueSpec{}
			for _, queue := range result.Queues {
				if queue.Spec.Order == v1alpha1.BestEffortFIFO {
					queue.Spec.Order = ""
				}
				got[queue.Name] = queue.Spec
			}
			if diff := cmp.Diff(asYAML(t, want), asYAML(t, got)); diff != "" {
				t.Error(diff)
			}
			if !slices.EqualFunc(result.Notes, e.notes, func(n Note, part string) bool { return strings.Contains(n.String(), part) }) {
				t.Errorf("want notes with %q, got:\n%s", e.notes, asYAML(t, result.Notes))
			}
		})
	}
}

func asYAML[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestVolcano(t *testing.T) {
	check(t, map[string]example{
		"the root is the top, and is left out unless it is given": {
			input:  []string{ofVolcano("a", "parent: root, deserved: {cpu: 4}, capability: {cpu: 8, memory: 0}, weight: 3, dequeueStrategy: fifo")},
			queues: "a: {guaranteed: {cpu: 4}, limit: {cpu: 8}, weight: 3, order: StrictFIFO}",
			notes:  []string{"spec.capability.memory is 0: Volcano reads that as no limit"},
		},
		"a root that is given limits all": {
			input:  []string{ofVolcano("root", "capability: {cpu: 9}, deserved: {cpu: 9}, reclaimable: false"), ofVolcano("a", "weight: 2")},
			queues: "{root: {limit: {cpu: 9}}, a: {parent: root, weight: 2}}",
			notes:  []string{"root: spec.deserved", "spec.weight is 2: it decides who gets free room, but evicts nobody"},
		},
		"the larger of deserved and guarantee, within the capability": {
			input:  []string{ofVolcano("a", "parent: b, deserved: {cpu: 4, pods: 9}, guarantee: {resource: {cpu: 6}}, capability: {pods: 5}")},
			queues: "a: {parent: b, guaranteed: {cpu: 6, pods: 5}, limit: {pods: 5}}",
			notes:  []string{"spec.deserved.pods is 9", "spec.guarantee.resource", `spec.parent is "b": that queue is not in the input`},
		},
		"closed": {
			input:  []string{"{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: a}, status: {state: Closed, running: 3}}"},
			queues: "a: {suspend: true}",
			notes:  []string{`status.state is "Closed"`},
		},
	})
}

func only(namespaces string) string {
	return "namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [" + namespaces + "]}]}"
}

func TestElasticQuotas(t *testing.T) {
	check(t, map[string]example{
		"one name in several namespaces": {
			input: []string{elastic("a/quota", "min: {cpu: 1}, max: {cpu: 2}"), elastic("default/quota", "min: {cpu: 5}, max: {cpu: 3}")},
			queues: "{a: {guaranteed: {cpu: 1}, limit: {cpu: 2}, " + only("a") + "}," +
				"default-quota: {guaranteed: {cpu: 3}, limit: {cpu: 3}, " + only("default") + "}}",
			notes: []string{"kubectl annotate namespace a muster.dev/queue=a", "spec.min.cpu is 5", "muster.dev/queue=default-quota", "the sum of their min, 4 cpu"},
		},
		"two in one namespace, whose name is taken": {
			input:  []string{elastic("a/x", ""), elastic("a/y", ""), ofVolcano("a", "")},
			queues: "{a: {}, a-quota: {" + only("a") + "}, a-quota-2: {" + only("a") + "}}",
			notes:  []string{"muster.dev/queue=a-quota", "several ElasticQuotas"},
		},
	})
}

func TestWhatIsNotAQueuesSetting(t *testing.T) {
	check(t, map[string]example{
		"metadata, other kinds and later versions": {
			input: []string{
				`{apiVersion: scheduling.volcano.sh/v2, kind: Queue, metadata: {name: a, uid: x, generation: 2, labels: {team: a},
  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}}, spec: {dequeueStrategy: lifo}}`,
				ofKueue("WorkloadPriorityClass", "high", ""),
			},
			queues: "a: {}",
			notes:  []string{"apiVersion", `metadata.labels.team is "a"`, `"lifo": this value is not known`, "create a PriorityClass"},
		},
		"an object that is given twice alike": {input: []string{ofVolcano("a", ""), ofVolcano("a", "")}, queues: "a: {}"},
	})
}

func TestMistakesNameTheObjectTheFieldAndTheValue(t *testing.T) {
	for want, input := range map[string][]string{
		`document 1: Volcano Queue a: spec.capability.cpu is "8 cores": must be a quantity`: {ofVolcano("a", "capability: {cpu: 8 cores}")},
		`spec.deserved.cpu is -1`:                       {ofVolcano("a", "deserved: {cpu: -1}")},
		`spec.max.cpu is "1e999999999"`:                 {elastic("a/q", `max: {cpu: "1e999999999"}`)},
		`spec.weight is 1.5: must be a whole number`:    {ofVolcano("a", "weight: 1.5")},
		`spec.capability is [1]: must be a map`:         {ofVolcano("a", "capability: [1]")},
		`metadata.name is "A b"`:                        {ofVolcano("A b", "")},
		`metadata.namespace is "a;b"`:                   {elastic("a;b/q", "")},
		`spec.nodeLabels.zone is "$(x)"`:                {flavorOf("f", `zone: "$(x)"`)},
		`b: spec.parent is "a": its parents lead back`:  {ofVolcano("a", "parent: b"), ofVolcano("b", "parent: a")},
		`spec.parentName is "a": its parents lead back`: {ofKueue("Cohort", "a", "parentName: a")},
		`given twice, and differently`:                  {ofVolcano("a", ""), ofVolcano("a", "weight: 2")},
		`resources[0].nominalQuota is not set`:          {clusterQueue("a", cpu("f: null"))},
		`has quota for it twice`:                        {clusterQueue("a", cpu("f: 1", "f: 2"))},
		`"Near" is not a valid label selector operator`: {ofKueue("ClusterQueue", "a", "namespaceSelector: {matchExpressions: [{key: a, operator: Near}]}")},
	} {
		if _, err := importText(input...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// TestNoFieldIsDroppedSilently adds a field to each map of each sample in turn. It has to show in a Queue or a note.
func TestNoFieldIsDroppedSilently(t *testing.T) {
	objects, err := manifest.Read([]string{"testdata"}, nil)
	if err != nil || len(objects) == 0 {
		t.Fatal(len(objects), err)
	}
	for i, object := range objects {
		for at, char := range object.JSON {
			if char != '{' {
				continue
			}
			added := `"future":"7",`
			if object.JSON[at+1] == '}' {
				added = `"future":"7"`
			}
			edited := slices.Clone(objects)
			edited[i].JSON = json.RawMessage(string(object.JSON[:at+1]) + added + string(object.JSON[at+1:]))
			if result, err := Import(edited, "team"); err != nil || !strings.Contains(asYAML(t, result), "future") {
				t.Errorf("nothing tells of the new field in %s: %v", edited[i].JSON, err)
			}
		}
	}
}
