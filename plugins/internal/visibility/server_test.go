package visibility

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

const asTable = "application/json;as=Table;v=v1;g=meta.k8s.io"

func TestAGangIsFoundByName(t *testing.T) {
	r := start(t)
	r.publish(twoQueues()...)

	waiting := read[visibilityv1alpha1.Gang](r, api+"/namespaces/a/gangs/job-y")
	if waiting.Kind != "Gang" || waiting.Status.Queue != "research" || waiting.Status.Position != 2 {
		t.Errorf("job-y = %+v, want a Gang that is second in research", waiting)
	}
	if body := r.answers(api+"/namespaces/a/gangs/deployment-llm", http.StatusOK, "Running"); strings.Contains(body, "position") {
		t.Errorf("a running gang has a position: %s", body)
	}
	r.answers(api+"/namespaces/a/gangs/job-unknown", http.StatusNotFound, "job-unknown")
	r.answers(api+"/namespaces/a/gangs/job-x", http.StatusNotFound)
	r.accepting("application/vnd.kubernetes.protobuf,application/json").answers(api+"/gangs", http.StatusOK, `"GangList"`)

	if diff := cmp.Diff(twoQueues(), r.board.Latest().Queues); diff != "" {
		t.Errorf("reading changed the snapshot:\n%s", diff)
	}
}

func TestListsSelectAndKeepTheLinesOrder(t *testing.T) {
	r := start(t)
	r.publish(twoQueues()...)

	for path, want := range map[string]string{
		"/gangs":                 "b/job-etl b/job-z a/job-y b/job-x a/deployment-llm",
		"/namespaces/a/gangs":    "a/job-y a/deployment-llm",
		"/namespaces/none/gangs": "",
		"/gangs?fieldSelector=status.queue=research,status.phase=Pending": "b/job-z a/job-y b/job-x",
		"/gangs?fieldSelector=status.queue!=research":                     "b/job-etl",
		"/gangs?fieldSelector=status.reason=":                             "a/deployment-llm",
		"/gangs?fieldSelector=metadata.name==job-x,metadata.namespace=b":  "b/job-x",
		"/namespaces/a/gangs?fieldSelector=metadata.namespace=b":          "",
		"/gangs?labelSelector=team=a":                                     "a/job-y a/deployment-llm",
	} {
		if got := names(r.list(path)); got != want {
			t.Errorf("%s lists %q, want %q", path, got, want)
		}
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	r := start(t)
	r.publish(twoQueues()...)

	for query, mention := range map[string]string{
		"fieldSelector=status.colour=red":             "status.colour",
		"fieldSelector=status.queue":                  "status.queue",
		"labelSelector=" + url.QueryEscape("team in"): "unable to parse",
		"limit=many":        "many",
		"limit=-1":          "-1",
		"continue=nonsense": "continue token",
		"continue=e30":      "continue token",
	} {
		r.answers(api+"/gangs?"+query, http.StatusBadRequest, mention)
	}
	r.answers(api+"/gangs?watch=true", http.StatusMethodNotAllowed)
	if code, body := r.do(http.MethodDelete, api+"/namespaces/a/gangs/job-y"); code != http.StatusMethodNotAllowed {
		t.Errorf("DELETE answered %d: %s", code, body)
	}
}

func TestPagesShowOneMomentWhileTheLineMoves(t *testing.T) {
	r := start(t)
	r.publish(twoQueues()...)

	first := r.list("/gangs?limit=2")
	r.publish(queue("research", pending("b/job-x")))
	second := r.list("/gangs?limit=2&continue=" + first.Continue)
	third := r.list("/gangs?limit=2&continue=" + second.Continue)

	got := []string{names(first), names(second), names(third)}
	if diff := cmp.Diff([]string{"b/job-etl b/job-z", "a/job-y b/job-x", "a/deployment-llm"}, got); diff != "" {
		t.Errorf("pages (-want +got):\n%s", diff)
	}
	if *first.RemainingItemCount != 3 || third.Continue != "" {
		t.Errorf("%d remain after the first page and the last continues with %q, want 3 and nothing", *first.RemainingItemCount, third.Continue)
	}
	if got := names(r.list("/gangs?limit=2")); got != "b/job-x" {
		t.Errorf("a new list shows %q, want the line as it is now", got)
	}
}

func TestATenantReadsOnlyItsNamespace(t *testing.T) {
	r := start(t)
	r.publish(twoQueues()...)

	r.as("").answers(api+"/namespaces/a/gangs", http.StatusUnauthorized)
	r.as(tenant).answers(api+"/gangs", http.StatusForbidden)
	r.as(tenant).answers(api+"/namespaces/b/gangs/job-x", http.StatusForbidden)
	r.as(tenant).answers(api+"/namespaces/b/gangs/job-unknown", http.StatusForbidden)

	othersToken := r.list("/gangs?limit=1").Continue
	if got := names(r.as(tenant).list("/namespaces/a/gangs?continue=" + othersToken)); strings.Contains(got, "b/") {
		t.Errorf("another user's continue token lists %q", got)
	}
}

func TestAClientCertificateReachesTheAuthenticator(t *testing.T) {
	r := start(t).as("")
	r.publish(twoQueues()...)
	certificate, key, err := certutil.GenerateSelfSignedCertKey(tenant, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		t.Fatal(err)
	}
	r.client = httpClient(pair)
	r.answers(api+"/namespaces/a/gangs", http.StatusOK, "job-y")
}

func TestDiscoveryWorksBeforeThereIsASnapshot(t *testing.T) {
	r := start(t)
	r.answers(api+"/gangs", http.StatusServiceUnavailable, "still reading the cluster")
	r.answers(api+"/namespaces/a/gangs/job-y", http.StatusServiceUnavailable)

	want := []metav1.APIResource{
		{Name: "draintrials", SingularName: "draintrial", Kind: "DrainTrial", Verbs: []string{"create"}},
		{Name: "ganghistories", SingularName: "ganghistory", Namespaced: true, Kind: "GangHistory", Verbs: []string{"get", "list"}},
		{Name: "gangs", SingularName: "gang", Namespaced: true, Kind: "Gang", Verbs: []string{"get", "list"}},
		{Name: "nodeusages", SingularName: "nodeusage", Namespaced: true, Kind: "NodeUsage", Verbs: []string{"list"}},
		{Name: "queueviews", SingularName: "queueview", Namespaced: true, Kind: "QueueView", Verbs: []string{"list"}},
		{Name: "trials", SingularName: "trial", Namespaced: true, Kind: "Trial", Verbs: []string{"create"}},
		{Name: "usagetotals", SingularName: "usagetotal", Namespaced: true, Kind: "UsageTotal", Verbs: []string{"list"}},
	}
	if diff := cmp.Diff(want, read[metav1.APIResourceList](r, api).APIResources); diff != "" {
		t.Errorf("resources (-want +got):\n%s", diff)
	}
	aggregated := r.accepting("application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")
	groups := read[apidiscoveryv2.APIGroupDiscoveryList](aggregated, "/apis").Items
	if len(groups) != 1 || len(groups[0].Versions[0].Resources) != len(want) || groups[0].Versions[0].Resources[2].Resource != "gangs" {
		t.Errorf("aggregated discovery = %+v, want gangs", groups)
	}
}

func TestOpenAPIDescribesEveryField(t *testing.T) {
	const prefix = "dev.muster.muster.apis.visibility.v1alpha1."
	r := start(t).accepting("application/json")
	v2 := read[spec.Swagger](r, "/openapi/v2").Definitions
	v3 := read[spec3.OpenAPI](r, "/openapi/v3"+api).Components.Schemas

	for name, schema := range v2 {
		kind, ours := strings.CutPrefix(name, prefix)
		if !ours {
			continue
		}
		for field, property := range schema.Properties {
			if property.Description == "" && field != "metadata" {
				t.Errorf("%s.%s has no description", kind, field)
			}
		}
	}
	for key := range descriptions {
		kind, field, _ := strings.Cut(key, ".")
		schema := v3[prefix+kind]
		if schema == nil {
			t.Fatalf("v3 has no schema for %s", kind)
		}
		if _, exists := schema.Properties[field]; field != "" && !exists {
			t.Errorf("%s is described but does not exist", key)
		}
	}
	if _, named := v2[prefix+"Gang"].Extensions["x-kubernetes-group-version-kind"]; !named {
		t.Error("the schema of Gang does not name its kind")
	}
}

func TestTheTableShowsTheLineAndNoControlCharacters(t *testing.T) {
	waiting := pending("a/job-y")
	waiting.Status.Message = "no queue \x1b[2J\u009b"
	waiting.Status.Requests = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8"), "cpu": resource.MustParse("500m")}
	waiting.Status.EstimatedStart = new(metav1.Date(2030, time.May, 1, 12, 0, 0, 0, time.UTC))
	r := start(t).accepting(asTable)
	r.publish(queue("q", waiting, running("a/deployment-llm")))

	var got []string
	for _, row := range read[metav1.Table](r, api+"/gangs").Rows {
		got = append(got, fmt.Sprint(row.Cells))
	}
	want := []string{
		"[job-y q 1 Pending 0/4 WaitingForQuota <unknown> 0 cpu=500m,nvidia.com/gpu=8 2030-05-01T12:00:00Z no queue \ufffd[2J\ufffd]",
		"[deployment-llm q <none> Running 4/4 <none> <unknown> 0 <none> <none> <none>]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("rows (-want +got):\n%s", diff)
	}
	r.answers(api+"/gangs?limit=1", http.StatusOK, `"continue"`)
	r.answers(api+"/namespaces/a/gangs/job-y", http.StatusOK, `"Table"`, `"Position"`)
}

func TestRequestsAddNoAPIServerSeriesToTheScheduler(t *testing.T) {
	r := start(t)
	r.publish(twoQueues()...)
	r.list("/gangs")

	families, err := legacyregistry.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), "apiserver_request") {
			t.Errorf("the scheduler's registry has %s", family.GetName())
		}
	}
}

func TestRunRefusesToStart(t *testing.T) {
	taken := listen(t)
	defer func() { _ = taken.Close() }()
	cfg := testConfig()
	cfg.Port = taken.Addr().(*net.TCPAddr).Port
	if err := Run(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), fmt.Sprint("--visibility-port=", cfg.Port)) {
		t.Errorf("on a port that is taken, Run = %v", err)
	}

	cfg.Authentication.Authenticator = nil
	if err := Run(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "authentication") {
		t.Errorf("with no authentication, Run = %v", err)
	}
}

// BenchmarkTenThousandGangs reads over HTTPS, each time from a snapshot that nobody has read before.
func BenchmarkTenThousandGangs(b *testing.B) {
	gangs := make([]visibilityv1alpha1.Gang, 10_000)
	for i := range gangs {
		gangs[i] = pending(fmt.Sprintf("a/job-%05d", i))
	}
	line := queue("q", gangs...)
	r := start(b)

	for _, request := range []struct{ name, path string }{
		{"last-by-name", "/namespaces/a/gangs/job-09999"},
		{"page-of-100", "/gangs?fieldSelector=status.queue=q,status.phase=Pending&limit=100"},
		{"all", "/gangs"},
	} {
		b.Run(request.name, func(b *testing.B) {
			r.t = b
			r.answers(api, http.StatusOK)
			var took []time.Duration
			for b.Loop() {
				r.publish(new(*line))
				began := time.Now()
				r.answers(api+request.path, http.StatusOK)
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}
