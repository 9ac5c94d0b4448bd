// Package preflight asks the API server, before the scheduler is built, about everything
// that would otherwise make the scheduler's informers wait forever and in silence.
package preflight

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	// requestTimeout bounds the wait for a server that accepts a connection and then says nothing.
	requestTimeout = 8 * time.Second
	// grace is how long a refusal is not taken as final. A server that has just started,
	// or has just been given a CRD or a role, needs a moment before its answers show it.
	grace = 3 * time.Second
	pause = 250 * time.Millisecond
)

// server is the API server, as the scheduler's credentials see it.
type server struct {
	host   string
	client kubernetes.Interface
}

func connect(cfg *rest.Config) (*server, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.RateLimiter = -1, nil
	cfg.Timeout = requestTimeout
	client, err := kubernetes.NewForConfig(cfg)
	if err != nil {
		return nil, fmt.Errorf("cannot make a client for the API server at %s: %w; correct the kubeconfig", cfg.Host, err)
	}
	return &server{host: cfg.Host, client: client}, nil
}

// insist repeats try until it succeeds or the grace is over, and returns its last error.
func insist(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(grace)
	for {
		err := try()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

// explain adds the likely fix to the error of a request.
func (s *server) explain(err error) error {
	var certificate *tls.CertificateVerificationError
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server at %s does not accept the scheduler's credentials (%w): renew those in the kubeconfig, or the pod's ServiceAccount token", s.host, err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the API server at %s refuses a request that every signed-in user may make (%w): give the scheduler credentials, and keep the ClusterRoleBindings system:discovery and system:basic-user", s.host, err)
	case errors.As(err, &certificate):
		return fmt.Errorf("cannot trust the API server at %s (%w): correct the certificate authority in the kubeconfig", s.host, err)
	default:
		return fmt.Errorf("cannot reach the API server at %s (%w): check that it runs, and that --kubeconfig or clientConnection.kubeconfig names it", s.host, err)
	}
}

func (s *server) get(ctx context.Context, urlPath string) ([]byte, error) {
	return s.client.Discovery().RESTClient().Get().AbsPath(urlPath).SetHeader("Accept", "application/json").DoRaw(ctx)
}

// version returns the minor release whose APIs the server offers, which is lower than
// that of its binary if it emulates one.
func (s *server) version(ctx context.Context) (*version.Version, error) {
	body, err := s.get(ctx, "/version")
	if err != nil {
		return nil, s.explain(err)
	}
	var info apiversion.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return nil, s.explain(fmt.Errorf("its /version is not that of Kubernetes: %w", err))
	}
	for _, text := range []string{info.EmulationMajor + "." + info.EmulationMinor, info.Major + "." + info.Minor, info.GitVersion} {
		// Hosted clusters report such minors as "34+", which ParseGeneric accepts.
		if v, err := version.ParseGeneric(text); err == nil {
			return version.MajorMinor(v.Major(), v.Minor()), nil
		}
	}
	return nil, s.explain(fmt.Errorf("its /version names no release: gitVersion is %q", info.GitVersion))
}

// serves asks about one group version only. Full discovery would also ask Muster's own
// APIService, which is dead until this process is up.
func (s *server) serves(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	body, err := s.get(ctx, path.Join("/apis", resource.Group, resource.Version))
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, s.explain(err)
	}
	var list metav1.APIResourceList
	if err := json.Unmarshal(body, &list); err != nil {
		return false, s.explain(fmt.Errorf("reading the resources of %s: %w", resource.GroupVersion(), err))
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }), nil
}

// servesInAnyVersion reports whether the server has the resource at all.
func (s *server) servesInAnyVersion(ctx context.Context, resource schema.GroupResource) (bool, error) {
	body, err := s.get(ctx, path.Join("/apis", resource.Group))
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, s.explain(err)
	}
	var group metav1.APIGroup
	if err := json.Unmarshal(body, &group); err != nil {
		return false, s.explain(fmt.Errorf("reading the versions of %s: %w", resource.Group, err))
	}
	for _, v := range group.Versions {
		if served, err := s.serves(ctx, resource.WithVersion(v.Version)); served || err != nil {
			return served, err
		}
	}
	return false, nil
}
