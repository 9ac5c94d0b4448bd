package visibility

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	apiserver "k8s.io/apiserver/pkg/server"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
)

const api = "/apis/visibility.muster.dev/v1alpha1"

// A test's bearer token is its user's name. The tenant may read the namespace "a", and the others everything.
const (
	admin     = "admin"
	scheduler = "scheduler"
	tenant    = "tenant"
)

func authenticate(req *http.Request) (*authenticator.Response, bool, error) {
	name, ok := strings.CutPrefix(req.Header.Get("Authorization"), "Bearer ")
	if certificates := req.TLS.PeerCertificates; len(certificates) > 0 {
		name, _, ok = strings.Cut(certificates[0].Subject.CommonName, "@")
	}
	return &authenticator.Response{User: &user.DefaultInfo{Name: name}}, ok, nil
}

func authorize(_ context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	name := request.GetUser().GetName()
	if name == tenant && request.GetResource() == "deployments" {
		return authorizer.DecisionNoOpinion, "", nil
	}
	if name == admin || name == scheduler || name == tenant && request.GetNamespace() == "a" {
		return authorizer.DecisionAllow, "", nil
	}
	return authorizer.DecisionNoOpinion, "", nil
}

func testConfig() Config {
	return Config{
		Board:          &board.Board{},
		BindAddress:    net.IPv4(127, 0, 0, 1),
		Authentication: &apiserver.AuthenticationInfo{Authenticator: authenticator.RequestFunc(authenticate)},
		Authorization:  &apiserver.AuthorizationInfo{Authorizer: authorizer.AuthorizerFunc(authorize)},
	}
}

// replica is a running server, and one user's client for it.
type replica struct {
	t      testing.TB
	board  *board.Board
	url    string
	stop   func()
	client *http.Client
	user   string
	accept string
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func start(t testing.TB, options ...func(*Config)) replica {
	t.Helper()
	cfg := testConfig()
	for _, option := range options {
		option(&cfg)
	}
	listener := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := serve(ctx, cfg, listener); err != nil {
			t.Errorf("serve: %v", err)
			_ = listener.Close()
		}
	}()
	r := replica{t: t, board: cfg.Board, url: "https://" + listener.Addr().String(), client: httpClient(), user: admin}
	r.stop = func() { cancel(); <-done }
	t.Cleanup(r.stop)
	return r
}

func httpClient(certificates ...tls.Certificate) *http.Client {
	config := &tls.Config{InsecureSkipVerify: true, Certificates: certificates} //nolint:gosec // The server signs its own certificate.
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
}

func (r replica) as(user string) replica { r.user = user; return r }

func (r replica) accepting(mediaType string) replica { r.accept = mediaType; return r }

func (r replica) publish(queues ...*board.Queue) {
	snapshot := &board.Snapshot{Version: 1, Queues: queues}
	if last := r.board.Latest(); last != nil {
		snapshot.Version += last.Version
	}
	r.board.Publish(snapshot)
}

func (r replica) do(method, path string) (int, string) {
	r.t.Helper()
	return r.send(method, path, "", http.Header{})
}

func (r replica) send(method, path, content string, header http.Header) (int, string) {
	r.t.Helper()
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(content))
	if err != nil {
		r.t.Fatal(err)
	}
	req.Header = header
	if r.user != "" {
		req.Header.Set("Authorization", "Bearer "+r.user)
	}
	req.Header.Set("Accept", r.accept)
	response, err := r.client.Do(req)
	if err != nil {
		r.t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return response.StatusCode, string(body)
}

// answers checks the code of a GET and what its body mentions.
func (r replica) answers(path string, want int, mentions ...string) string {
	r.t.Helper()
	code, body := r.do(http.MethodGet, path)
	if code != want {
		r.t.Fatalf("GET %s answered %d, want %d: %s", path, code, want, body)
	}
	for _, text := range mentions {
		if !strings.Contains(body, text) {
			r.t.Errorf("GET %s does not mention %q: %s", path, text, body)
		}
	}
	return body
}

func read[T any](r replica, path string) T {
	r.t.Helper()
	var object T
	if err := json.Unmarshal([]byte(r.answers(path, http.StatusOK)), &object); err != nil {
		r.t.Fatalf("GET %s: %v", path, err)
	}
	return object
}

func (r replica) list(path string) visibilityv1alpha1.GangList {
	r.t.Helper()
	return read[visibilityv1alpha1.GangList](r, api+path)
}

func names(list visibilityv1alpha1.GangList) string {
	var all []string
	for _, gang := range list.Items {
		all = append(all, gang.Namespace+"/"+gang.Name)
	}
	return strings.Join(all, " ")
}

// queue numbers the pending gangs in the order given.
func queue(name string, gangs ...visibilityv1alpha1.Gang) *board.Queue {
	for i := range gangs {
		gangs[i].Status.Queue = name
		if gangs[i].Status.Phase == visibilityv1alpha1.Pending {
			gangs[i].Status.Position = int32(i + 1)
		}
	}
	return &board.Queue{Name: name, Exists: true, Gangs: gangs}
}

func pending(key string) visibilityv1alpha1.Gang {
	namespace, name, _ := strings.Cut(key, "/")
	return visibilityv1alpha1.Gang{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"team": namespace}},
		Status: visibilityv1alpha1.GangStatus{
			MinMember: 4, Members: 4, Phase: visibilityv1alpha1.Pending, Reason: musterv1alpha1.WaitingForQuota,
		},
	}
}

func running(key string) visibilityv1alpha1.Gang {
	gang := pending(key)
	gang.Status.Phase, gang.Status.Reason, gang.Status.Bound = visibilityv1alpha1.Running, "", 4
	return gang
}

func twoQueues() []*board.Queue {
	return []*board.Queue{
		queue("batch", pending("b/job-etl")),
		queue("research", pending("b/job-z"), pending("a/job-y"), pending("b/job-x"), running("a/deployment-llm")),
	}
}
