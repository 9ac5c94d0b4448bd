package preflight

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// fakeServer answers the few questions that this package asks.
type fakeServer struct {
	version apiversion.Info
	// apis lists resources by group version.
	apis map[string][]string
	// denies lists rights as describe words them.
	denies []string
}

func (f fakeServer) start(t *testing.T) *rest.Config {
	reply := func(w http.ResponseWriter, body any) {
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(body); err != nil {
			t.Error(err)
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/version", func(w http.ResponseWriter, _ *http.Request) { reply(w, f.version) })
	for groupVersion, names := range f.apis {
		var list metav1.APIResourceList
		for _, name := range names {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: name})
		}
		mux.HandleFunc("/apis/"+groupVersion, func(w http.ResponseWriter, _ *http.Request) { reply(w, list) })
		group, version, _ := strings.Cut(groupVersion, "/")
		mux.HandleFunc("/apis/"+group, func(w http.ResponseWriter, _ *http.Request) {
			reply(w, metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: version}}})
		})
	}
	mux.HandleFunc("/apis/authentication.k8s.io/v1/selfsubjectreviews", func(w http.ResponseWriter, _ *http.Request) {
		var review authenticationv1.SelfSubjectReview
		review.Status.UserInfo.Username = "scheduler"
		reply(w, review)
	})
	mux.HandleFunc("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", func(w http.ResponseWriter, r *http.Request) {
		var review authorizationv1.SelfSubjectAccessReview
		body, err := io.ReadAll(r.Body)
		if err == nil {
			_, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, &review)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Status.Allowed = !slices.Contains(f.denies, describe([]right{right(*review.Spec.ResourceAttributes)}))
		reply(w, review)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

// wantError checks that err has all the phrases, or is nil if there are none.
func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if (err == nil) != (len(phrases) == 0) {
		t.Fatalf("got the error %v, want one with %q", err, phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not say %q", err, phrase)
		}
	}
}
