package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"muster.dev/muster/test/replay/internal/play"
	"muster.dev/muster/test/trace"
)

const none = "-"

// Tables compares the runs of one replay, in Markdown that also reads well in a terminal.
func Tables(setup play.Setup, results []play.Result) string {
	return strings.Join([]string{
		overview(setup, results).String(),
		"Wait by the gang's GPUs, p50 / p95:\n",
		waitsBySize(results).String(),
		"Error of each job's first estimate, and the replay's own delays:\n",
		accuracy(results).String(),
	}, "\n") + byTenant(setup, results) + voided(setup, results)
}

// voided names the runs whose waits are mostly the replay's own.
func voided(setup play.Setup, results []play.Result) (text string) {
	for _, result := range results {
		if delays := sampleOf(result.SubmitDelays); len(delays) > 0 && setup.Wall(delays.percentile(95)) > time.Second {
			text += fmt.Sprintf("\nRun %s is void: its submissions fell %s behind. Lower --speed.\n", result.Variant, delays.format(95))
		}
	}
	return text
}

func overview(setup play.Setup, results []play.Result) table {
	t := table{{"Run", "Utilisation", "Wait p50", "Wait p95", "Last start", "Evictions", "GPU-hours lost", "Broken promises"}}
	for _, result := range results {
		all := waits(result, anySize)
		count, lost := evictions(result)
		t = append(t, []string{
			result.Variant.String(), utilisation(setup, result), all.format(50), all.format(95), trace.FormatDuration(lastStart(result)),
			strconv.Itoa(count), fmt.Sprintf("%.0f", lost), strconv.Itoa(len(result.Broken)),
		})
	}
	return t
}

// utilisation has the same window for every run, so that a policy is judged by the work it got done.
func utilisation(setup play.Setup, result play.Result) string {
	if span := setup.Trace.Span(); span > 0 {
		return fmt.Sprintf("%.1f%%", 100*usedGPUs(result, play.Interval{To: span})/float64(setup.GPUs()))
	}
	return none
}

func waitsBySize(results []play.Result) table {
	t := table{{"Run"}}
	for _, result := range results {
		t = append(t, []string{result.Variant.String()})
	}
	for _, size := range sizes {
		jobs := len(waits(results[0], size))
		if jobs == 0 {
			continue
		}
		t[0] = append(t[0], fmt.Sprintf("%s (n=%d)", size.name, jobs))
		for i, result := range results {
			t[i+1] = append(t[i+1], waits(result, size).format(50, 95))
		}
	}
	return t
}

func accuracy(results []play.Result) table {
	t := table{{"Run", "Estimated", "Error p50 / p95", "Bias", "Submit delay p95", "Exit delay p50 / p95"}}
	for _, result := range results {
		e := estimatesOf(result)
		t = append(t, []string{
			result.Variant.String(), fmt.Sprintf("%d of %d", len(e.off), e.polled), e.off.format(50, 95), e.late.format(50),
			sampleOf(result.SubmitDelays).format(95), sampleOf(result.ExitDelays).format(50, 95),
		})
	}
	return t
}

func (s sample) format(percentiles ...float64) string {
	if len(s) == 0 {
		return none
	}
	var parts []string
	for _, p := range percentiles {
		parts = append(parts, trace.FormatDuration(s.percentile(p)))
	}
	return strings.Join(parts, " / ")
}

// table is rows of equal length. The first is the header.
type table [][]string

func (t table) String() string {
	widths := make([]int, len(t[0]))
	for _, row := range t {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	var b strings.Builder
	for n, row := range t {
		fmt.Fprintf(&b, "| %-*s |", widths[0], row[0])
		for i := 1; i < len(row); i++ {
			fmt.Fprintf(&b, " %*s |", widths[i], row[i])
		}
		if n == 0 {
			fmt.Fprintf(&b, "\n|%s|", strings.Repeat("-", widths[0]+2))
			for _, width := range widths[1:] {
				fmt.Fprintf(&b, "%s:|", strings.Repeat("-", width+1))
			}
		}
		b.WriteString("\n")
	}
	return b.String()
}
