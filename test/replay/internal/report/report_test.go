package report_test

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"muster.dev/muster/test/replay/internal/play"
	"muster.dev/muster/test/replay/internal/report"
	"muster.dev/muster/test/trace"
)

const h = time.Hour

// example has 32 GPUs and 10 hours of submissions, in which 32*2 + 8*6 GPU-hours of work get done.
func example() (play.Setup, []play.Result) {
	outcomes := []play.Outcome{
		{Job: trace.Job{Line: 2, GPUs: 32, Runtime: 2 * h}, Started: 2 * h, Polled: true, Estimate: new(3 * h)},
		{Job: trace.Job{Line: 3, GPUs: 8, Submitted: h, Runtime: 20 * h}, Started: 4 * h, Evicted: []play.Interval{{From: h, To: 2 * h}}},
		{Job: trace.Job{Line: 4, GPUs: 8, Submitted: 10 * h, Runtime: h}, Started: 11 * h, Polled: true},
	}
	setup := play.Setup{Nodes: 4, GPUsPerNode: 8, Speed: 600}
	for _, o := range outcomes {
		setup.Trace.Jobs = append(setup.Trace.Jobs, o.Job)
	}
	variant := play.Variant{Policy: play.Policy{Name: "backfill"}, Overstate: 3}
	return setup, []play.Result{{Variant: variant, Outcomes: outcomes, SubmitDelays: []time.Duration{time.Second, 2 * time.Minute}}}
}

func TestTables(t *testing.T) {
	want := `| Run         | Utilisation | Wait p50 | Wait p95 | Last start | Evictions | GPU-hours lost | Broken promises |
|-------------|------------:|---------:|---------:|-----------:|----------:|---------------:|----------------:|
| backfill-3x |       35.0% |    2.0 h |    3.0 h |     11.0 h |         1 |              8 |               0 |

Wait by the gang's GPUs, p50 / p95:

| Run         |     2-8 (n=2) |     17+ (n=1) |
|-------------|--------------:|--------------:|
| backfill-3x | 1.0 h / 3.0 h | 2.0 h / 2.0 h |

Error of each job's first estimate, and the replay's own delays:

| Run         | Estimated | Error p50 / p95 |   Bias | Submit delay p95 | Exit delay p50 / p95 |
|-------------|----------:|----------------:|-------:|-----------------:|---------------------:|
| backfill-3x |    1 of 2 |   1.0 h / 1.0 h | -1.0 h |            2 min |                    - |
`
	if diff := cmp.Diff(want, report.Tables(example())); diff != "" {
		t.Error(diff)
	}
}

func TestEachTenantsWaitIsBesideItsUtilisation(t *testing.T) {
	setup, results := example()
	for i, tenant := range []string{"a|b", "red", "red"} {
		setup.Trace.Jobs[i].Tenant, results[0].Outcomes[i].Tenant = tenant, tenant
	}
	want := `
| Tenant | Jobs | GPU-hours |          backfill-3x |
|--------|-----:|----------:|---------------------:|
| "red"  |    2 |       168 | 1.0 h / 3.0 h, 15.0% |
| "a\|b" |    1 |        64 | 2.0 h / 2.0 h, 20.0% |
| all    |    3 |       232 | 2.0 h / 3.0 h, 35.0% |
`
	if got := report.Tables(setup, results); !strings.HasSuffix(got, want) {
		t.Errorf("the report does not end with%s\n%s", want, got)
	}
}

func TestARunThatFellBehindIsVoid(t *testing.T) {
	setup, results := example()
	setup.Speed = 60
	if tables := report.Tables(setup, results); !strings.Contains(tables, "Run backfill-3x is void: its submissions fell 2 min behind") {
		t.Errorf("two seconds of wall time behind, the report is:\n%s", tables)
	}
}

func TestJobs(t *testing.T) {
	_, results := example()
	want := `run,line,gpus,runtime,submitted,estimated_start,started,evictions
backfill-3x,2,32,7200,0,10800,7200,0
backfill-3x,3,8,72000,3600,,14400,1
backfill-3x,4,8,3600,36000,,39600,0
`
	if diff := cmp.Diff(want, report.Jobs(results)); diff != "" {
		t.Error(diff)
	}
}

func TestPlotIsXMLWithItsLabels(t *testing.T) {
	const title = "a <trace> & more"
	setup, results := example()
	var svg struct {
		Texts []string `xml:"text"`
	}
	plot := report.Plot(title, setup, results)
	if err := xml.Unmarshal([]byte(plot), &svg); err != nil || strings.Contains(plot, "NaN") {
		t.Fatalf("%v:\n%s", err, plot)
	}
	for _, want := range []string{title, "backfill-3x", "GPUs in use", "32", "Jobs waiting", "10 h"} {
		if !slices.Contains(svg.Texts, want) {
			t.Errorf("no label %q among %q", want, svg.Texts)
		}
	}
}
