package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A size scales every scenario's nodes and pods.
type size struct {
	name    string
	divisor int
}

var full, quick = size{"full", 1}, size{"quick", 10}

func (s size) of(n int) int { return max(1, n/s.divisor) }

// A scenario is work that each of its contenders does on a fresh cluster.
type scenario struct {
	name  string
	nodes int
	// limit is when a contender that has not finished is stopped.
	limit      time.Duration
	work       work
	contenders []*contender
}

type work interface {
	run(context.Context, *trial) error
}

// scenarios are in the order in which they run. Those that a target compares are neighbours, since a shared
// machine's speed drifts.
func scenarios(s size) []scenario {
	const limit = 30 * time.Second
	nodes, pods := s.of(5000), s.of(10000)
	gangsOf := func(members int) batch { return batch{name: "burst", gangs: pods / members, members: members, gpus: 1} }
	with := func(change func(*batch)) batch {
		b := gangsOf(8)
		change(&b)
		return b
	}
	alone, plain, native := []*contender{muster}, []*contender{muster, kubeScheduler}, []*contender{muster, nativeGangs}
	backlog := batch{name: "waiting", gangs: s.of(50000) / 8, members: 8, gpus: 1}
	pending := batch{name: "waiting", gangs: s.of(10000), members: 1, gpus: 1}
	indexed := batch{name: "burst", gangs: 1, members: 16 * s.of(256), gpus: 1, indexed: true}
	grouped := indexed
	grouped.groupSize = 16

	all := append([]scenario{
		{"burst", nodes, 10 * limit, burst{gangsOf(8)}, []*contender{kubeScheduler, nativeGangs, ceiling, muster}},
		{"record", nodes, 10 * limit, recorded{burst{gangsOf(8)}}, alone},
		{"racks", nodes, limit, burst{with(func(b *batch) { b.oneRack = true })}, alone},
		{"small", nodes / 10, limit, burst{with(func(b *batch) { b.gangs /= 10 })}, alone},
		{"queues-20", nodes, limit, burst{with(func(b *batch) { b.queues = queueNames(20) })}, alone},
		{"queues-200", nodes, limit, burst{with(func(b *batch) { b.queues = queueNames(200) })}, alone},
		{"gangs-of-1", nodes, limit, burst{gangsOf(1)}, plain},
		{"gangs-of-64", nodes, limit, burst{gangsOf(64)}, plain},
		{"gangs-of-2000", nodes, limit, burst{gangsOf(s.of(2000))}, plain},
		{"no-groups", nodes, 2 * limit, burst{indexed}, alone},
		{"groups", nodes, 2 * limit, burst{grouped}, alone},
		// Native gangs take minutes to bind their first pod.
		{"anti-affinity", nodes, 7 * limit, burst{with(func(b *batch) { b.onePerHost = true })}, native},
		{"zone-spread", nodes, 7 * limit, burst{with(func(b *batch) { b.spreadOverZones = true })}, native},
		{"indexed-anti-affinity", nodes, 7 * limit, burst{with(func(b *batch) { b.onePerHost, b.indexed = true, true })}, alone},
		{"blocked", s.of(1000), limit, blocked{gangs: s.of(250), arrivals: max(10, s.of(40))}, native},
		{"churn", s.of(1000), limit, churn{gangs: s.of(2000), queues: 20, exits: max(50, s.of(200))}, alone},
		{"preemption", s.of(1000), limit, preemption{members: s.of(512)}, native},
		{"packing", s.of(500), 2 * limit, packing{gangs: s.of(1000)}, []*contender{muster, mostAllocated}},
		{"trials", nodes, 2 * limit, arrival{burst: gangsOf(8), waiting: pending, tries: true}, alone},
		{"no-reads", nodes, 2 * limit, arrival{burst: gangsOf(8), waiting: pending}, alone},
		{"reads", nodes, 2 * limit, arrival{burst: gangsOf(8), waiting: pending, reads: true}, alone},
		{"no-backlog", nodes, 2 * limit, arrival{burst: gangsOf(8)}, alone},
		{"backlog", nodes, 2 * limit, arrival{burst: gangsOf(8), waiting: backlog, idle: 10 * time.Second}, alone},
		{"nodes-5000", nodes, 4 * limit, crowded{}, alone},
		{"nodes-15000", 3 * nodes, 4 * limit, crowded{}, alone},
	}, openbScenarios(s, limit)...)
	for i, each := range all {
		all[i].contenders = slices.Insert(slices.Clone(each.contenders), slices.Index(each.contenders, muster)+1, baseline)
	}
	return all
}

func queueNames(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("team-%d", i)
	}
	return names
}

// An entry is one contender in one scenario.
type entry struct {
	scenario  scenario
	contender *contender
}

// pick returns the entries with those names. No names means all.
func pick(all []scenario, scenarioNames, contenderNames []string) ([]entry, error) {
	wanted := func(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }
	knownScenarios, knownContenders := sets.New[string](), sets.New[string]()
	var entries []entry
	for _, s := range all {
		knownScenarios.Insert(s.name)
		for _, c := range s.contenders {
			knownContenders.Insert(c.name)
			if wanted(scenarioNames, s.name) && wanted(contenderNames, c.name) {
				entries = append(entries, entry{s, c})
			}
		}
	}
	if err := checkNames("scenario", scenarioNames, knownScenarios); err != nil {
		return nil, err
	}
	if err := checkNames("contender", contenderNames, knownContenders); err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("none of the contenders %q takes part in the scenarios %q", contenderNames, scenarioNames)
	}
	return entries, nil
}

func checkNames(kind string, names []string, known sets.Set[string]) error {
	for _, name := range names {
		if !known.Has(name) {
			return fmt.Errorf("unknown %s %q: expected one of %s", kind, name, strings.Join(sets.List(known), ", "))
		}
	}
	return nil
}
