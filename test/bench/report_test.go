package main

import (
	"encoding/xml"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func sampleResults() *results {
	return &results{Machine: "2 cores <&>", Runs: []result{
		{Scenario: "burst", Contender: "muster", Figures: map[figure]float64{
			rate: 600, podsBound: 10000, schedulerCPU: 10, peakMemory: 390, writesPerPod: 1.125,
		}},
		{Scenario: "burst", Contender: "kube-scheduler", Stopped: true, Figures: map[figure]float64{
			rate: 150, podsBound: 5000, schedulerCPU: 25, peakMemory: 300,
		}},
		{Scenario: "burst", Contender: "ceiling", Figures: map[figure]float64{rate: 1200, podsBound: 10000}},
	}}
}

func TestTargetsAreJudgedWhereTheirTrialsExist(t *testing.T) {
	want := [][]string{
		{"Target", "Must be", "Measured", "Result"},
		{"Burst: pods/s ÷ the ceiling's", "≥ 0.75", "0.500", "**missed**"},
		{"Burst: pods/s ÷ kube-scheduler's", "≥ 5", "4", "**missed**"},
		// The rival spent its CPU on half the pods.
		{"Burst: CPU a pod ÷ kube-scheduler's", "≤ 0.1", "0.200", "**missed**"},
		{"Burst: peak memory ÷ kube-scheduler's", "≤ 1", "1.30", "**missed**"},
		{"Burst: API writes a pod", "≤ 1.3", "1.12", "met"},
	}
	if diff := cmp.Diff(want, targetRows(sampleResults())); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestATieMeetsAllButAStrictBound(t *testing.T) {
	for r, want := range map[relation]bool{atLeast: true, atMost: true, below: false} {
		if got := (target{relation: r, bound: 1}).metBy(1); got != want {
			t.Errorf("1 %s 1 = %t", r, got)
		}
	}
}

func TestNothingBoundByEitherIsNoRatio(t *testing.T) {
	saved := sampleResults()
	for _, run := range saved.Runs {
		run.Figures[rate], run.Figures[podsBound] = 0, 0
	}
	for _, value := range []reading{of("burst", rate), perPod("burst", schedulerCPU)} {
		if got, ok := against("", value, kubeScheduler, atLeast, 1).evaluate(saved); ok {
			t.Errorf("%s: got a ratio of %g", value.figure, got)
		}
	}
}

func TestEveryTargetReadsTrialsThatRun(t *testing.T) {
	for _, target := range targets {
		for _, r := range []*reading{&target.value, target.base} {
			if r == nil {
				continue
			}
			if _, err := pick(scenarios(full), r.scenarios(), []string{r.contender.name}); err != nil {
				t.Errorf("%s: %v", target.text, err)
			}
		}
	}
}

func TestPick(t *testing.T) {
	entries, err := pick(scenarios(quick), []string{"blocked", "racks"}, []string{"muster"})
	var got []string
	for _, e := range entries {
		got = append(got, e.scenario.name+" "+e.contender.name)
	}
	if want := []string{"racks muster", "blocked muster"}; err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	for want, names := range map[string][2]string{
		`unknown scenario "brust": expected one of anti-affinity,`:       {"brust", "muster"},
		`unknown contender "Muster": expected one of baseline, ceiling,`: {"burst", "Muster"},
		`none of the contenders ["ceiling"] takes part`:                  {"racks", "ceiling"},
	} {
		if _, err := pick(scenarios(quick), names[:1], names[1:]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheBaselineRunsOnlyIfItIsGivenAndRoundsAlternate(t *testing.T) {
	o := options{scenarios: []string{"racks"}}
	for path, want := range map[string]string{"": "muster muster muster", os.Args[0]: "muster baseline baseline muster muster baseline"} {
		o.baseline = path
		entries, err := o.entries()
		var got []string
		for _, e := range inRounds(entries, 3) {
			got = append(got, e.contender.name)
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("with the baseline %q: got %q and %v, want %s", path, got, err, want)
		}
	}
	for want, o := range map[string]options{
		"needs --baseline":  {contenders: []string{"baseline"}},
		"no/such/scheduler": {baseline: "no/such/scheduler"},
		"--repeat is 0":     {out: t.TempDir()},
	} {
		if err := o.run(t.Context(), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestRepeatedTrialsAreComparedByTheirMedians(t *testing.T) {
	repeated := func(c *contender, rates ...float64) result {
		var rounds []result
		for _, value := range rates {
			rounds = append(rounds, result{Scenario: "burst", Contender: c.name, Figures: map[figure]float64{rate: value}})
		}
		return medianOf(rounds)
	}
	saved := &results{Runs: []result{repeated(muster, 900, 100, 600), repeated(baseline, 500, 300)}}
	want := [][]string{
		{"burst", "muster", "pods/s", "600", "900; 100; 600"}, {"burst", "baseline", "pods/s", "400", "500; 300"},
		{"burst", "pods/s", "1.50"},
	}
	if diff := cmp.Diff(want, append(roundRows(saved)[1:], baselineRows(saved)[1:]...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0", 0.04567: "0.046", 1.256: "1.26", 12.56: "12.6", 8: "8", 183.4: "183", 1049.5: "1,050", 1000007: "1,000,007",
	} {
		if got := number(value); got != want {
			t.Errorf("number(%g) = %q, want %q", value, got, want)
		}
	}
}

func TestFigureTableMarksWhatWasStoppedAndLeavesGaps(t *testing.T) {
	var got strings.Builder
	writeTable(&got, figureRows(sampleResults(), full, []figure{rate, peakMemory}))
	writeTable(&got, figureRows(sampleResults(), full, []figure{medianWait, peakMemory}))
	want := `
| Scenario | Contender                | pods/s | peak MiB |
| -------- | ------------------------ | ------ | -------- |
| burst    | kube-scheduler (stopped) | 150    | 300      |
| burst    | ceiling                  | 1,200  |          |
| burst    | muster                   | 600    | 390      |
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestChartDrawsBarsToScale(t *testing.T) {
	svg, _ := chart(sampleResults())
	var got struct {
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(svg), &got); err != nil {
		t.Fatal(err)
	}
	var bars []string
	for i, rect := range got.Rects[1:] {
		bars = append(bars, got.Texts[2+2*i]+"|"+rect.Width+"|"+got.Texts[3+2*i])
	}
	want := []string{
		"Direct binds, no scheduler|400|1,200", "Muster|200|600", "kube-scheduler, no gangs|50|150 (stopped after 5,000 pods)",
	}
	if diff := cmp.Diff(want, bars); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if _, ok := chart(&results{}); ok {
		t.Error("a chart was drawn of no results")
	}
}

func TestReportFromSavedResults(t *testing.T) {
	o := options{report: true, out: t.TempDir()}
	if err := o.run(t.Context(), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "has no results") {
		t.Errorf("with no results: got %v", err)
	}
	if err := os.Mkdir(o.path(""), 0o700); err != nil {
		t.Fatal(err)
	}
	saved := sampleResults()
	saved.remove("burst", "ceiling")
	if err := saved.save(o.path(resultsFile)); err != nil {
		t.Fatal(err)
	}
	var got, want strings.Builder
	if err := o.run(t.Context(), &got, io.Discard); err != nil {
		t.Fatal(err)
	}
	writeReport(&want, saved, full)
	if got.String() != want.String() || strings.Contains(got.String(), "ceiling") || !strings.Contains(got.String(), "(stopped): not finished") {
		t.Errorf("got:\n%s\nwant, with no ceiling and with a note on stopped trials:\n%s", &got, &want)
	}
	if _, err := os.Stat(o.path("burst.svg")); err != nil {
		t.Error(err)
	}
}
