package visibility

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// leaseServer is an API server that holds one Lease, in JSON.
type leaseServer struct {
	*httptest.Server
	mu    sync.Mutex
	lease []byte
}

func startLeaseServer(t *testing.T) *leaseServer {
	s := &leaseServer{}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *leaseServer) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if req.Method != http.MethodGet {
		s.lease, _ = io.ReadAll(req.Body)
	}
	if s.lease == nil || req.Method != http.MethodPost && !strings.HasSuffix(req.URL.Path, "/kube-system/leases/muster-visibility") {
		http.NotFound(w, req)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(s.lease)
}

// electing makes a replica take part in the election, as the given user.
func (s *leaseServer) electing(user string) func(*Config) {
	return func(cfg *Config) {
		cfg.Client = &rest.Config{Host: s.URL, BearerToken: user, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
		cfg.Lease = &types.NamespacedName{Namespace: "kube-system", Name: "muster"}
	}
}

func (r replica) eventuallyAnswers(path string, want int, mention string) {
	r.t.Helper()
	var code int
	var body string
	err := wait.PollUntilContextTimeout(r.t.Context(), 50*time.Millisecond, wait.ForeverTestTimeout, true, func(context.Context) (bool, error) {
		code, body = r.do(http.MethodGet, path)
		return code == want && strings.Contains(body, mention), nil
	})
	if err != nil {
		r.t.Fatalf("GET %s answers %d, want %d with %q: %s", path, code, want, mention, body)
	}
}

func TestAFollowerAnswersAsTheLeaderDoes(t *testing.T) {
	leases := startLeaseServer(t)
	leader, follower := start(t, leases.electing(scheduler)), start(t, leases.electing(scheduler))
	follower.answers(api+"/gangs", http.StatusServiceUnavailable, "no replica leads yet")
	follower.answers(api, http.StatusOK, "gangs")

	leader.publish(twoQueues()...)
	follower.eventuallyAnswers(api+"/gangs", http.StatusOK, "job-etl")

	for _, path := range []string{
		"/gangs", "/gangs?limit=2", "/gangs?limit=2&continue=" + leader.list("/gangs?limit=2").Continue,
		"/gangs?fieldSelector=status.queue=batch", "/gangs?limit=-1", "/gangs?watch=true",
		"/namespaces/a/gangs", "/namespaces/a/gangs/job-y", "/namespaces/a/gangs/job-x", "/namespaces/b/gangs/job-x",
	} {
		for _, user := range []string{admin, tenant, ""} {
			for _, accept := range []string{"", "application/yaml", asTable} {
				wantCode, want := leader.as(user).accepting(accept).do(http.MethodGet, api+path)
				if got := follower.as(user).accepting(accept).answers(api+path, wantCode); got != want {
					t.Errorf("%s for %q as %q:\nfollower: %s\nleader:   %s", path, user, accept, got, want)
				}
			}
		}
	}
}

func TestAFollowerFindsTheNextLeader(t *testing.T) {
	leases := startLeaseServer(t)
	first, next, follower := start(t, leases.electing(scheduler)), start(t, leases.electing(scheduler)), start(t, leases.electing(scheduler))
	first.publish(queue("q", pending("a/job-before")))
	follower.eventuallyAnswers(api+"/gangs", http.StatusOK, "job-before")

	first.stop()
	follower.answers(api+"/gangs", http.StatusServiceUnavailable, "cannot read from the last leader")

	next.publish(queue("q", pending("a/job-after")))
	follower.eventuallyAnswers(api+"/gangs", http.StatusOK, "job-after")

	leases.Close()
	time.Sleep(lookupLife)
	follower.answers(api+"/gangs", http.StatusOK, "job-after")
}

func TestAFollowerWithoutRightsSaysWhichItLacks(t *testing.T) {
	leases := startLeaseServer(t)
	leader, follower := start(t, leases.electing(scheduler)), start(t, leases.electing("unbound"))
	leader.publish(twoQueues()...)

	follower.eventuallyAnswers(api+"/gangs", http.StatusServiceUnavailable, "get and list gangs.visibility.muster.dev")
}

func TestAFollowerTrustsOnlyTheAnnouncedCertificate(t *testing.T) {
	leases := startLeaseServer(t)
	follower := start(t, leases.electing(scheduler))

	// The leader has gone, and a server with another key has its address.
	successor := start(t)
	successor.publish(twoQueues()...)
	serving, err := selfSigned()
	if err != nil {
		t.Fatal(err)
	}
	certificate, _ := serving.CurrentCertKeyContent()
	var cfg Config
	leases.electing(scheduler)(&cfg)
	gone, err := newDirectory(cfg, endpoint{strings.TrimPrefix(successor.url, "https://"), string(certificate)})
	if err != nil {
		t.Fatal(err)
	}
	if err := gone.announce(t.Context()); err != nil {
		t.Fatal(err)
	}

	follower.answers(api+"/gangs", http.StatusServiceUnavailable, "unknown authority")
}

func TestARequestIsRelayedOnlyOnce(t *testing.T) {
	leases := startLeaseServer(t)
	deposed, follower := start(t, leases.electing(scheduler)), start(t, leases.electing(scheduler))
	deposed.publish(twoQueues()...)
	follower.eventuallyAnswers(api+"/gangs", http.StatusOK, "job-etl")

	deposed.board.Publish(nil)
	follower.answers(api+"/gangs", http.StatusServiceUnavailable, "still reading")
}

func TestALeaseWithNoAddressNamesTheFlag(t *testing.T) {
	_, err := (&directory{}).connect(announcedIn(&coordinationv1.Lease{}))
	if err == nil || !strings.Contains(err.Error(), "--visibility-advertise-address") {
		t.Errorf("connect = %v", err)
	}
}

func TestTheAdvertisedHost(t *testing.T) {
	t.Setenv("POD_IP", "127.0.0.3")
	for want, cfg := range map[string]Config{
		"localhost": {AdvertiseAddress: "localhost", BindAddress: net.IPv4(127, 0, 0, 2)},
		"127.0.0.2": {BindAddress: net.IPv4(127, 0, 0, 2)},
		"127.0.0.3": {BindAddress: net.IPv4zero},
	} {
		if got := advertisedHost(cfg); got != want {
			t.Errorf("%+v advertises %q, want %q", cfg, got, want)
		}
	}
}
