package metrics

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

var (
	// Of a query's words, only metrics and functions have an underscore, and a function has a parenthesis after it.
	metricUse = regexp.MustCompile(`\b([a-z]+(?:_[a-z]+)+)(?:\{([^}]*)\})?(\(?)`)
	matcher   = regexp.MustCompile(`(\w+)(?:=~|=|!=)"([^"]*)"`)
	grouping  = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)`)
)

func load[T any](t *testing.T, path string) (content T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(file(t, path)), &content); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return content
}

func file(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// everySeries is the scrape of a leader on which everything has happened.
func everySeries(t *testing.T) []sample {
	following(inPools(research()))
	ObserveWait("research", time.Second)
	SetAPIServiceAvailable("visibility", true)
	CountUse("research", true, "h100", map[corev1.ResourceName]float64{"nvidia.com/gpu": 8})
	SetRecordProblem("damaged", false)
	return gather(t)
}

// faults lists the metrics, labels and label values of a query that no series has.
func faults(query string, samples []sample) []string {
	var found []string
	labelsInUse := sets.New[string]()
	for _, use := range metricUse.FindAllStringSubmatch(query, -1) {
		name, matchers, isFunction := use[1], use[2], use[3] != ""
		series := slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.name != name })
		if len(series) == 0 {
			if !isFunction {
				found = append(found, name)
			}
			continue
		}
		labelsInUse = labelsInUse.Union(sets.KeySet(series[0].labels))
		for _, m := range matcher.FindAllStringSubmatch(matchers, -1) {
			for value := range strings.SplitSeq(m[2], "|") {
				fits := func(s sample) bool {
					return s.labels.Has(m[1]) && (s.labels[m[1]] == value || strings.HasPrefix(value, "$"))
				}
				if !slices.ContainsFunc(series, fits) {
					found = append(found, m[1]+"="+value)
				}
			}
		}
	}
	for _, group := range grouping.FindAllStringSubmatch(query, -1) {
		found = append(found, sets.List(sets.New(strings.Split(group[1], ", ")...).Difference(labelsInUse))...)
	}
	return found
}

func checkQueries(t *testing.T, queries []string) {
	t.Helper()
	if len(queries) == 0 {
		t.Fatal("found no queries")
	}
	samples := everySeries(t)
	for _, query := range queries {
		if missing := faults(query, samples); len(missing) > 0 || !strings.Contains(query, "muster_") {
			t.Errorf("%s names no metric, or names %q, which do not exist", query, missing)
		}
	}
}

func TestTheCheckOfQueriesFindsFaults(t *testing.T) {
	query := `sum by (team) (rate(muster_gone_total[5m])) + muster_pending_gangs{reason=~"Starting|Asleep", gang="$gang"}`
	want := []string{"muster_gone_total", "reason=Asleep", "gang=$gang", "team"}
	if got := faults(query, everySeries(t)); !slices.Equal(got, want) {
		t.Errorf("faults = %q, want %q", got, want)
	}
}

func TestTheAlertsNameOnlyWhatExists(t *testing.T) {
	type rules struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	var queries []string
	for _, group := range load[rules](t, "manifests/monitoring/alerts.yaml").Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Expr)
		}
	}
	checkQueries(t, queries)
}

func TestTheDashboardNamesOnlyWhatExists(t *testing.T) {
	type grafana struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	dashboard := load[grafana](t, "manifests/monitoring/dashboard.json")
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, variable.Query)
		}
	}
	checkQueries(t, queries)
}

func TestTheManualListsEveryMetric(t *testing.T) {
	histogramPart := regexp.MustCompile(`_(count|sum|bucket)$`)
	want := sets.New[string]()
	for _, s := range everySeries(t) {
		want.Insert(histogramPart.ReplaceAllString(s.name, ""))
	}
	got := sets.New(regexp.MustCompile(`muster_[a-z_]+`).FindAllString(file(t, "docs/metrics.md"), -1)...)
	if differing := got.SymmetricDifference(want); differing.Len() > 0 {
		t.Errorf("docs/metrics.md and the registry differ in %q", sets.List(differing))
	}
}
