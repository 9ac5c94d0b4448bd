package tree

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
)

func queues(t *testing.T, text string) (queues cluster.Queues) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &queues); err != nil {
		t.Fatal(err)
	}
	for i := range queues {
		queues[i].CreationTimestamp.Time = time.Unix(1, 0)
	}
	return queues
}

func TestTheTree(t *testing.T) {
	all := queues(t, `
- metadata: {name: batch}
  spec: {parent: org, suspend: true}
  status: {used: {nvidia.com/gpu: 16, cpu: 4}, runningGangs: 2}
- metadata: {name: nightly}
  spec: {parent: batch}
- metadata: {name: org}
  spec: {limit: {nvidia.com/gpu: 64, memory: 1Ti}}
  status: {used: {nvidia.com/gpu: 40, memory: 512Gi}, reserved: {nvidia.com/gpu: 8}}
- metadata: {name: orphan}
  spec: {parent: gone}
  status: {conditions: [{type: Valid, status: "False", message: no parent gone}]}
- metadata: {name: research}
  spec: {parent: org, guaranteed: {nvidia.com/gpu: 16}, limit: {nvidia.com/gpu: 32}}
  status: {used: {nvidia.com/gpu: 24}, reserved: {nvidia.com/gpu: 8}, pendingGangs: 3, runningGangs: 1}
`)
	want := `
QUEUE          RESOURCE        USAGE             USED   RESERVED  GUARANTEED  LIMIT  PENDING  RUNNING  STATE
org            nvidia.com/gpu  ▓▓▓▓▓▓▓▓▓▓▒▒····  40     8         -           64     0        0        Open
│              memory          ▓▓▓▓▓▓▓▓········  512Gi  0         -           1Ti
├─ batch       nvidia.com/gpu  ▓▓▓▓              16     0         -           -      0        2        Suspended
│  └─ nightly  -                                 -      -         -           -      0        0        Suspended by batch
└─ research    nvidia.com/gpu  ████████▓▓▓▓▒▒▒▒  24     8         16          32     3        1        Open
orphan         -                                 -      -         -           -      0        0        Invalid: no parent gone

` + legend + "\n"
	var got strings.Builder
	New(all).Write(&got, false, time.Time{})
	if diff := cmp.Diff(want, "\n"+got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEveryQueueIsDrawnOnce(t *testing.T) {
	all := queues(t, `
- {metadata: {name: a}, spec: {parent: b}}
- {metadata: {name: b}, spec: {parent: c}}
- {metadata: {name: c}, spec: {parent: b}}
- {metadata: {name: leaf}, spec: {parent: top}}
- {metadata: {name: top}}
`)
	for names, want := range map[string]string{
		"":         "c;└─ b;   └─ a;top;└─ leaf;",
		"leaf top": "top;└─ leaf;",
		"leaf":     "leaf;",
		"b":        "b;├─ a;└─ c;",
	} {
		var got strings.Builder
		for _, node := range New(all, strings.Fields(names)...) {
			got.WriteString(node.branch + node.Queue.Name + ";")
		}
		if got.String() != want {
			t.Errorf("queues %q are drawn as %q, want %q", names, &got, want)
		}
	}
}

func TestBars(t *testing.T) {
	for want, q := range map[string]quota{
		"██▒▒░░░░········": {used: 2, reserved: 2, guaranteed: 8, limit: 16, limited: true},
		"▓···············": {used: 1, limit: 1000, limited: true},
		"▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓·": {used: 999, limit: 1000, limited: true},
		"▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓": {used: 8, limit: 0, limited: true},
		"██░░": {used: 4, guaranteed: 8},
		"":     {limited: true},
	} {
		if got := q.bar(32); got != want {
			t.Errorf("%+v is drawn as %q, want %q", q, got, want)
		}
	}
}

func TestAUserLimitIsUnderItsResource(t *testing.T) {
	var got strings.Builder
	New(queues(t, `[{metadata: {name: q}, spec: {userLimit: {nvidia.com/gpu: 16}}}]`)).Write(&got, false, time.Time{})
	if want := "q nvidia.com/gpu 0 0 - - 0 0 Open for each user - - - 16"; !strings.Contains(strings.Join(strings.Fields(got.String()), " "), want) {
		t.Errorf("no %q in:\n%s", want, &got)
	}
}
