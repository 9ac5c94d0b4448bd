package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/cmd/internal/version"
)

const (
	gangsPath = "/apis/visibility.muster.dev/v1alpha1/namespaces/a/gangs"
	podsPath  = "/api/v1/namespaces/a/pods"
)

// routes is an API server. It has no other paths.
type routes map[string]http.HandlerFunc

func serving(document string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		body, err := yaml.YAMLToJSON([]byte(document))
		if err != nil {
			panic(err)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}
}

func failing(code int32, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(int(code))
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code, Message: message,
		})
	}
}

// invoke runs a command line against the routes, in the namespace "a", and returns the status and both outputs.
func (r routes) invoke(ctx context.Context, t *testing.T, line string) (int, string) {
	t.Helper()
	mux := http.NewServeMux()
	for path, handler := range r {
		mux.Handle(path, handler)
	}
	server := httptest.NewServer(mux)
	defer server.Close()

	dir := t.TempDir()
	kubeconfig := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test, clusters: [{name: test, cluster: {server: %q}}],
contexts: [{name: test, context: {cluster: test, namespace: a}}]}`, server.URL)
	if err := os.WriteFile(filepath.Join(dir, "kubeconfig"), []byte("---\n"+kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", filepath.Join(dir, "kubeconfig"))
	t.Setenv("KUBECACHEDIR", dir)

	var output strings.Builder
	root := newCommand()
	root.SetOut(&output)
	root.SetErr(&output)
	return run(ctx, root, strings.Split(line, " ")), output.String()
}

func (r routes) expect(t *testing.T, line string, status int, phrases ...string) {
	t.Helper()
	got, output := r.invoke(t.Context(), t, line)
	if got != status {
		t.Errorf("%s ended with %d, want %d:\n%s", line, got, status, output)
	}
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), phrase) {
			t.Errorf("%s does not show %q:\n%s", line, phrase, output)
		}
	}
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	for line, want := range map[string]string{
		"gang-s":                 "did you mean gangs?",
		"gangs -o table":         "json, yaml, wide",
		"gangs --phase asleep":   `Pending, Running, Evicting, but is "asleep"`,
		"gangs -w --interval 0s": "--interval must be positive",
		"why":                    "name a workload",
		"why job/":               "KIND/NAME",
		"why job/a job/b":        "does not name one workload",
		"try":                    "name a manifest",
		"try train.yaml":         "put -f before each file",
		"try --drain":            "name a node",
		"try --drain n1 -f x":    "either -f or --drain",
		"try -f absent.yaml":     "absent.yaml",
		"nodes n1":               "why node/n1",
		"nodes --by a=b":         `but is "a=b"`,
		"suspend":                "name a queue",
		"queues --context other": "context: other",
		"queues":                 "install Muster first",
	} {
		routes{}.expect(t, "kubectl-muster "+line, 1, want)
	}
}

func TestWhatNeedsNoCluster(t *testing.T) {
	routes{}.expect(t, "kubectl-muster version", 0, "kubectl-muster "+version.String())
	routes{}.expect(t, "kubectl-muster why --help", 0, "kubectl muster why", "--kubeconfig")
	routes{}.expect(t, "/bin/kubectl_complete-muster gangs -o y", 0, "yaml")
	routes{}.expect(t, "kubectl_complete-muster gangs --context t", 0, "test")
}

func TestAServersErrorIsEscaped(t *testing.T) {
	routes{"/": failing(http.StatusConflict, "\x1b[2J")}.expect(t, "kubectl-muster suspend q", 1, `error: \x1b[2J`)
}

func TestRefusedCredentialsAreNoOutage(t *testing.T) {
	refused := failing(http.StatusUnauthorized, "Unauthorized")
	file := routes{}.withPods(t)
	for _, line := range []string{"gangs", "queues", "nodes", "usage", "history gang/x", "why job/x", "why queue/q", "why node/n", "try --drain n", "try -f " + file} {
		routes{"/": refused}.expect(t, "kubectl-muster "+line, 1, "does not accept your credentials")
	}
	// Here it is the scheduler that refuses the API server.
	routes{visibilityRoot + "/": refused}.expect(t, "kubectl-muster nodes", 1, "the visibility API is down")
}

func TestWhySaysThatAdviceMayBeMissing(t *testing.T) {
	routes{
		gangsPath:  serving(`items: [{metadata: {namespace: a, name: job-x}, status: {phase: Pending, reason: WaitingForNodes}}]`),
		podsPath:   serving(`{kind: PodList, apiVersion: v1, items: []}`),
		trialsPath: serving(`status: {outcome: Never, gangs: [{name: job-x, outcome: Never}], warnings: [the trial has used up its time]}`),
	}.expect(t, "kubectl-muster why gang/job-x", 0, "Note: the trial has used up its time.")
}

func TestAWatchPrintsOnlyChangesAndOutlivesErrors(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	line := func(position int) http.HandlerFunc {
		return serving(fmt.Sprintf(`items: [{metadata: {name: job-x}, status: {position: %d}}]`, position))
	}
	restarting := failing(http.StatusServiceUnavailable, "restarting")
	script := []http.HandlerFunc{line(2), line(2), restarting, restarting, line(1), line(1)}
	var asked atomic.Int32
	server := routes{podsPath: restarting, gangsPath: func(w http.ResponseWriter, req *http.Request) {
		if step := int(asked.Add(1)); step <= len(script) {
			script[step-1](w, req)
		} else {
			interrupt()
			<-req.Context().Done()
		}
	}}

	status, output := server.invoke(ctx, t, "kubectl-muster gangs --watch --interval 1ms -o yaml")
	for _, phrase := range []string{"position: 2", "error:", "---", "position: 1"} {
		if status != 0 || strings.Count(output, phrase) != 1 {
			t.Errorf("want status 0 and %q once, got status %d and:\n%s", phrase, status, output)
		}
	}
}

func TestTheFallbackWithRightsToPodsOnly(t *testing.T) {
	server := routes{"/": failing(http.StatusForbidden, "not for you"), podsPath: serving(`
kind: PodList
apiVersion: v1
items:
- metadata:
    {name: llm-5d8-x, namespace: a, labels: {pod-template-hash: 5d8},
     ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: llm-5d8, uid: rs, controller: true}]}
  spec: {schedulerName: gpu}
  status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}
- metadata: {name: worker, namespace: a, labels: {jobset.sigs.k8s.io/jobset-name: train}, annotations: {muster.dev/admitted-queue: q}}
  spec: {schedulerName: gpu, nodeName: n1}
- metadata: {name: native, namespace: a}
  spec: {schedulerName: muster, schedulingGroup: {podGroupName: g}}
`)}
	server.expect(t, "kubectl-muster gangs", 0, "closed to you",
		"? - deployment-llm Pending 0/? 0 WaitingForNodes", "q - jobset-train Running 1/?", "? - podgroup-g Pending")
	server.expect(t, "kubectl-muster why deployment/llm", 0, "is waiting", "WaitingForNodes")
	server.expect(t, "kubectl-muster why podgroup/g", 0, "podgroup/g is waiting")
	server.expect(t, "kubectl-muster gangs -A", 1, "not for you")
}

func TestManyOwnersAreReadInOneList(t *testing.T) {
	const jobs = 100
	var pods, owners []string
	for i := range jobs {
		pods = append(pods, fmt.Sprintf(`{spec: {schedulerName: muster}, metadata: {namespace: a,
			ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j%d, uid: u%[1]d, controller: true}]}}`, i))
		owners = append(owners, fmt.Sprintf(`{metadata: {name: j%d, uid: u%[1]d, annotations: {muster.dev/queue: q}}}`, i))
	}
	var requests atomic.Int32
	routes{
		podsPath:                           serving(`{kind: PodList, apiVersion: v1, items: [` + strings.Join(pods, ",") + `]}`),
		"/apis/batch/v1/namespaces/a/jobs": serving(`{kind: PartialObjectMetadataList, apiVersion: meta.k8s.io/v1, items: [` + strings.Join(owners, ",") + `]}`),
		"/": func(w http.ResponseWriter, req *http.Request) {
			requests.Add(1)
			http.NotFound(w, req)
		},
	}.expect(t, "kubectl-muster gangs", 0, "the visibility API is off", "q - job-j99 Pending")
	if requests.Load() > jobs/10 {
		t.Errorf("%d further requests for %d Jobs", requests.Load(), jobs)
	}
}
