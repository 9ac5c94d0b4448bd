// Package dashboard serves a read-only page about one cluster, on loopback and to one user.
//
// The page polls a fixed set of routes. Each answers from a feed, which all tabs share and which reads the cluster
// only when asked. Package panel cuts a feed down to what one panel shows.
package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
)

// Options say what the page shows.
type Options struct {
	// Context names the cluster in the page's heading.
	Context string
	// Namespace is the user's own. The page is about all of them if the user may read that, unless OnlyNamespace is set.
	Namespace     string
	OnlyNamespace bool
	// Interval is how often the page asks.
	Interval time.Duration
}

// Server is a dashboard that has its port.
type Server struct {
	listener net.Listener
	token    string
}

// Listen refuses any address but a loopback one. It looks up no name, since that could lead anywhere.
func Listen(address string, port uint16) (*Server, error) {
	ip, ok := loopback(strings.TrimSpace(address))
	if !ok {
		return nil, fmt.Errorf("--address is %q, but must be on loopback, such as 127.0.0.1 or ::1, since the page shows what your credentials can read; "+
			"from another machine, forward the port with ssh -L", address)
	}
	listener, err := net.Listen("tcp", netip.AddrPortFrom(ip, port).String())
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --port, or 0 for any that is free", err)
	}
	return &Server{listener: listener, token: rand.Text()}, nil
}

// URL has the token in its fragment, which a browser sends to nobody.
func (s *Server) URL() string { return fmt.Sprintf("http://%s/#token=%s", s.listener.Addr(), s.token) }

// Serve returns when the context ends.
func (s *Server) Serve(ctx context.Context, client *cluster.Client, options Options) error {
	server := &http.Server{Handler: newHandler(newSource(ctx, client, options), s.token), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
