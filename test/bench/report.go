package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// tables lists the columns of each table of figures. A trial is in those whose first figure it has.
var tables = [][]figure{
	{rate, podsBound, firstBind, schedulerCPU, controlPlaneCPU, peakMemory, writesPerPod},
	{medianWait, worstWait, schedulerCPU, peakMemory},
	{victimsChosen, preemptorBound, victims, schedulerCPU, peakMemory},
	{meanFreeNodes, lastFreeNodes},
	{allocated, largeStarted, schedulerCPU},
	{refillP99, refillMedian, cores},
	{failover},
	{trialsAnswered},
	{recordCPU, recordWritesPerPod},
	{idleWrites, idleCPU, warmUp},
	{lookupP99, busyLookupMedian, busyLookupP99},
}

// writeReport prints Markdown that also reads well in a terminal.
func writeReport(w io.Writer, saved *results, s size) {
	fmt.Fprintf(w, "Size: %s. Machine: %s.\n", s.name, saved.Machine)
	for _, columns := range tables {
		writeTable(w, figureRows(saved, s, columns))
	}
	if slices.ContainsFunc(saved.Runs, func(r result) bool { return r.Stopped }) {
		fmt.Fprintln(w, "\n(stopped): not finished at the time limit. Its rate counts from its first bind; its times are lower bounds.")
	}
	writeTable(w, roundRows(saved))
	writeTable(w, baselineRows(saved))
	writeTable(w, targetRows(saved))
	if s != full {
		fmt.Fprintln(w, "\nThe targets are meant for the full size: at this one, start-up outweighs the work.")
	}
}

func figureRows(saved *results, s size, columns []figure) [][]string {
	rows := [][]string{{"Scenario", "Contender"}}
	for _, column := range columns {
		rows[0] = append(rows[0], string(column))
	}
	for _, scenario := range scenarios(s) {
		for _, c := range scenario.contenders {
			run := saved.find(scenario.name, c.name)
			if _, ok := run.Figures[columns[0]]; ok {
				rows = append(rows, run.row(columns))
			}
		}
	}
	return rows
}

func (r result) row(columns []figure) []string {
	row := []string{r.Scenario, r.Contender}
	if r.Stopped {
		row[1] += " (stopped)"
	}
	for _, column := range columns {
		cell := ""
		if value, ok := r.Figures[column]; ok {
			cell = number(value)
		}
		row = append(row, cell)
	}
	return row
}

// roundRows shows how far apart the readings behind each leading figure are.
func roundRows(saved *results) [][]string {
	rows := [][]string{{"Scenario", "Contender", "Figure", "Median", "Rounds"}}
	for _, run := range saved.Runs {
		for _, columns := range tables {
			var readings []string
			for _, value := range run.Rounds[columns[0]] {
				readings = append(readings, number(value))
			}
			if len(readings) > 0 {
				rows = append(rows, []string{run.Scenario, run.Contender, string(columns[0]), number(run.Figures[columns[0]]), strings.Join(readings, "; ")})
			}
		}
	}
	return rows
}

func baselineRows(saved *results) [][]string {
	rows := [][]string{{"Scenario", "Figure", "Muster ÷ the baseline"}}
	compared := []figure{schedulerCPU, peakMemory}
	for _, columns := range tables {
		compared = append(compared, columns[0])
	}
	for _, run := range saved.Runs {
		for _, f := range compared {
			if ratio, ok := against("", of(run.Scenario, f), baseline, atLeast, 1).evaluate(saved); ok && run.Contender == baseline.name {
				rows = append(rows, []string{run.Scenario, string(f), number(ratio)})
			}
		}
	}
	return rows
}

func targetRows(saved *results) [][]string {
	rows := [][]string{{"Target", "Must be", "Measured", "Result"}}
	for _, t := range targets {
		value, ok := t.evaluate(saved)
		if !ok {
			continue
		}
		verdict := "**missed**"
		if t.metBy(value) {
			verdict = "met"
		}
		rows = append(rows, []string{t.text, fmt.Sprintf("%s %g", t.relation, t.bound), number(value), verdict})
	}
	return rows
}

// writeTable prints nothing for a heading alone.
func writeTable(w io.Writer, rows [][]string) {
	if len(rows) < 2 {
		return
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	rule := make([]string, len(widths))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width)
	}
	fmt.Fprintln(w)
	for _, row := range slices.Concat(rows[:1], [][]string{rule}, rows[1:]) {
		for i, cell := range row {
			fmt.Fprintf(w, "| %-*s ", widths[i], cell)
		}
		fmt.Fprintln(w, "|")
	}
}

// number prints whole numbers and those from 100 up without decimals, and the rest to three digits.
func number(value float64) string {
	switch {
	case math.IsInf(value, 1):
		return "∞"
	case value >= 1000:
		whole := int(math.Round(value))
		return fmt.Sprintf("%s,%03d", number(float64(whole/1000)), whole%1000)
	case value >= 100, value == math.Trunc(value):
		return strconv.FormatFloat(value, 'f', 0, 64)
	case value >= 10:
		return strconv.FormatFloat(value, 'f', 1, 64)
	case value >= 1:
		return strconv.FormatFloat(value, 'f', 2, 64)
	default:
		return strconv.FormatFloat(value, 'f', 3, 64)
	}
}
