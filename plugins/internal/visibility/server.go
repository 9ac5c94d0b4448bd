// Package visibility serves the board, the record and what-if questions as the API group visibility.muster.dev, which changes nothing.
// Every replica serves it. One that does not lead checks the caller and passes the request on to the leader.
package visibility

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	apiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/util/compatibility"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"muster.dev/muster/internal/apiservice"
	"muster.dev/muster/plugins/internal/board"
)

const (
	// serverName is the name in every replica's certificate, whatever its address.
	serverName      = "muster-visibility"
	shutdownTimeout = 2 * time.Second
)

// Config is what the server takes from the scheduler.
type Config struct {
	Board       *board.Board
	Record      Record
	Desk        Desk
	Namespaces  corelisters.NamespaceLister
	BindAddress net.IP
	Port        int
	// Authentication and Authorization are kube-scheduler's own, which delegate to the API server.
	Authentication *apiserver.AuthenticationInfo
	Authorization  *apiserver.AuthorizationInfo
	// Client is this replica's identity, towards the API server and towards the leader.
	Client *rest.Config
	// Lease is the election's lease. It is nil without leader election.
	Lease *types.NamespacedName
	// AdvertiseAddress is the host at which other replicas reach this one.
	// It defaults to BindAddress, or to $POD_IP when that is unspecified.
	AdvertiseAddress string
}

// Run serves until ctx ends. It returns at once if it cannot listen.
func Run(ctx context.Context, cfg Config) error {
	if cfg.Authentication == nil || cfg.Authentication.Authenticator == nil ||
		cfg.Authorization == nil || cfg.Authorization.Authorizer == nil {
		return errors.New("the visibility API needs the authentication that --secure-port=0 turns off: give --secure-port a port")
	}
	address := net.TCPAddr{IP: cfg.BindAddress, Port: cfg.Port}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return listenError(cfg.Port, err)
	}
	if err := serve(ctx, cfg, listener); err != nil {
		_ = listener.Close()
		return fmt.Errorf("visibility API: %w", err)
	}
	return nil
}

func listenError(port int, err error) error {
	if port == apiservice.KubeletPort && errors.Is(err, syscall.EADDRINUSE) {
		err = fmt.Errorf("%w; with hostNetwork or on EKS Fargate the kubelet has that port: set the chart's visibility.port to another", err)
	}
	return fmt.Errorf("cannot serve the visibility API on --visibility-port=%d: %w", port, err)
}

func serve(ctx context.Context, cfg Config, listener net.Listener) error {
	certificate, err := selfSigned()
	if err != nil {
		return err
	}
	config := serverConfig(cfg, listener, certificate)

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var replicas *directory
	if cfg.Lease != nil {
		if replicas, err = newDirectory(cfg, ownEndpoint(ctx, cfg, listener, certificate)); err != nil {
			return err
		}
		background.Go(func() { replicas.announceWhileLeading(ctx, cfg.Board) })
	}
	config.BuildHandlerChainFunc = func(handler http.Handler, c *apiserver.Config) http.Handler {
		if replicas != nil {
			handler = &relay{board: cfg.Board, replicas: replicas, local: handler}
		}
		return apiserver.DefaultBuildHandlerChain(&gate{authorizer: cfg.Authorization.Authorizer, next: handler, callers: lru.New(maxCallers)}, c)
	}

	gangs := &gangStorage{board: cfg.Board, pages: newPager(clock.RealClock{})}
	background.Go(func() { wait.Until(gangs.pages.expire, pinLife/4, ctx.Done()) })

	server, err := config.Complete(nil).New(serverName, apiserver.NewEmptyDelegate())
	if err != nil {
		return err
	}
	server.ShutdownTimeout = shutdownTimeout
	if err := server.InstallAPIGroup(apiGroup(gangs, cfg)); err != nil {
		return err
	}
	return server.PrepareRun().RunWithContext(ctx)
}

func serverConfig(cfg Config, listener net.Listener, certificate dynamiccertificates.CertKeyContentProvider) *apiserver.Config {
	config := apiserver.NewConfig(codecs)
	config.SecureServing = &apiserver.SecureServingInfo{Listener: listener, Cert: certificate, ClientCA: anyClientCA{}}
	config.ExternalAddress = net.JoinHostPort(serverName, strconv.Itoa(cfg.Port))
	config.Authentication = *cfg.Authentication
	config.Authorization = *cfg.Authorization
	config.MaxRequestBodyBytes = maxRequestBytes
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.OpenAPIConfig, config.OpenAPIV3Config = openAPIConfigs()
	// Required but never used. With no token in it, the server grants no loopback privilege.
	config.LoopbackClientConfig = &rest.Config{}
	// The scheduler's port has these. Metrics here would add an API server's series to its registry.
	config.EnableMetrics, config.EnableProfiling = false, false
	return config
}

// selfSigned takes an elliptic key, since making an RSA key would hold up the first binds.
func selfSigned() (dynamiccertificates.CertKeyContentProvider, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making a serving key: %w", err)
	}
	// Another replica's clock may be behind.
	certificate, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: serverName, NotBefore: time.Now().Add(-time.Hour)}, key)
	if err != nil {
		return nil, fmt.Errorf("making a serving certificate: %w", err)
	}
	certificatePEM, certificateErr := certutil.EncodeCertificates(certificate)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		return nil, fmt.Errorf("encoding a serving certificate: %w", err)
	}
	return dynamiccertificates.NewStaticCertKeyContent(serverName, certificatePEM, keyPEM)
}

// anyClientCA makes the handshake ask for a client certificate without naming an issuer.
// It trusts nobody: the authenticator verifies the certificate, against the scheduler's CAs.
type anyClientCA struct{}

func (anyClientCA) Name() string                              { return "any-client-ca" }
func (anyClientCA) CurrentCABundleContent() []byte            { return nil }
func (anyClientCA) VerifyOptions() (x509.VerifyOptions, bool) { return x509.VerifyOptions{}, false }
func (anyClientCA) AddListener(dynamiccertificates.Listener)  {}
