package core_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
)

func racks(t *testing.T, nodes ...int) *world {
	w := newWorld(t)
	for i, n := range nodes {
		for range n {
			w.addNode(gpus(1), rack(fmt.Sprint(i)))
		}
	}
	return w
}

func (w *world) racksOf(pods []*pod) string {
	used := sets.New[string]()
	for _, p := range pods {
		used.Insert(w.node(p.node).Labels["rack"])
	}
	return strings.Join(sets.List(used), ",")
}

func TestTopology(t *testing.T) {
	w := racks(t, 4, 2, 3)
	if got := w.racksOf(w.runs(w.gang("three", 3, 1, inOneRack), 3)); got != "2" {
		t.Errorf("a gang of 3 is in the racks %s, not in the tightest", got)
	}
	w.waits(w.gang("five", 5, 1, inOneRack), v1alpha1.WaitingForNodes, `in the best, "0", 4 of 5 pods fit`)
	w.waits(w.gang("typo", 1, 1, func(j *job) { j.requiredTopology = "rakc" }), v1alpha1.WaitingForNodes, `"rakc"`, "no node has that label")

	w = racks(t, 1, 4, 3, 2)
	if got := w.racksOf(w.runs(w.gang("six", 6, 1, inFewRacks), 6)); got != "1,3" {
		t.Errorf("a gang of 6 is in the racks %s, not in the largest and the tightest for the rest", got)
	}
}

func TestTheDomainIsChosenForSurplusPodsToo(t *testing.T) {
	for _, c := range []struct {
		name           string
		wish           func(*job)
		replicas, runs int
		racks          string
	}{
		{"required, and one takes all", inOneRack, 3, 3, "2"},
		{"required, and none does", inOneRack, 6, 4, "3"},
		{"preferred, and one takes all", inFewRacks, 3, 3, "2"},
		{"preferred, and none does", inFewRacks, 6, 6, "1,3"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := racks(t, 1, 2, 3, 4)
			if got := w.racksOf(w.runs(w.gang("service", c.replicas, 1, minimum(1), c.wish), c.runs)); got != c.racks {
				t.Errorf("the pods are in the racks %s, not in %s", got, c.racks)
			}
		})
	}
}

func TestAGangReclaimsARackAlthoughTheFirstByNameIsCordoned(t *testing.T) {
	w := racks(t, 2, 2)
	for _, n := range w.nodes[:2] {
		w.editNode(n.Name, cordon)
	}
	w.queue("owed", guaranteed(gpus(2)))
	w.runs(w.gang("borrower", 2, 1), 2)
	w.waits(w.gang("other", 2, 1, inOneRack), v1alpha1.WaitingForNodes, `in the best, "1"`)

	owed := w.gang("owed", 2, 1, in("owed"), inOneRack)
	w.end(w.terminating())
	w.runs(owed, 2)
}

func TestAReservationDoesNotSpreadAGangThatFitsOneRack(t *testing.T) {
	w := newWorld(t)
	w.queue("default", starvesSoon)
	w.addNode(gpus(2), rack("large"))
	early := w.gang("early", 1, 2, runsFor(10*time.Hour))
	w.addNode(gpus(1), rack("busy"))
	w.gang("soon", 1, 1, runsFor(time.Hour))
	w.addNode(gpus(1), rack("free"))
	starved := w.gang("starved", 2, 1, inFewRacks)
	w.tick(time.Minute)
	w.rest()

	w.end(w.runs(early, 1))
	if got := w.racksOf(w.runs(starved, 2)); got != "large" {
		t.Errorf("the gang is in the racks %s", got)
	}
}

func TestTheRoomOfALostRackMovesToOneThatTakesItAll(t *testing.T) {
	w := racks(t, 2, 1, 3)
	j := w.gang("job", 2, 1, inOneRack)
	for _, p := range w.runs(j, 2) {
		w.loseNode(p.node)
	}
	w.decide()
	if kept := housed(w.sched.holds(), j); kept != 2 {
		t.Errorf("room is kept for %d of the 2 pods:\n%s", kept, w)
	}
}

func TestAGangTakesTheRackThatHasRoomForItsMinResourcesToo(t *testing.T) {
	w := newWorld(t)
	w.addNode(gpus(3), rack("a"))
	roomy := w.addNode(gpus(8), rack("b"))
	driver := w.gang("driver", 1, 2, inOneRack, minResources(gpus(6)))
	if got := w.runs(driver, 1)[0].node; got != roomy {
		t.Fatalf("it runs on %s, not on %s", got, roomy)
	}
}
