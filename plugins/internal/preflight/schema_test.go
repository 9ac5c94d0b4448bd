package preflight

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	"sigs.k8s.io/yaml"
)

func TestMissingFieldsAreFoundAtAnyDepth(t *testing.T) {
	type pool struct {
		Name  string              `json:"name"`
		Limit corev1.ResourceList `json:"limit,omitempty"`
	}
	type timeouts struct {
		Timeout *metav1.Duration `json:"timeout,omitempty"`
	}
	type spec struct {
		timeouts `json:",inline"`
		Pools    []pool           `json:"pools,omitempty"`
		Users    map[string]*pool `json:"users,omitempty"`
		Ignored  string           `json:"-"`
	}
	const whole, old = "{properties: {name: {}, limit: {additionalProperties: {}}}}", "{properties: {name: {}}}"

	for text, want := range map[string][]string{
		"properties: {timeout: {}, pools: {items: " + whole + "}, users: {additionalProperties: " + whole + "}}": nil,
		"properties: {timeout: {}, pools: {items: " + old + "}, users: {additionalProperties: " + old + "}}":     {"spec.pools[].limit", "spec.users.*.limit"},
		"properties: {timeout: {}, newer: {}, users: {additionalProperties: true}}":                              {"spec.pools"},

		"properties: {}": {"spec.pools", "spec.timeout", "spec.users"},
		"x-kubernetes-preserve-unknown-fields: true": nil,
	} {
		var schema openAPISchema
		wantError(t, yaml.Unmarshal([]byte(text), &schema))
		if diff := cmp.Diff(want, schema.lacks(reflect.TypeFor[spec](), "spec")); diff != "" {
			t.Errorf("%s:\n%s", text, diff)
		}
	}
}

// published returns the OpenAPI document for the current CRD, less some fields of its spec.
func published(t *testing.T, without ...string) string {
	content, err := os.ReadFile("../../../manifests/crds/muster.dev_queues.yaml")
	wantError(t, err)
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema openAPISchema }
			}
		}
	}
	wantError(t, yaml.Unmarshal(content, &crd))
	queue := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	for _, field := range without {
		delete(queue.Properties["spec"].Properties, field)
	}
	content, err = json.Marshal(queue)
	wantError(t, err)
	return `{"components": {"schemas": {"dev.muster.v1alpha1.Queue": ` + string(content) + `}}}`
}

func TestReportOldCRD(t *testing.T) {
	current, old := published(t), published(t, "reservationTimeout", "suspend")
	answer := func(bodies ...string) http.HandlerFunc {
		var asked atomic.Int64
		return func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, bodies[min(int(asked.Add(1)), len(bodies))-1])
		}
	}
	forbid := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }

	for name, test := range map[string]struct {
		handler http.HandlerFunc
		says    string
	}{
		"a current CRD":          {answer(current), "has every field"},
		"an old one":             {answer(old), `fields="spec.reservationTimeout, spec.suspend" fix="kubectl apply --server-side`},
		"one without FairShare":  {answer(strings.Replace(current, `,"FairShare"`, "", 1)), `fields="spec.order: FairShare"`},
		"one that is just new":   {answer(old, current), "has every field"},
		"no right to the schema": {forbid, "Cannot tell"},
		"no schema of a Queue":   {answer("{}"), "Cannot tell"},
		"no JSON":                {answer("<html>"), "Cannot tell"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(test.handler)
			defer server.Close()
			logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(2)))

			ReportOldCRD(klog.NewContext(t.Context(), logger), &rest.Config{Host: server.URL})

			log := logger.GetSink().(ktesting.Underlier).GetBuffer().String()
			if strings.Count(log, "\n") != 1 || !strings.Contains(log, test.says) {
				t.Errorf("want one line with %q, got:\n%s", test.says, log)
			}
		})
	}
}
