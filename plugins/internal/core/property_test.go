package core

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The seed is fixed so that CI is repeatable. Explore with -rapid.seed=0 -rapid.checks=100000.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "400", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var queueNames = []string{"q0", "q1", "q2", "q3"}

func drawQueue(t *rapid.T, i int) QueueSpec {
	spec := DefaultQueueSpec(queueNames[i])
	spec.Parent = rapid.SampledFrom(append([]string{"", ""}, queueNames[:i]...)).Draw(t, "parent")
	guaranteed := rapid.SampledFrom([]int{0, 0, 2, 4, 8}).Draw(t, "guaranteed")
	if guaranteed > 0 {
		spec.Guaranteed = gpus(guaranteed)
	}
	if rapid.Bool().Draw(t, "limited") {
		spec.Limit = gpus(guaranteed + rapid.IntRange(0, 12).Draw(t, "headroom"))
	}
	spec.Weight = rapid.Int32Range(0, 3).Draw(t, "weight")
	spec.Strict = rapid.Bool().Draw(t, "strict")
	spec.StarvationTimeout = rapid.SampledFrom([]time.Duration{0, time.Second, time.Minute}).Draw(t, "starvation")
	spec.RepairTimeout = rapid.SampledFrom([]time.Duration{time.Minute, time.Hour}).Draw(t, "repair")
	return spec
}

func drawJob(t *rapid.T, name string) *job {
	j := &job{
		name: name, replicas: rapid.IntRange(1, 5).Draw(t, "replicas"), each: rapid.IntRange(1, 4).Draw(t, "gpus"),
		priority: rapid.Int32Range(0, 2).Draw(t, "priority"),
		service:  rapid.IntRange(0, 3).Draw(t, "service") == 3, polite: rapid.IntRange(0, 7).Draw(t, "polite") == 7,
	}
	j.Minimum, j.Queue = j.replicas-rapid.IntRange(0, j.replicas-1).Draw(t, "surplus"), rapid.SampledFrom(queueNames).Draw(t, "queue")
	j.Runtime = rapid.SampledFrom([]time.Duration{0, 10 * time.Second, 10 * time.Minute}).Draw(t, "runtime")
	rapid.SampledFrom([]func(*job){anywhere, anywhere, anywhere, inOneRack, inFewRacks}).Draw(t, "topology")(j)
	return j
}

func anywhere(*job) {}

func drawNode(t *rapid.T, w *world) {
	w.addNode(rapid.IntRange(2, 8).Draw(t, "size"), map[string]string{"rack": rapid.SampledFrom([]string{"a", "b"}).Draw(t, "rack")})
}

// events are all that can happen to a world.
func events(w *world) map[string]func(*rapid.T) {
	somePod := func(test func(*PodSpec) bool, do func(*PodSpec)) func(*rapid.T) {
		return func(t *rapid.T) {
			if pods := w.podsThat(test); len(pods) > 0 {
				p := pods[rapid.IntRange(0, len(pods)-1).Draw(t, "pod")]
				t.Logf("that is %s", p.Object.Name)
				do(p)
			}
		}
	}
	arrive := func(t *rapid.T) { w.submit(drawJob(t, fmt.Sprintf("j%d", len(w.jobs)))) }
	rest := func(*rapid.T) { w.rest() }
	return map[string]func(*rapid.T){
		"arrive": arrive, "arrive again": arrive, "rest": rest, "rest again": rest,
		"finish":    somePod(func(p *PodSpec) bool { return isRunning(p) && p.Finite }, w.finish),
		"fail":      somePod(isRunning, w.remove),
		"terminate": somePod(func(p *PodSpec) bool { return !isTerminating(p) }, w.terminate),
		"exit":      somePod(isTerminating, w.remove),
		"estimate":  func(*rapid.T) { w.checkEstimates() },
		"decide":    func(*rapid.T) { w.decide() },
		"bind":      func(t *rapid.T) { w.bind(rapid.IntRange(0, len(w.placed)).Draw(t, "binds")) },
		"wait": func(t *rapid.T) {
			w.tick(rapid.SampledFrom([]time.Duration{time.Second, 20 * time.Second, 2 * time.Minute}).Draw(t, "time"))
		},
		"administer": func(t *rapid.T) { administer(t, w) },
		"restart": func(*rapid.T) {
			w.applyEffects()
			w.restart()
		},
		"": func(*rapid.T) { w.checkLedger() },
	}
}

func administer(t *rapid.T, w *world) {
	switch action := rapid.IntRange(0, 3).Draw(t, "action"); {
	case action == 0 && len(w.nodes) > 1:
		w.loseNode(rapid.SampledFrom(slices.Sorted(maps.Keys(w.nodes))).Draw(t, "node"))
	case action == 1 && len(w.jobs) > 0:
		w.delete(w.jobs[rapid.IntRange(0, len(w.jobs)-1).Draw(t, "job")])
	case action == 2:
		w.setQueue(drawQueue(t, rapid.IntRange(0, len(queueNames)-1).Draw(t, "queue")))
	default:
		drawNode(t, w)
	}
}

func anyRun(t *rapid.T) {
	w := newWorld(t)
	for range rapid.IntRange(1, 4).Draw(t, "nodes") {
		drawNode(t, w)
	}
	for i := range queueNames {
		w.setQueue(drawQueue(t, i))
	}
	t.Repeat(events(w))
	w.checkEvictionsStop()
	w.checkAllThatFitsRuns()
}

func TestThePromisesHoldWhateverHappens(t *testing.T) { rapid.Check(t, anyRun) }

// Each of these comes up once in thousands of runs. A change to the draws changes what a seed stands for.
func TestThePromisesHoldInRareRuns(t *testing.T) {
	for name, seed := range map[string]string{
		"a reservation overbooks a preemptor's node":       "102774190",
		"a repair that is reserved over turns to preempt":  "300147153",
		"a reservation overbooks a preemptor's quota":      "419603191",
		"a hold goes round two queues by priority":         "128008870",
		"a pod that is awaited gets stuck":                 "219136391",
		"a second victim shares a node with the first":     "1366436",
		"the only member goes during its bind":             "211412253",
		"the only member goes, and so has its node":        "403404745",
		"overcommitted guarantees in an estimate's future": "2221445",
	} {
		t.Run(name, func(t *testing.T) {
			setFlag(t, "rapid.seed", seed)
			setFlag(t, "rapid.checks", "1")
			rapid.Check(t, anyRun)
		})
	}
}

func setFlag(t *testing.T, name, value string) {
	set := func(value string) {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	before := flag.Lookup(name).Value.String()
	t.Cleanup(func() { set(before) })
	set(value)
}

// calm lets every victim exit and every back-off pass, and ends nothing else.
func (w *world) calm() {
	w.rest()
	for exits := 0; len(w.podsThat(isTerminating)) > 0; exits++ {
		if exits > 500 {
			w.t.Fatalf("the evictions do not stop:\n%s", w)
		}
		w.remove(w.podsThat(isTerminating)[0])
		w.rest()
	}
	w.tick(2 * time.Hour)
	w.rest()
	w.checkLedger()
}

func (w *world) checkEvictionsStop() {
	for quiet, round := 0, 0; quiet < 3; round++ {
		evictions := w.evictions
		w.calm()
		if quiet++; w.evictions != evictions {
			quiet = 0
		}
		if round > 30 {
			w.t.Fatalf("the evictions do not stop:\n%s", w)
		}
	}
}

// checkAllThatFitsRuns ends whatever runs, until nothing does.
func (w *world) checkAllThatFitsRuns() {
	for running := w.podsThat(isRunning); len(running) > 0 || len(w.podsThat(isTerminating)) > 0; running = w.podsThat(isRunning) {
		for _, p := range running {
			w.finish(p)
		}
		w.calm()
	}
	for _, j := range w.jobs {
		waiting := len(w.podsOf(j, isPending))
		need := min(j.Minimum, waiting)
		room := int(w.roomFor(j, func(n *Node) int64 { return n.capacity.Get(gpu) / int64(j.each) }))
		allowed := !slices.ContainsFunc(w.ancestry(j.Queue), func(name string) bool {
			return w.queues[name].Limit != nil && w.queues[name].Limit.Get(gpu) < int64(need*j.each)
		})
		if waiting > 0 && room >= need && allowed {
			w.t.Fatalf("gang %s fits the empty cluster, but waits:\n%s", j.name, w)
		}
	}
	for _, j := range w.jobs {
		w.delete(j)
	}
	w.calm()
	if s := w.state; len(s.gangs)+len(s.holds)+len(s.alarms)+len(s.namesakes) > 0 || len(s.cluster.used) > 0 || len(s.nodes) != len(w.nodes) {
		w.t.Fatalf("something is left after all gangs are gone:\n%s", w)
	}
}

// checkEstimates plays the queues forward, which has to come to an end and leave the scheduler's own state alone.
func (w *world) checkEstimates() {
	forecast, steps := w.state.Forecast(), 0
	if forecast == nil {
		return
	}
	before := w.String()
	for key, at := range forecast.Play(func() bool { steps++; return steps < 10*maxTurns }) {
		if at.Before(w.now) || len(w.podsOf(w.job(key), isPending)) == 0 {
			w.t.Fatalf("gang %s is estimated to start at %s:\n%s", key.Name, at, w)
		}
	}
	if steps >= 10*maxTurns || w.String() != before {
		w.t.Fatalf("the simulation took %d steps, and left\n%sas\n%s", steps, before, w)
	}
}
