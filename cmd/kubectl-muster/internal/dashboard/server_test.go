package dashboard

import (
	"context"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"

	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
)

const token = "secret"

var routes = []string{"session", "queues", "line", "nodes", "timeline", "usage", "gang", "places", "history", "node"}

// ours matches the paths of Muster's own resources, and that of its APIService.
var ours = regexp.MustCompile(`muster\.dev/v1alpha1/|/apiservices/v1alpha1\.visibility\.muster\.dev$`)

// fixture is a dashboard whose API server refuses everything, and counts how often.
type fixture struct {
	http.Handler
	asked  atomic.Int32
	status int
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{status: http.StatusForbidden}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.asked.Add(1); r.Method != http.MethodGet || !ours.MatchString(r.URL.Path) || r.Header.Get("Authorization") != "" {
			t.Errorf("the API server got %s %s with the headers %v", r.Method, r.URL, r.Header)
		}
		http.Error(w, "no", f.status)
	}))
	t.Cleanup(api.Close)
	client, err := cluster.New(configOf{RESTClientGetter: genericclioptions.NewTestConfigFlags(), host: api.URL})
	if err != nil {
		t.Fatal(err)
	}
	f.Handler = newHandler(newSource(t.Context(), client, Options{Namespace: "vision", Interval: time.Hour}), token)
	return f
}

type configOf struct {
	genericclioptions.RESTClientGetter
	host string
}

func (c configOf) ToRESTConfig() (*rest.Config, error) { return &rest.Config{Host: c.host}, nil }

func (f *fixture) request(path string, edits ...func(*http.Request)) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:8470"+path, nil)
	r.Header.Set("Authorization", "Bearer "+token)
	for _, edit := range edits {
		edit(r)
	}
	w := httptest.NewRecorder()
	f.ServeHTTP(w, r)
	return w
}

func header(name, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(name, value) }
}

func host(name string) func(*http.Request) { return func(r *http.Request) { r.Host = name } }

func method(name string) func(*http.Request) { return func(r *http.Request) { r.Method = name } }

func TestOnlyLoopbackAddressesAreListenedOn(t *testing.T) {
	for _, address := range []string{"", "0.0.0.0", "::", "[::]", "192.0.2.1", "::ffff:192.0.2.1", "dashboard.example", "localhost.example", "127.0.0.1:80"} {
		if _, ok := loopback(address); ok {
			t.Fatalf("%q counts as loopback", address)
		}
		if _, err := Listen(address, 0); err == nil || !strings.Contains(err.Error(), `--address is "`+address+`"`) {
			t.Errorf("%q: got %v, want a refusal that names it", address, err)
		}
	}
}

func TestEachStartHasATokenOfItsOwnAndEndsWithItsContext(t *testing.T) {
	seen := map[string]bool{}
	for _, address := range []string{"127.0.0.1", "localhost", " LocalHost "} {
		server, err := Listen(address, 0)
		if err != nil {
			t.Fatal(err)
		}
		if !regexp.MustCompile(`^http://127\.0\.0\.1:\d+/#token=\w{26}$`).MatchString(server.URL()) || seen[server.token] {
			t.Errorf("%q: the link is %s", address, server.URL())
		}
		seen[server.token] = true
		port := netip.MustParseAddrPort(server.listener.Addr().String()).Port()
		if _, err := Listen(address, port); err == nil || !strings.Contains(err.Error(), "another --port") {
			t.Errorf("on a port that is taken: got %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := server.Serve(ctx, nil, Options{}); err != nil {
			t.Error(err)
		}
	}
}

func TestRefusedRequestsNeverReachTheCluster(t *testing.T) {
	f := newFixture(t)
	for name, c := range map[string]struct {
		edit func(*http.Request)
		want int
	}{
		"a rebound name":              {host("dashboard.example:8470"), http.StatusForbidden},
		"a name that starts as ours":  {host("127.0.0.1.example:8470"), http.StatusForbidden},
		"a name under localhost":      {host("a.localhost:8470"), http.StatusForbidden},
		"the unspecified address":     {host("0.0.0.0:8470"), http.StatusForbidden},
		"no host":                     {host(""), http.StatusForbidden},
		"another site":                {header("Origin", "https://site.example"), http.StatusForbidden},
		"another port's page":         {header("Origin", "http://127.0.0.1:8471"), http.StatusForbidden},
		"a sandboxed frame":           {header("Origin", "null"), http.StatusForbidden},
		"POST":                        {method(http.MethodPost), http.StatusMethodNotAllowed},
		"DELETE":                      {method(http.MethodDelete), http.StatusMethodNotAllowed},
		"HEAD":                        {method(http.MethodHead), http.StatusMethodNotAllowed},
		"a preflight":                 {method(http.MethodOptions), http.StatusMethodNotAllowed},
		"another user, with no token": {header("Authorization", ""), http.StatusUnauthorized},
		"an empty token":              {header("Authorization", "Bearer "), http.StatusUnauthorized},
		"a part of the token":         {header("Authorization", "Bearer secre"), http.StatusUnauthorized},
	} {
		for _, route := range routes {
			if got := f.request("/api/"+route+"?token="+token, c.edit); got.Code != c.want {
				t.Errorf("%s on %s: got %d, want %d", name, route, got.Code, c.want)
			}
		}
	}
	for _, path := range []string{"/api", "/api/v1/secrets", "/api/secrets", "/apis/muster.dev/v1alpha1/queues", "/api/line/more", "/assets/main.js", "/routes.go", "/..%2froutes.go"} {
		if got := f.request(path); got.Code != http.StatusNotFound && got.Code != http.StatusBadRequest {
			t.Errorf("%s: got %d, want a refusal", path, got.Code)
		}
	}
	for name, value := range map[string]string{
		"limit": "101", "offset": "-1", "days": "0", "phase": "done", "per": "node", "by": "a,metadata.name=b",
		"gang": "../secrets", "q": strings.Repeat("x", longestText+1),
	} {
		got := f.request("/api/history?" + url.Values{name: {value}}.Encode())
		if got.Code != http.StatusBadRequest || !strings.HasPrefix(got.Body.String(), name+` is "`) {
			t.Errorf("%s=%s: got %d %q, want a refusal that names it", name, value, got.Code, got.Body)
		}
	}
	if asked := f.asked.Load(); asked > 0 {
		t.Errorf("the API server got %d requests", asked)
	}
}

func TestThePageIsServedUnderEveryLoopbackNameWithItsPolicy(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"127.0.0.1:8470", "localhost:9000", "LOCALHOST", "[::1]:8470"} {
		for path, kind := range map[string]string{"/": "text/html", "/main.js": "javascript", "/theme.css": "text/css"} {
			got := f.request(path, host(name), header("Origin", "http://"+name), header("Authorization", ""))
			if got.Code != http.StatusOK || !strings.Contains(got.Header().Get("Content-Type"), kind) || strings.Contains(got.Body.String(), token) {
				t.Errorf("%s%s: got %d, %v", name, path, got.Code, got.Header())
			}
			if policy := got.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
				t.Errorf("%s%s: the policy is %q", name, path, policy)
			}
		}
	}
}

func (f *fixture) loaded(t *testing.T, route string) answer[struct{}] {
	got := answer[struct{}]{State: stateLoading}
	for got.State == stateLoading {
		if err := json.NewDecoder(f.request("/api/" + route + "?gang=vision/job-a").Body).Decode(&got); err != nil {
			t.Fatal(err)
		}
	}
	return got
}

func TestEveryPanelTellsAUserWhoIsLoggedOutSo(t *testing.T) {
	f := newFixture(t)
	f.status = http.StatusUnauthorized
	for _, route := range routes[1:] {
		if got := f.loaded(t, route); got.State != stateError || !strings.Contains(got.Problem, "log in again") {
			t.Errorf("%s: got %+v, want to be told to log in", route, got)
		}
	}
}

func TestEveryPanelTellsAUserWithNoRightsSo(t *testing.T) {
	f := newFixture(t)
	for _, route := range routes[1:] {
		if got := f.loaded(t, route); got.State != stateForbidden || got.Data != nil || !strings.Contains(got.Problem, "muster-viewer") {
			t.Errorf("%s: got %+v, want a refusal that names the role", route, got)
		}
	}
}

func TestAssetsLoadNothingFromElsewhereAndWriteNoMarkup(t *testing.T) {
	banned := regexp.MustCompile(`(src|href)="(https?:)?//|(from |import\(|url\().?(https?:)?//|innerHTML|outerHTML|insertAdjacentHTML|document\.write|eval\(`)
	files, err := fs.Glob(assets, "assets/*")
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	for _, file := range files {
		text, err := assets.ReadFile(file)
		if found := banned.Find(text); err != nil || found != nil {
			t.Errorf("%s has %q (%v)", file, found, err)
		}
	}
}
