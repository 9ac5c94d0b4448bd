package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const resultsFile = "results.json"

// A figure is something measured. Its value is its heading in the report and its key in the results file.
type figure string

const (
	rate            figure = "pods/s"
	podsBound       figure = "pods bound"
	firstBind       figure = "first bind, s"
	schedulerCPU    figure = "scheduler CPU, s"
	controlPlaneCPU figure = "API server and etcd CPU, s"
	peakMemory      figure = "peak MiB"
	writesPerPod    figure = "API writes a pod"

	medianWait figure = "median wait, ms"
	worstWait  figure = "worst wait, ms"

	refillP99      figure = "freed to bound: p99, ms"
	refillMedian   figure = "median, ms"
	cores          figure = "scheduler's cores"
	failover       figure = "failover, s"
	trialsAnswered figure = "trials answered"

	victimsChosen  figure = "victims chosen, s"
	victims        figure = "pods evicted"
	preemptorBound figure = "gang bound, s"

	meanFreeNodes figure = "whole nodes free, mean"
	lastFreeNodes figure = "whole nodes free, at the end"

	allocated    figure = "GPUs allocated, %"
	largeStarted figure = "8-GPU pods started"

	warmUp           figure = "start to quiet, s"
	idleWrites       figure = "idle writes"
	idleCPU          figure = "idle CPU, s"
	lookupP99        figure = "look-up p99, ms"
	busyLookupMedian figure = "in the burst: median, ms"
	busyLookupP99    figure = "in the burst: p99, ms"
)

// A result is what one trial measured.
type result struct {
	Scenario  string      `json:"scenario"`
	Contender string      `json:"contender"`
	Time      metav1.Time `json:"time"`
	// Stopped means that the contender had not finished at the scenario's limit.
	Stopped bool               `json:"stopped,omitempty"`
	Figures map[figure]float64 `json:"figures"`
	// Rounds has each figure's readings, in their order, if the trial was repeated. Figures then has the medians.
	Rounds map[figure][]float64 `json:"rounds,omitempty"`
}

// medianOf takes the results of one trial, of which there is at least one. It was stopped if any was.
func medianOf(rounds []result) result {
	all := rounds[len(rounds)-1]
	if len(rounds) == 1 {
		return all
	}
	all.Figures, all.Rounds = map[figure]float64{}, map[figure][]float64{}
	for _, r := range rounds {
		all.Stopped = all.Stopped || r.Stopped
		for f, value := range r.Figures {
			all.Rounds[f] = append(all.Rounds[f], value)
		}
	}
	for f, values := range all.Rounds {
		sorted := slices.Sorted(slices.Values(values))
		all.Figures[f] = mean(sorted[(len(sorted)-1)/2 : len(sorted)/2+1])
	}
	return all
}

// summary has the result's leading figure in each table.
func (r result) summary() string {
	var parts []string
	for _, columns := range tables {
		if value, ok := r.Figures[columns[0]]; ok {
			parts = append(parts, fmt.Sprintf("%s = %s", columns[0], number(value)))
		}
	}
	if r.Stopped {
		parts = append(parts, "stopped")
	}
	return strings.Join(parts, "; ")
}

type results struct {
	Machine string   `json:"machine"`
	Runs    []result `json:"runs"`
}

// loadResults takes a missing file for an empty one.
func loadResults(path string) (*results, error) {
	r := &results{}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err == nil {
		err = json.Unmarshal(content, r)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return r, nil
}

func (r *results) save(path string) error {
	content, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(content, '\n'), 0o644)
}

func (r *results) find(scenario, contender string) result {
	for _, run := range r.Runs {
		if run.Scenario == scenario && run.Contender == contender {
			return run
		}
	}
	return result{}
}

func (r *results) remove(scenario, contender string) {
	r.Runs = slices.DeleteFunc(r.Runs, func(run result) bool { return run.Scenario == scenario && run.Contender == contender })
}

// percentile is the nearest-rank percentile of a sample that is not empty.
func percentile(sample []time.Duration, p int) time.Duration {
	sorted := slices.Sorted(slices.Values(sample))
	return sorted[(len(sorted)*p+99)/100-1]
}

func mean(sample []float64) float64 {
	var sum float64
	for _, value := range sample {
		sum += value
	}
	return sum / float64(len(sample))
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
