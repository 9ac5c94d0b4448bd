package panel

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
)

var (
	all      = NewFilter("")
	firstTen = Rows{Limit: 10}
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func expect[T any](t *testing.T, rows []T, describe func(T) string, want ...string) {
	t.Helper()
	var got []string
	for _, row := range rows {
		got = append(got, describe(row))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func forestOf(t *testing.T, text string) *Forest {
	queues := parse[cluster.Queues](t, text)
	for i := range queues {
		queues[i].CreationTimestamp.Time = time.Unix(1, 0)
	}
	return NewForest(cluster.Forest{Queues: queues})
}

func TestBorrowingIsJudgedPoolByPool(t *testing.T) {
	forest := forestOf(t, `
- metadata: {name: general}
  spec: {parent: org, guaranteed: {x/gpu: 8}, suspend: true}
  status: {pendingGangs: 1, runningGangs: 2, used: {x/gpu: 14}, pools: [{name: h100, used: {x/gpu: 2}}, {name: a100, used: {x/gpu: 6}}]}
- metadata: {name: org}
  status: {used: {x/gpu: 30, cpu: 1, a/nic: 1}, pools: [{name: a100, used: {x/gpu: 22}}]}
- metadata: {name: serving}
  spec: {parent: org, pools: [{name: h100, guaranteed: {x/gpu: 16}}]}
  status: {pendingGangs: 3, runningGangs: 1, used: {x/gpu: 16}, pools: [{name: a100, used: {x/gpu: 16}}]}
`)
	tree := forest.Tree(all, "gone", firstTen)
	expect(t, tree.Items, func(q Queue) string {
		return fmt.Sprintf("%d %s %s: %d run, %d wait, borrows %v, h100 %v, a100 %v",
			q.Depth, q.Name, q.State, q.Running, q.Waiting, q.Quotas[""].Borrowed, q.Quotas["h100"].Borrowed, q.Quotas["a100"].Borrowed)
	},
		"0 org : 3 run, 4 wait, borrows 0, h100 0, a100 0",
		"1 general Suspended: 2 run, 1 wait, borrows 6, h100 2, a100 0",
		"1 serving : 1 run, 3 wait, borrows 16, h100 0, a100 16")
	if got := fmt.Sprintf("%s %v %v %v", tree.Resource, tree.Pools, forest.Below("org"), forest.Below("general")); got != "x/gpu [a100 h100] [general serving] []" {
		t.Errorf("got %s", got)
	}
}

func TestARootBorrowsOnlyBesideAnother(t *testing.T) {
	const busy = "- {metadata: {name: a}, status: {used: {cpu: 4}}}\n"
	borrowed := func(q Queue) string { return fmt.Sprint(q.Quotas[""].Borrowed) }
	expect(t, forestOf(t, busy).Tree(all, "", firstTen).Items, borrowed, "0")
	expect(t, forestOf(t, busy+"- {metadata: {name: b}}").Tree(all, "", firstTen).Items, borrowed, "4", "0")
}

func TestCyclesOrphansAndHugeAmountsAreShown(t *testing.T) {
	tree := forestOf(t, `
- {metadata: {name: a}, spec: {parent: b, limit: {cpu: "1e999"}}}
- {metadata: {name: b}, spec: {parent: a}}
- {metadata: {name: c}, spec: {parent: gone}}
`).Tree(all, "", firstTen)
	expect(t, tree.Items, func(q Queue) string { return fmt.Sprint(q.Name, q.Depth) }, "b0", "a1", "c0")
	if _, err := json.Marshal(tree); err != nil {
		t.Error(err)
	}
}

const gangs = `
- {metadata: {namespace: ml, name: second}, status: {queue: a, phase: Pending, position: 2, reason: WaitingForQuota, estimatedStart: "2027-01-01T10:00:00Z"}}
- {metadata: {namespace: ml, name: head-a}, status: {queue: a, phase: Pending, position: 1, reason: WaitingForNodes, user: Ann}}
- {metadata: {namespace: web, name: head-b}, status: {queue: b, phase: Pending, position: 1, reason: WaitingForNodes, estimatedStart: "2027-01-01T11:00:00Z"}}
- {metadata: {namespace: ml, name: chat}, status: {queue: a, phase: Running, bound: 2}}
- {metadata: {namespace: ml, name: train}, status: {queue: b, user: bob, phase: Running, bound: 2}}
`

const nodes = `
- metadata: {name: node-10}
  group: h100
  accelerator: x/gpu
  capacity: {x/gpu: 8}
  occupants:
    - {namespace: ml, gang: train, queue: b, requests: {x/gpu: 2}, since: "2027-01-01T08:00:00Z", until: "2027-01-01T09:00:00Z"}
    - {namespace: ml, gang: train, queue: b, hold: repair, requests: {x/gpu: 2}, since: "2027-01-01T07:00:00Z"}
    - {namespace: ml, gang: chat, queue: a, requests: {x/gpu: 1}, since: "2027-01-01T06:00:00Z"}
- metadata: {name: node-2}
  group: h100
  accelerator: x/gpu
  capacity: {x/gpu: 8}
  occupants:
    - {namespace: ml, gang: train, queue: b, requests: {x/gpu: 4}, since: "2027-01-01T08:30:00Z", until: "2027-01-01T09:30:00Z"}
    - {namespace: ml, gang: chat, queue: a, requests: {cpu: 1}, since: "2027-01-01T06:00:00Z", until: "2027-01-01T08:45:00Z"}
- {metadata: {name: plain}, capacity: {cpu: 4}, occupants: [{requests: {cpu: 300m}}]}
`

func TestTheLineHasEveryQueuesHeadFirstAndIsSearched(t *testing.T) {
	line := NewLine(parse[[]visibilityv1alpha1.Gang](t, gangs), "")
	name := func(g Gang) string { return g.Name }
	expect(t, line.Gangs(all, true, "", firstTen).Items, name, "head-a", "head-b", "second")
	expect(t, line.Gangs(all, false, "", firstTen).Items, name, "chat", "train")
	expect(t, line.Gangs(all, true, "WaitingForQuota", firstTen).Items, name, "second")
	expect(t, line.Gangs(NewFilter(" ML/  ann "), true, "", firstTen).Items, name, "head-a")
	expect(t, line.Gangs(NewFilter("", "b"), true, "", firstTen).Items, name, "head-b")
	expect(t, line.Gangs(all, true, "", Rows{Offset: 40, Limit: 2}).Items, name, "second")
	if got := line.Gangs(NewFilter("train"), true, "", firstTen); got.Total != 0 || got.Running != 1 || got.Totals.Waiting != 3 || got.Totals.Next != "second" {
		t.Errorf("got %+v", got)
	}
}

func TestTheMapDimsWhatIsNotSelectedAndFindsItOnAnyPage(t *testing.T) {
	fleet := NewFleet(parse[[]visibilityv1alpha1.NodeUsage](t, nodes))
	cells := func(g Group) (text string) {
		for _, cell := range g.Cells {
			text += fmt.Sprintf("%s %v %v; ", cell.Name, cell.Used, cell.Dim)
		}
		return text + g.Totals.Unit
	}
	expect(t, fleet.Map(NewFilter("node-1"), nil, firstTen).Items, cells, "node-2 map[b:4] true; node-10 map[a:1 b:2] false; GPU", "plain map[:0.3] true; CPU")
	expect(t, fleet.Map(NewFilter("plain"), nil, Rows{Limit: 1}).Items, cells, "plain map[:0.3] false; CPU")
	if got := fleet.Map(NewFilter("bob"), NewLine(parse[[]visibilityv1alpha1.Gang](t, gangs), ""), firstTen); got.Matching != 2 {
		t.Errorf("a user's gang is on %d nodes, want 2", got.Matching)
	}
	if got := fleet.Map(NewFilter("ml/train"), nil, firstTen); got.Matching != 2 || got.Totals.Capacity != 16 || got.Totals.Nodes != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestAGangsEndIsKnownOnlyIfThatOfAllItsPodsIs(t *testing.T) {
	timeline := NewTimeline(NewLine(parse[[]visibilityv1alpha1.Gang](t, gangs), ""), NewFleet(parse[[]visibilityv1alpha1.NodeUsage](t, nodes)), all, firstTen)
	times := func(s Span) string { return s.Name + s.Since.UTC().Format(" 15:04") + s.Until.UTC().Format(" 15:04") }
	expect(t, timeline.Running.Items, times, "train 08:00 09:30", "chat 06:00 00:00")
	expect(t, timeline.Expected.Items, times, "second 10:00 00:00", "head-b 11:00 00:00")
	if timeline.Unestimated != 1 {
		t.Errorf("%d gangs have no estimate, want 1", timeline.Unestimated)
	}
}

func TestUsageHasTheLargestFirstAndOnlyQueuesAreFilteredByQueue(t *testing.T) {
	list := parse[visibilityv1alpha1.UsageTotalList](t, `
items:
  - {metadata: {name: a}, acceleratorSeconds: 1800}
  - {metadata: {name: b}, acceleratorSeconds: 7200, starts: 4, waitSeconds: 60}`)
	figures := func(u Total) string { return fmt.Sprintf("%s %vh %vs", u.Name, u.AcceleratorHours, u.MeanWaitSeconds) }
	expect(t, NewUsage(&list, visibilityv1alpha1.ByUser, NewFilter("", "a"), firstTen).Items, figures, "b 2h 15s", "a 0.5h 0s")
	expect(t, NewUsage(&list, visibilityv1alpha1.ByQueue, NewFilter("", "a"), firstTen).Items, figures, "a 0.5h 0s")
}
