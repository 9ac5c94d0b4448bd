package explain

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

var now = time.Date(2030, time.May, 1, 12, 0, 0, 0, time.UTC)

func explained(t *testing.T, facts string) string {
	t.Helper()
	var f Facts
	if err := yaml.UnmarshalStrict([]byte(facts), &f); err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	f.Report().Write(&text, false, now)
	return text.String()
}

func TestAWaitForNodesInFull(t *testing.T) {
	got := explained(t, `
workload: {ref: deployment/llm, namespace: a}
gangs:
- metadata: {name: deployment-llm, namespace: a, creationTimestamp: "2030-05-01T11:55:00Z"}
  status:
    {queue: q, minMember: 4, members: 4, phase: Pending, position: 3, positionInNamespace: 1, requests: {cpu: 4, nvidia.com/gpu: 32},
     reason: WaitingForNodes, message: "no\nroom", estimatedStart: "2030-05-01T13:00:00Z", awaiting: {count: 3, pods: [old-0, old-1]},
     shortfall: {members: 1, resources: {nvidia.com/gpu: 8}, constraints: [{nodes: 3, message: Insufficient nvidia.com/gpu}, {nodes: 1, message: tainted}]}}
trials:
  deployment-llm: {gang: {outcome: Waits, status: {reason: WaitingForNodes}, advice: [{message: "With 3, it would start now."}]}}
heads:
  q: {total: 7, gangs: [{metadata: {name: job-x, namespace: b}, status: {position: 1, priority: 9, requests: {cpu: 1}}}]}
`)
	want := `deployment/llm is waiting, at position 3 in queue q.

Gang:       deployment-llm, Pending, priority 0, 5m old
Pods:       0 of 4 have a node; the minimum to start is 4, with 32 nvidia.com/gpu, 4 cpu in all
Queue:      q, position 3 of 7
Ahead:      1. b/job-x, priority 9, asks for 1 cpu
            1 more gang
Reason:     WaitingForNodes
            no\nroom
Short of:   room for 1 pod: 8 nvidia.com/gpu
Ruled out:  3 nodes: too little free nvidia.com/gpu
            1 node: tainted
Awaits:     the exit of 3 pods: old-0, old-1 and 1 more
Start:      estimated in 60m, at 2030-05-01T13:00:00Z

What you can do:
  - With 3, it would start now.
  - Wait: it can start as it is, once other work has made room and its turn has come.
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWithoutATrialThereIsOnlyWhatIsCertain(t *testing.T) {
	const queues = `[{metadata: {name: org}, spec: {suspend: true, parent: gone}}, {metadata: {name: q}, spec: {parent: org}}]`
	for reason, want := range map[string]string{
		"InvalidSpec":       "Correct what the message quotes",
		"QueueNotFound":     "correct queue q",
		"QueueNotAllowed":   "select namespace a in spec.namespaceSelector",
		"QueueSuspended":    "kubectl muster resume org",
		"ExceedsQueueLimit": "allow queue org at least 2 cpu more",
		"WaitingForVictims": "the room is reserved",
		"Starting":          "volumes",
		"WaitingForMembers": "", "WaitingForQuota": "", "BehindQueueHead": "", "WaitingForNodes": "",
	} {
		got := explained(t, `{workload: {namespace: a}, queues: `+queues+`, gangs: [{status: {queue: q, shortfall: {queue: org, resources: {cpu: 2}}, reason: `+reason+`}}]}`)
		if _, advice, _ := strings.Cut(got, "What you can do:"); !strings.Contains(advice, want) || want == "" && advice != "" {
			t.Errorf("the advice for %s should be %q:\n%s", reason, want, got)
		}
	}
}

func TestAGangThatCanNeverStartIsNotToldToWait(t *testing.T) {
	for advice, want := range map[string]string{`[{message: "With 8, it would start now."}]`: "With 8, it would", `[]`: "Change what rules out the nodes"} {
		got := explained(t, `
workload: {ref: pod/x, namespace: a}
gangs: [{metadata: {name: pod-x}, status: {phase: Pending, position: 1, reason: WaitingForNodes}}]
trials: {pod-x: {gang: {outcome: Never, status: {reason: WaitingForNodes}, advice: `+advice+`}}}
`)
		if !strings.HasPrefix(got, "pod/x cannot start as it is") || !strings.Contains(got, want) || strings.Contains(got, "- Wait") || strings.Contains(got, "not known") {
			t.Error(got)
		}
	}
}

func TestSummaries(t *testing.T) {
	const surplus = `gangs: [{status: {phase: Running, members: 3, bound: 2}}]`
	for want, facts := range map[string]string{
		"job/x is running, with 1 more pod waiting.":    `{workload: {ref: job/x}, ` + surplus + `}`,
		"pod/x is waiting, though its gang is running.": `{workload: {ref: pod/x, pods: [{metadata: {name: x}}]}, ` + surplus + `}`,
		"pod/x is bound to node n1.":                    `{workload: {ref: pod/x, pods: [{metadata: {name: x}, spec: {nodeName: n1}}]}, ` + surplus + `}`,
		"job/x was evicted, and its pods are exiting.":  `{workload: {ref: job/x}, gangs: [{status: {phase: Evicting}}]}`,
		"lws/x has 2 gangs, 1 of them pending.":         `{workload: {ref: lws/x}, gangs: [{status: {phase: Pending}}, {status: {phase: Running}}]}`,
		"job/x has no pods.":                            `{workload: {ref: job/x}}`,
		"job/x is not known to Muster.":                 `{workload: {ref: job/x, pods: [{}], template: {spec: {schedulerName: muster}}}}`,
		"job/x is not scheduled by Muster.":             `{workload: {ref: job/x, template: {spec: {schedulerName: volcano}}}}`,
		"job/other-profile is running.":                 `{workload: {ref: job/other-profile, template: {spec: {schedulerName: gpu}}}, gangs: [{}]}`,
	} {
		if got, _, _ := strings.Cut(explained(t, facts), "\n"); got != want {
			t.Errorf("%s is summed up as %q, want %q", facts, got, want)
		}
	}
}

func TestAGangThatMovedUpIsNotAheadOfItself(t *testing.T) {
	got := explained(t, `
workload: {namespace: a}
gangs: [{metadata: {name: job-x, namespace: a}, status: {queue: q, position: 2}}]
heads: {q: {total: 1, gangs: [{metadata: {name: job-x, namespace: a}, status: {position: 1}}]}}
`)
	if strings.Contains(got, "a/job-x") || strings.Contains(got, "2 of 1") {
		t.Error(got)
	}
}

func TestSlipsInKeys(t *testing.T) {
	const annotation, label = false, true
	for _, c := range []struct {
		key     string
		isLabel bool
		want    string
	}{
		{"muster.dev/min-members", annotation, "did you mean muster.dev/min-member?"},
		{"muster.dev/minMember", annotation, "did you mean muster.dev/min-member?"},
		{"muster.dev/min-available", annotation, "did you mean muster.dev/min-member?"},
		{"muster.dev/colour", annotation, "Muster has no such key. Its annotations are " + strings.Join(annotationKeys, ", ") + "."},
		{"muster.dev/username", annotation, "did you mean muster.dev/user?"},
		{"muster.dev/user", label, "it has to be an annotation."},
		{"muster.dev/qeueu", annotation, "did you mean muster.dev/queue?"},
		{"muster.io/queue", annotation, "did you mean muster.dev/queue?"},
		{"mutser.dev/queue", annotation, "did you mean muster.dev/queue?"},
		{"muster.dev/queue", label, "it has to be an annotation."},
		{"muster.dev/queue-name", label, "did you mean muster.dev/queue, as an annotation?"},
		{"muster.dev/gang", annotation, "it has to be a label on the pods."},
		{"scheduling.x-k8s.io/pod-group", annotation, "it has to be a label on the pods."},
		{"muster.dev/groupSize", annotation, "did you mean muster.dev/group-size?"},
		{"muster.dev/topology-role", annotation, "did you mean muster.dev/topology-roles?"},
		{"muster.dev/group-topology", label, "it has to be an annotation."},
		{"muster.dev/roles", label, "did you mean muster.dev/role?"},
		{"muster.dev/role", label, ""},
		{"muster.dev/role", annotation, ""},
		{"muster.dev/queue", annotation, ""},
		{"muster.dev/gang", label, ""},
		{"muster.dev/admitted-queue", annotation, ""},
		{"sandbox.muster.dev/run-for", annotation, ""},
		{"cluster.dev/queue", annotation, ""},
		{"kueue.x-k8s.io/queue-name", label, ""},
		{"queue", label, ""},
	} {
		if got := slip(c.key, c.isLabel); got != c.want {
			t.Errorf("%s (a label: %t): %q, want %q", c.key, c.isLabel, got, c.want)
		}
	}
}

func TestSlipsAreFoundInEveryPlace(t *testing.T) {
	got := explained(t, `
workload:
  ownerRef: job/x
  owner: {labels: {muster.dev/gang: g, muster.dev/queue: q, muster.dev/role: r}, annotations: {muster.dev/queue: q}}
  template: {metadata: {annotations: {muster.dev/minmember: "2"}}, spec: {schedulerName: muster}}
namespace: {metadata: {name: a, labels: {muster.dev/queue: q}}}
`)
	want := `
Problems:
  - The label "muster.dev/gang" on job/x is ignored: it has to be in the pod template.
  - "muster.dev/role" on job/x is ignored: it has to be in the pod template.
  - The annotation "muster.dev/minmember" on the pods is ignored: did you mean muster.dev/min-member?
  - The label "muster.dev/queue" on namespace/a is ignored: it has to be an annotation.
`
	if !strings.HasSuffix(got, want) {
		t.Errorf("got:\n%s\nwant it to end with:%s", got, want)
	}
}

func TestAWaitForAUsersLimit(t *testing.T) {
	got := explained(t, `
workload: {ref: job/x, namespace: a}
gangs:
- metadata: {name: job-x, namespace: a}
  status: {queue: q, phase: Pending, position: 1, reason: WaitingForQuota, shortfall: {queue: org, user: a, resources: {nvidia.com/gpu: 2}}}
queues:
- {metadata: {name: org}, spec: {limit: {nvidia.com/gpu: 64}, userLimit: {nvidia.com/gpu: 4}}}
`)
	for phrase, want := range map[string]bool{
		"2 nvidia.com/gpu under the userLimit of queue org, for user a": true, "Only the gangs of user a count": true,
		"limit 64": false, "spec.limit": false,
	} {
		if strings.Contains(got, phrase) != want {
			t.Errorf("%q should be there: %t\n%s", phrase, want, got)
		}
	}
}
