package faults

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"muster.dev/muster/test/harness"
)

type verb int

const (
	bind verb = iota + 1
	// mark is a write to a pod's status, which is how an eviction begins.
	mark
	evict
	// createClaim is for a pod's extended resources.
	createClaim
)

// write is a request of the scheduler's to change a pod.
type write struct {
	verb verb
	pod  string
	// node is the target of a bind.
	node string
}

// A rule returns what answers a write in place of the API server, or nil.
type rule func(write) http.HandlerFunc

// proxy stands between the replicas and the API server.
type proxy struct {
	kubeconfig string
	upstream   http.Handler

	mu   sync.Mutex
	rule rule
	// watching ends when the watches are dropped.
	watching context.Context
	drop     context.CancelFunc
	// blackout is open while new watches are kept waiting.
	blackout chan struct{}
	expire   bool
	// only is the resource that the blackout is for, or empty for all.
	only string
}

func startProxy(t *testing.T, cluster *harness.Cluster) *proxy {
	target, err := url.Parse(cluster.Config.Host)
	must(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(cluster.Config))
	must(t, err)
	upstream, quiet := httputil.NewSingleHostReverseProxy(target), log.New(io.Discard, "", 0)
	upstream.Transport, upstream.FlushInterval, upstream.ErrorLog = transport, -1, quiet
	upstream.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	p := &proxy{upstream: upstream}
	p.watching, p.drop = context.WithCancel(context.Background())

	certificate, err := tls.LoadX509KeyPair(cluster.ServingCertificate())
	must(t, err)
	server := httptest.NewUnstartedServer(p)
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})

	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	must(t, err)
	for _, c := range config.Clusters {
		c.Server = server.URL
	}
	content, err := clientcmd.Write(*config)
	must(t, err)
	p.kubeconfig, err = cluster.WriteFile("proxy-kubeconfig-*", content)
	must(t, err)
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("watch") == "true" {
		p.serveWatch(w, r)
		return
	}
	p.mu.Lock()
	current := p.rule
	p.mu.Unlock()
	if request, ok := parseWrite(r); ok && current != nil {
		if handler := current(request); handler != nil {
			handler(w, r)
			return
		}
	}
	p.upstream.ServeHTTP(w, r)
}

func decodeBody(r *http.Request, into runtime.Object) bool {
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return err == nil && runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, into) == nil
}

func parseWrite(r *http.Request) (write, bool) {
	path, ok := strings.CutPrefix(r.URL.Path, "/api/v1/namespaces/"+metav1.NamespaceDefault+"/pods/")
	pod, subresource, _ := strings.Cut(path, "/")
	switch {
	case r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/resourceclaims"):
		var made resourcev1.ResourceClaim
		if !decodeBody(r, &made) || len(made.OwnerReferences) == 0 {
			return write{}, false
		}
		return write{verb: createClaim, pod: made.OwnerReferences[0].Name}, true
	case !ok || r.Method == http.MethodGet:
		return write{}, false
	case subresource == "binding":
		var binding corev1.Binding
		ok = decodeBody(r, &binding)
		return write{bind, pod, binding.Target.Name}, ok
	case subresource == "status":
		return write{verb: mark, pod: pod}, true
	default:
		return write{verb: evict, pod: pod}, r.Method == http.MethodDelete || subresource == "eviction"
	}
}

func (p *proxy) setRule(r rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = r
}

// refuse answers as an API server in trouble does. Clients retry by themselves only if told when.
func refuse(code int, retryAfter bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if retryAfter {
			w.Header().Set("Retry-After", "1")
		}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(metav1.Status{ // The client may be gone.
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
			Status:   metav1.StatusFailure, Code: int32(code), Message: "injected: " + http.StatusText(code),
		})
	}
}

// loseReply lets the API server carry out the request, and tells the client nothing.
func (p *proxy) loseReply(_ http.ResponseWriter, r *http.Request) {
	p.upstream.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func (p *proxy) serveWatch(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	watching, blackout, expire, only := p.watching, p.blackout, p.expire, p.only
	p.mu.Unlock()
	if blackout != nil && strings.HasSuffix(r.URL.Path, only) {
		select {
		case <-blackout:
		case <-r.Context().Done():
			return
		}
		if expire {
			refuse(http.StatusGone, false)(w, r)
			return
		}
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(watching, cancel)()
	p.upstream.ServeHTTP(w, r.WithContext(ctx))
}

// dropWatches cuts every watch, and keeps new ones waiting until restore: all, or only those of one resource.
// If they then expire, the events in between are lost and the client has to list again.
func (p *proxy) dropWatches(only string, expire bool) (restore func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop()
	p.watching, p.drop = context.WithCancel(context.Background())
	p.blackout, p.expire, p.only = make(chan struct{}), expire, only
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		close(p.blackout)
		p.blackout = nil
	})
}

// gate lets the writes to the first few pods of a workload through, and holds those to the others until it opens.
type gate struct {
	first  int
	opened chan struct{}
	open   func()

	mu     sync.Mutex
	passed []string
	held   map[string]write
}

func (p *proxy) holdAfter(first int, w *workload, verbs ...verb) *gate {
	g := &gate{first: first, opened: make(chan struct{}), held: map[string]write{}}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	p.setRule(func(request write) http.HandlerFunc {
		if !w.owns(request.pod) || !slices.Contains(verbs, request.verb) || g.admits(request) {
			return nil
		}
		return func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-g.opened:
				p.ServeHTTP(w, r)
			case <-r.Context().Done():
			}
		}
	})
	return g
}

func (g *gate) admits(request write) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-g.opened:
		return true
	default:
	}
	if !slices.Contains(g.passed, request.pod) && len(g.passed) < g.first {
		g.passed = append(g.passed, request.pod)
	}
	if slices.Contains(g.passed, request.pod) {
		return true
	}
	g.held[request.pod] = request
	return false
}

// holding returns the latest write held for each pod, by name.
func (g *gate) holding() []write {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(maps.Values(g.held), func(a, b write) int { return strings.Compare(a.pod, b.pod) })
}
