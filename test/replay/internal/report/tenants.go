package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster.dev/muster/test/replay/internal/play"
)

// byTenant has a row for each tenant, the one that asks for the most first. It is empty for a trace with only one.
func byTenant(setup play.Setup, results []play.Result) string {
	tenants := setup.Trace.Tenants()
	if len(tenants) < 2 {
		return ""
	}
	jobs, gpuHours := map[string]int{}, map[string]float64{}
	var all float64
	for _, job := range setup.Trace.Jobs {
		asked := float64(job.GPUs) * job.Runtime.Hours()
		jobs[job.Tenant], gpuHours[job.Tenant], all = jobs[job.Tenant]+1, gpuHours[job.Tenant]+asked, all+asked
	}
	slices.SortStableFunc(tenants, func(a, b string) int { return cmp.Compare(gpuHours[b], gpuHours[a]) })

	t := table{{"Tenant", "Jobs", "GPU-hours"}}
	for _, result := range results {
		t[0] = append(t[0], result.Variant.String())
	}
	row := func(name string, jobs int, gpuHours float64, counts func(play.Outcome) bool) {
		cells := []string{name, strconv.Itoa(jobs), fmt.Sprintf("%.0f", gpuHours)}
		for _, result := range results {
			result.Outcomes = slices.DeleteFunc(slices.Clone(result.Outcomes), func(o play.Outcome) bool { return !counts(o) })
			cells = append(cells, fmt.Sprintf("%s, %s", waits(result, anySize).format(50, 95), utilisation(setup, result)))
		}
		t = append(t, cells)
	}
	for _, tenant := range tenants {
		row(strings.ReplaceAll(strconv.Quote(tenant), "|", `\|`), jobs[tenant], gpuHours[tenant], func(o play.Outcome) bool { return o.Tenant == tenant })
	}
	row("all", len(setup.Trace.Jobs), all, func(play.Outcome) bool { return true })
	return "\nWait by tenant, p50 / p95, and its part of the utilisation:\n\n" + t.String()
}
