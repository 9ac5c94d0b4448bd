package report

import (
	"fmt"
	"strings"

	"muster.dev/muster/test/replay/internal/play"
)

// Jobs lists every job of every run as CSV. Times are in seconds from the start of the slice.
func Jobs(results []play.Result) string {
	var b strings.Builder
	b.WriteString("run,line,gpus,runtime,submitted,estimated_start,started,evictions\n")
	for _, result := range results {
		for _, o := range result.Outcomes {
			var estimate string
			if o.Estimate != nil {
				estimate = fmt.Sprintf("%.0f", o.Estimate.Seconds())
			}
			fmt.Fprintf(&b, "%s,%d,%d,%.0f,%.0f,%s,%.0f,%d\n", result.Variant, o.Line, o.GPUs,
				o.Runtime.Seconds(), o.Submitted.Seconds(), estimate, o.Started.Seconds(), len(o.Evicted))
		}
	}
	return b.String()
}
