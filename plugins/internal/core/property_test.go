package core_test

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// The seed is fixed so that CI is repeatable. Explore with -rapid.seed=0 -rapid.checks=100000.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// Like pods that ask for one resource are in each other's way far more often than a mix is.
func TestThePromisesHoldForLikePodsWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { generator{w: newWorld(t), protects: rapid.Bool().Draw(t, "protects")}.run(t) })
}

func TestThePromisesHoldForAnyMixWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.checksKeptRoom = true
		generator{w: w, mixed: true, protects: rapid.Bool().Draw(t, "protects")}.run(t)
	})
}

func TestThePromisesHoldInPoolsAndWithDevices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.checksKeptRoom = true
		generator{w: w, mixed: rapid.Bool().Draw(t, "mixed"), protects: rapid.Bool().Draw(t, "protects"), fleet: oneOf(t, "fleet", inPools, inPools, withDevices)}.run(t)
	})
}

func TestThePromisesHoldWithRolesAndGroups(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.checksKeptRoom = true
		generator{
			w: w, crews: true, mixed: rapid.Bool().Draw(t, "mixed"), protects: rapid.Bool().Draw(t, "protects"),
			fleet: oneOf(t, "fleet", allAlike, allAlike, allAlike, inPools, withDevices),
		}.run(t)
	})
}

func TestThePromisesHoldBetweenUsersAndOverTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.checksKeptRoom = true
		generator{w: w, fair: true, mixed: rapid.Bool().Draw(t, "mixed"), protects: rapid.Bool().Draw(t, "protects")}.run(t)
	})
}

func TestWhatIfsComeTrueAndChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		generator{
			w: newWorld(t), asks: true, mixed: rapid.Bool().Draw(t, "mixed"), protects: rapid.Bool().Draw(t, "protects"),
			fleet: oneOf(t, "fleet", allAlike, allAlike, inPools, withDevices), crews: oneIn(t, 4, "crews"), fair: oneIn(t, 4, "fair"),
		}.run(t)
	})
}

func (g generator) run(t *rapid.T) {
	for range rapid.IntRange(1, 4).Draw(t, "nodes") {
		g.addNode(t)
	}
	for i := range queueNames {
		g.w.setQueue(g.queue(t, i))
	}
	t.Repeat(g.events())
	g.w.checkEvictionsStop()
	g.w.checkAllThatFitsRuns()
}

// Evicted pods come back and nothing else changes, so only the rights themselves can end the evictions.
func TestEvictionsEndInTinyStaticWorlds(t *testing.T) {
	multiplyChecks(t, 10)
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.checksKeptRoom = true
		generator{
			w: w, mixed: rapid.IntRange(0, 3).Draw(t, "mixed") > 0, protects: rapid.Bool().Draw(t, "protects"),
			fleet: oneOf(t, "fleet", allAlike, allAlike, inPools, withDevices), crews: oneIn(t, 4, "crews"), fair: oneIn(t, 4, "fair"),
		}.runTiny(t)
	})
}

func (g generator) runTiny(t *rapid.T) {
	w := g.w
	for range rapid.IntRange(1, 2).Draw(t, "nodes") {
		g.addNode(t)
	}
	queues := queueNames[:rapid.IntRange(1, 3).Draw(t, "queues")]
	for i := range queues {
		w.setQueue(g.tinyQueue(t, i))
	}
	for i := range rapid.IntRange(2, 5).Draw(t, "services") {
		w.submit(g.tinyService(t, fmt.Sprint("s", i), queues))
		oneOf(t, "then", (*world).drain, (*world).rest, func(*world) {})(w)
	}
	w.checkEvictionsStop()
}

func multiplyChecks(t *testing.T, factor int) {
	checks := flag.Lookup("rapid.checks").Value
	set := func(n int) {
		if err := checks.Set(strconv.Itoa(n)); err != nil {
			t.Fatal(err)
		}
	}
	before, err := strconv.Atoi(checks.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { set(before) })
	set(before * factor)
}
