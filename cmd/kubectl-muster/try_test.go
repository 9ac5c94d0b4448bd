package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	visibilityRoot = "/apis/visibility.muster.dev/v1alpha1"
	trialsPath     = visibilityRoot + "/namespaces/a/trials"
)

// withPods adds what a dry run of a pod takes, and returns a manifest that has one beside things to keep private.
func (r routes) withPods(t *testing.T) string {
	t.Helper()
	r["/api"] = serving(`{kind: APIVersions, versions: [v1]}`)
	r["/apis"] = serving(`{kind: APIGroupList, apiVersion: v1, groups: []}`)
	r["/api/v1"] = serving(`{kind: APIResourceList, groupVersion: v1, resources: [{name: pods, kind: Pod, namespaced: true}]}`)
	r["POST "+podsPath] = func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Query().Get("dryRun") != "All" {
			t.Errorf("%s is no dry run", req.URL)
		}
		serving(`{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {by: webhook}}}`)(w, req)
	}
	path := filepath.Join(t.TempDir(), "pod.yaml")
	if err := os.WriteFile(path, []byte(`
{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: hunter2}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {key: hunter2}}
---
{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {name: s}, spec: {key: hunter2}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p}}
`), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheSchedulerGetsTheMutatedWorkloadAndNoSecret(t *testing.T) {
	server := routes{trialsPath: func(w http.ResponseWriter, req *http.Request) {
		if body, _ := io.ReadAll(req.Body); !strings.Contains(string(body), "webhook") || strings.Contains(string(body), "hunter2") {
			t.Errorf("the scheduler got %s", body)
		}
		serving(`status: {outcome: Waits, gangs: [{name: pod-p, outcome: Waits}]}`)(w, req)
	}}
	server.expect(t, "kubectl-muster try -f "+server.withPods(t), 3, "pod-p would wait", `Secret "s", ConfigMap "m", SealedSecret "s"`)
}

func TestATrialWithNoAnswer(t *testing.T) {
	for want, server := range map[string]routes{
		"older than this plugin":     {gangsPath: serving(`items: []`)},
		"the visibility API is off":  {},
		"the visibility API is down": {trialsPath: failing(http.StatusServiceUnavailable, "restarting")},
		"does not know":              {trialsPath: serving(`status: {outcome: Perhaps}`)},
	} {
		server.expect(t, "kubectl-muster try -f "+server.withPods(t), 1, want)
	}
	routes{gangsPath: serving(`items: []`)}.expect(t, "kubectl-muster nodes", 1, "older than this plugin")
}
