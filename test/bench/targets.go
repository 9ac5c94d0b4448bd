package main

import (
	"fmt"
	"math"
)

// A reading is one figure of one trial.
type reading struct {
	scenario  string
	contender *contender
	figure    figure
	// perPod divides it by the pods bound, so that trials of different lengths compare.
	perPod bool
	// shuffled makes it the mean over the scenario's shuffles.
	shuffled bool
}

func (r reading) scenarios() (names []string) {
	if !r.shuffled {
		return []string{r.scenario}
	}
	for shuffle := range shuffles {
		names = append(names, fmt.Sprint(r.scenario, "-", shuffle+1))
	}
	return names
}

func (r reading) in(saved *results) (float64, bool) {
	var values []float64
	for _, scenario := range r.scenarios() {
		run := saved.find(scenario, r.contender.name)
		value, ok := run.Figures[r.figure]
		if r.perPod {
			value, ok = value/run.Figures[podsBound], ok && run.Figures[podsBound] > 0
		}
		if !ok {
			return 0, false
		}
		values = append(values, value)
	}
	return mean(values), true
}

func overShuffles(scenario string, f figure) reading {
	return reading{scenario: scenario, contender: muster, figure: f, shuffled: true}
}

type relation string

const atLeast, atMost, below relation = "≥", "≤", "<"

// A target bounds one of Muster's figures, or its ratio to a base.
type target struct {
	text     string
	value    reading
	base     *reading
	relation relation
	bound    float64
}

func of(scenario string, f figure) reading {
	return reading{scenario: scenario, contender: muster, figure: f}
}

func perPod(scenario string, f figure) reading {
	return reading{scenario: scenario, contender: muster, figure: f, perPod: true}
}

// absolute bounds the figure itself.
func absolute(text string, value reading, r relation, bound float64) target {
	return target{text, value, nil, r, bound}
}

// against bounds the ratio to a rival in the same scenario.
func against(text string, value reading, rival *contender, r relation, bound float64) target {
	base := value
	base.contender = rival
	return target{text, value, &base, r, bound}
}

// versus bounds the ratio to Muster in another scenario.
func versus(text string, value reading, scenario string, r relation, bound float64) target {
	base := value
	base.scenario = scenario
	return target{text, value, &base, r, bound}
}

var targets = []target{
	against("Burst: pods/s ÷ the ceiling's", of("burst", rate), ceiling, atLeast, 0.75),
	against("Burst: pods/s ÷ kube-scheduler's", of("burst", rate), kubeScheduler, atLeast, 5),
	against("Burst: CPU a pod ÷ kube-scheduler's", perPod("burst", schedulerCPU), kubeScheduler, atMost, 0.1),
	against("Burst: peak memory ÷ kube-scheduler's", of("burst", peakMemory), kubeScheduler, atMost, 1),
	absolute("Burst: API writes a pod", of("burst", writesPerPod), atMost, 1.3),
	absolute("Burst: the record's share of the CPU, %", of("record", recordCPU), below, 5),
	absolute("Burst: the record's writes a pod", of("record", recordWritesPerPod), atMost, 0.02),
	against("Gangs of 1: pods/s ÷ kube-scheduler's", of("gangs-of-1", rate), kubeScheduler, atLeast, 1),
	against("Gangs of 64: pods/s ÷ kube-scheduler's", of("gangs-of-64", rate), kubeScheduler, atLeast, 1),
	against("Gangs of 2,000: pods/s ÷ kube-scheduler's", of("gangs-of-2000", rate), kubeScheduler, atLeast, 1),
	against("Host anti-affinity: pods/s ÷ native gangs'", of("anti-affinity", rate), nativeGangs, atLeast, 4),
	against("Hard zone spread: pods/s ÷ native gangs'", of("zone-spread", rate), nativeGangs, atLeast, 4),
	versus("One rack a gang: pods/s ÷ the burst's", of("racks", rate), "burst", atLeast, 0.5),
	versus("Groups of 16 by rack: pods/s ÷ that with no groups", of("groups", rate), "no-groups", atLeast, 0.5),
	against("Blocked gangs: median wait ÷ native gangs'", of("blocked", medianWait), nativeGangs, atMost, 1),
	against("Blocked gangs: worst wait ÷ native gangs'", of("blocked", worstWait), nativeGangs, atMost, 0.1),
	against("Blocked gangs: CPU ÷ native gangs'", of("blocked", schedulerCPU), nativeGangs, atMost, 0.25),
	versus("Backlog: pods/s ÷ that with none", of("backlog", rate), "no-backlog", atLeast, 0.8),
	// While pods run, the record saves their usage, and that may fall into the span.
	absolute("Backlog: writes once nothing changes", of("backlog", idleWrites), atMost, 1),
	absolute("Backlog: peak MiB", of("backlog", peakMemory), atMost, 570),
	absolute("Churn: from room freed to bind, p99, ms", of("churn", refillP99), atMost, 250),
	absolute("Churn: the scheduler's cores", of("churn", cores), below, 0.5),
	versus("15,000 nodes and 150,000 pods: CPU a pod ÷ that at a third", perPod("nodes-15000", schedulerCPU), "nodes-5000", atMost, 1.5),
	absolute("Preemption: victims chosen, s", of("preemption", victimsChosen), atMost, 1),
	against("Preemption: that time ÷ native gangs'", of("preemption", victimsChosen), nativeGangs, below, 1),
	versus("Ten times the nodes and pods: growth of CPU a pod", perPod("burst", schedulerCPU), "small", atMost, 1.5),
	versus("Ten times the nodes and pods: growth of memory a pod", perPod("burst", peakMemory), "small", atMost, 1.5),
	versus("Ten times the queues: growth of CPU a pod", perPod("queues-200", schedulerCPU), "queues-20", atMost, 1.5),
	versus("Ten times the queues: growth of memory a pod", perPod("queues-200", peakMemory), "queues-20", atMost, 1.5),
	against("Packing: whole nodes free ÷ MostAllocated's", of("packing", meanFreeNodes), mostAllocated, atLeast, 1),
	absolute("Mixed fleet: GPUs allocated, %", overShuffles("openb-gpuspec33", allocated), atLeast, 93),
	against("Mixed fleet: 8-GPU pods started ÷ MostAllocated's", overShuffles("openb-gpuspec33", largeStarted), musterMostAllocated, atLeast, 1),
	against("Mixed fleet: CPU ÷ kube-scheduler's", of("openb-gpuspec33-1", schedulerCPU), kubeScheduler, atMost, 0.15),
	against("Mixed fleet, no selectors: GPUs allocated ÷ MostAllocated's", overShuffles("openb-default", allocated), musterMostAllocated, atLeast, 1),
	absolute("Visibility: look-up p99 at rest, ms", of("reads", lookupP99), below, 10),
	absolute("Visibility: look-up p99 in a burst, ms", of("reads", busyLookupP99), below, 10),
	versus("Visibility: pods/s under a flood of trials ÷ that with none", of("trials", rate), "no-reads", atLeast, 0.9),
	versus("Visibility: pods/s under reads ÷ that with none", of("reads", rate), "no-reads", atLeast, 0.9),
}

// evaluate returns the figure or ratio. It is not ok if a trial that it needs is missing, or the base is zero.
func (t target) evaluate(saved *results) (value float64, ok bool) {
	value, ok = t.value.in(saved)
	if t.base == nil || !ok {
		return value, ok
	}
	base, ok := t.base.in(saved)
	value /= base
	return value, ok && !math.IsNaN(value) && !math.IsInf(value, 0)
}

func (t target) metBy(value float64) bool {
	switch t.relation {
	case atLeast:
		return value >= t.bound
	case atMost:
		return value <= t.bound
	default:
		return value < t.bound
	}
}
