package report

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
	"time"

	"muster.dev/muster/test/replay/internal/play"
	"muster.dev/muster/test/trace"
)

// The plot has a row for each run, with usage on the left and backlog on the right. Sizes are in pixels.
const (
	panelWidth, panelHeight = 400, 70
	marginLeft, marginTop   = 50, 75
	columnGap, rowGap       = 60, 45
	// steps is how many means a curve is drawn from.
	steps = panelWidth / 2
)

// Plot draws GPU usage and backlog over time as SVG, with the same scales for every run.
func Plot(title string, setup play.Setup, results []play.Result) string {
	end := time.Second
	for _, result := range results {
		end = max(end, lastStart(result))
	}
	usage := column{title: "GPUs in use", colour: "#0072b2", left: marginLeft, top: float64(setup.GPUs())}
	waiting := column{title: "Jobs waiting", colour: "#d55e00", left: marginLeft + panelWidth + columnGap, top: 1}
	for _, result := range results {
		usage.curves = append(usage.curves, curve(result, end, usedGPUs))
		jobs := curve(result, end, backlog)
		waiting.curves, waiting.top = append(waiting.curves, jobs), max(waiting.top, math.Ceil(slices.Max(jobs)))
	}

	c := &canvas{end: end, lastSubmission: setup.Trace.Span()}
	width, height := waiting.left+panelWidth+20, marginTop+len(results)*(panelHeight+rowGap)
	c.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="sans-serif" font-size="11">`, width, height)
	c.printf(`<rect width="%d" height="%d" fill="#fff"/>`, width, height)
	c.text(marginLeft, 22, `font-size="14" font-weight="bold"`, title)
	c.text(marginLeft, height-8, `fill="#555"`, "Time in the trace. The dashed line is the last submission.")
	for _, column := range []column{usage, waiting} {
		c.text(column.left+panelWidth/2, 48, `font-size="13" text-anchor="middle"`, column.title)
		for row, result := range results {
			c.panel(column, row, result.Variant.String())
		}
	}
	c.printf(`</svg>`)
	return c.String()
}

func curve(result play.Result, end time.Duration, mean func(play.Result, play.Interval) float64) []float64 {
	values, step := make([]float64, steps), end/steps
	for i := range values {
		from := step * time.Duration(i)
		values[i] = mean(result, play.Interval{From: from, To: from + step})
	}
	return values
}

// column is one quantity, with a curve for each run.
type column struct {
	title, colour string
	left          int
	// top is the value at the top of a panel.
	top    float64
	curves [][]float64
}

type canvas struct {
	strings.Builder
	end, lastSubmission time.Duration
}

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) text(x, y int, attributes, text string) {
	c.printf(`<text x="%d" y="%d" %s>%s</text>`, x, y, attributes, html.EscapeString(text))
}

func (c *canvas) panel(column column, row int, name string) {
	left, top := column.left, marginTop+row*(panelHeight+rowGap)
	bottom := top + panelHeight
	x := func(t time.Duration) int { return left + int(panelWidth*float64(t)/float64(c.end)) }

	c.text(left, top-5, `font-weight="bold"`, name)
	c.printf(`<rect x="%d" y="%d" width="%d" height="%d" fill="#f0f0f0"/>`, left, top, panelWidth, panelHeight)
	c.text(left-5, top+8, `text-anchor="end"`, fmt.Sprintf("%.0f", column.top))
	c.text(left-5, bottom, `text-anchor="end"`, "0")
	step, unit, symbol := ticks(c.end)
	for t := time.Duration(0); t <= c.end; t += step {
		c.printf(`<path d="M%d %dv3" stroke="#555"/>`, x(t), bottom)
		c.text(x(t), bottom+15, `text-anchor="middle" fill="#555"`, fmt.Sprintf("%d %s", t/unit, symbol))
	}

	var outline strings.Builder
	for _, value := range column.curves[row] {
		fmt.Fprintf(&outline, "V%.0fh%d", float64(bottom)-panelHeight*value/column.top, panelWidth/steps)
	}
	c.printf(`<path d="M%d %d%sV%dz" fill="%s"/>`, left, bottom, outline.String(), bottom, column.colour)
	c.printf(`<path d="M%d %dV%d" stroke="#000" stroke-dasharray="3 3"/>`, x(c.lastSubmission), top, bottom)
}

// ticks picks a round step that gives a time axis up to eight labels.
func ticks(end time.Duration) (step, unit time.Duration, symbol string) {
	switch {
	case end > 4*trace.Day:
		unit, symbol = trace.Day, "d"
	case end > 4*time.Hour:
		unit, symbol = time.Hour, "h"
	case end > 4*time.Minute:
		unit, symbol = time.Minute, "min"
	default:
		unit, symbol = time.Second, "s"
	}
	for decade := unit; ; decade *= 10 {
		for _, step := range []time.Duration{decade, 2 * decade, 5 * decade} {
			if end/step < 8 {
				return step, unit, symbol
			}
		}
	}
}
