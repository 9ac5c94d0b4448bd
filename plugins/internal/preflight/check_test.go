package preflight

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

func TestCheck(t *testing.T) {
	queues := map[string][]string{"muster.dev/v1alpha1": {"queues"}}
	podGroups := map[string][]string{"muster.dev/v1alpha1": {"queues"}, "scheduling.x-k8s.io/v1alpha1": {"podgroups"}}
	const updateLease = "update leases.coordination.k8s.io named muster in namespace ops"
	const listPodGroups = "list podgroups.scheduling.x-k8s.io"

	for name, test := range map[string]struct {
		server fakeServer
		lease  *types.NamespacedName
		fails  []string
	}{
		"all is well": {server: fakeServer{apis: queues}},
		"every fault at once": {
			server: fakeServer{denies: []string{"list nodes", "watch nodes", "update queues.muster.dev/status"}},
			fails: []string{
				"queues.muster.dev (v1alpha1)", "kubectl apply -f manifests/crds/",
				`the user "scheduler" may not list, watch nodes; update queues.muster.dev/status: grant`,
			},
		},
		"no election needs no lease": {server: fakeServer{apis: queues, denies: []string{updateLease}}},
		"an election does": {
			server: fakeServer{apis: queues, denies: []string{updateLease}},
			lease:  &types.NamespacedName{Namespace: "ops", Name: "muster"},
			fails:  []string{updateLease},
		},
		"absent PodGroups need no right": {server: fakeServer{apis: queues, denies: []string{listPodGroups}}},
		"installed ones do":              {server: fakeServer{apis: podGroups, denies: []string{listPodGroups}}, fails: []string{listPodGroups}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantError(t, Check(t.Context(), test.server.start(t), test.lease), test.fails...)
		})
	}
}

func TestCheckExplainsAFailedRequest(t *testing.T) {
	refuse := func(status int) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
	}
	hangUp := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for phrase, server := range map[string]*httptest.Server{
		"does not accept the scheduler's credentials": httptest.NewServer(refuse(http.StatusUnauthorized)),
		"system:discovery":                            httptest.NewServer(refuse(http.StatusForbidden)),
		"certificate authority":                       httptest.NewTLSServer(refuse(http.StatusOK)),
		"cannot reach":                                httptest.NewServer(hangUp),
	} {
		t.Run(phrase, func(t *testing.T) {
			t.Parallel()
			defer server.Close()
			wantError(t, Check(t.Context(), &rest.Config{Host: server.URL}, nil), phrase, server.URL)
		})
	}
}
