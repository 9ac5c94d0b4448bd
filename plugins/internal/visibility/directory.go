package visibility

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"muster.dev/muster/plugins/internal/board"
)

const (
	leaseSuffix           = "-visibility"
	addressAnnotation     = "visibility.muster.dev/address"
	certificateAnnotation = "visibility.muster.dev/certificate"

	// leadPoll is how soon a new leader announces itself, and announcePeriod how soon it repairs the announcement.
	leadPoll       = 100 * time.Millisecond
	announcePeriod = 5 * time.Second
	// lookupLife is how long a follower goes by the announcement it last read.
	lookupLife   = time.Second
	leaseTimeout = 3 * time.Second
	dialTimeout  = 2 * time.Second
)

// endpoint is where a replica serves, and the certificate that proves it is that replica.
type endpoint struct {
	address, certificate string
}

func ownEndpoint(ctx context.Context, cfg Config, listener net.Listener, serving dynamiccertificates.CertKeyContentProvider) endpoint {
	certificate, _ := serving.CurrentCertKeyContent()
	host := advertisedHost(cfg)
	if host == "" {
		klog.FromContext(ctx).Info("Other replicas cannot list gangs while this one leads: set --visibility-advertise-address or $POD_IP")
		return endpoint{certificate: string(certificate)}
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String()) // A TCP address always has a port.
	return endpoint{net.JoinHostPort(host, port), string(certificate)}
}

func advertisedHost(cfg Config) string {
	switch {
	case cfg.AdvertiseAddress != "":
		return cfg.AdvertiseAddress
	case cfg.BindAddress != nil && !cfg.BindAddress.IsUnspecified():
		return cfg.BindAddress.String()
	default:
		return os.Getenv("POD_IP")
	}
}

func announcedIn(lease *coordinationv1.Lease) endpoint {
	return endpoint{lease.Annotations[addressAnnotation], lease.Annotations[certificateAnnotation]}
}

// directory is how replicas find their leader: it announces its endpoint in a Lease beside the election's.
// Followers present their credentials there, so only those who may take the election's Lease should write this one.
type directory struct {
	self     endpoint
	identity *rest.Config
	leases   coordinationclient.LeaseInterface
	lease    types.NamespacedName

	mu sync.Mutex
	// leader is the last endpoint read, or nil. err is why it is nil.
	leader *peer
	err    error
	readAt time.Time
}

// peer is a connection to another replica.
type peer struct {
	endpoint
	transport http.RoundTripper
}

func newDirectory(cfg Config, self endpoint) (*directory, error) {
	client, err := coordinationclient.NewForConfig(cfg.Client)
	if err != nil {
		return nil, err
	}
	lease := types.NamespacedName{Namespace: cfg.Lease.Namespace, Name: cfg.Lease.Name + leaseSuffix}
	return &directory{self: self, identity: cfg.Client, leases: client.Leases(lease.Namespace), lease: lease}, nil
}

// announceWhileLeading takes a snapshot on the board as the sign that this replica leads.
func (d *directory) announceWhileLeading(ctx context.Context, b *board.Board) {
	var due time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if b.Latest() == nil || time.Now().Before(due) {
			return
		}
		due = time.Now().Add(announcePeriod)
		if err := d.announce(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot tell the other replicas where to list gangs", "lease", d.lease)
		}
	}, leadPoll)
}

func (d *directory) announce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	lease, err := d.leases.Get(ctx, d.lease.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: d.lease.Name}}
		_, err = d.leases.Create(ctx, d.signed(lease), metav1.CreateOptions{})
	case err == nil && announcedIn(lease) != d.self:
		_, err = d.leases.Update(ctx, d.signed(lease), metav1.UpdateOptions{})
	}
	return err
}

func (d *directory) signed(lease *coordinationv1.Lease) *coordinationv1.Lease {
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, addressAnnotation, d.self.address)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, certificateAnnotation, d.self.certificate)
	lease.Spec.HolderIdentity = &d.self.address
	return lease
}

// findLeader keeps to the leader it knows while the Lease cannot be read.
func (d *directory) findLeader(ctx context.Context) (*peer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.readAt) > lookupLife {
		// Other callers share this answer, so it must not fail because one of them left.
		d.err = d.readLeader(context.WithoutCancel(ctx))
		d.readAt = time.Now()
	}
	if d.leader == nil {
		return nil, d.err
	}
	return d.leader, nil
}

func (d *directory) readLeader(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	lease, err := d.leases.Get(ctx, d.lease.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return errors.New("no replica leads yet, or the leader is still reading the cluster's state")
	}
	if err != nil {
		return fmt.Errorf("this replica cannot read the Lease %s to find the leader: %w", d.lease, err)
	}
	announced := announcedIn(lease)
	if d.leader != nil {
		if d.leader.endpoint == announced {
			return nil
		}
		utilnet.CloseIdleConnectionsFor(d.leader.transport)
	}
	d.leader, err = d.connect(announced)
	return err
}

// connect trusts only the announced certificate, and presents this replica's own credentials.
func (d *directory) connect(to endpoint) (*peer, error) {
	if to.address == "" || to.certificate == "" {
		return nil, fmt.Errorf("the Lease %s has no address or no certificate: start the leader with --visibility-advertise-address or $POD_IP", d.lease)
	}
	config := rest.CopyConfig(d.identity)
	config.Insecure, config.ServerName = false, serverName
	config.CAFile, config.CAData = "", []byte(to.certificate)
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	// A proxy that leads to the API server need not lead to a pod.
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to the leader named in the Lease %s: %w", d.lease, err)
	}
	return &peer{to, transport}, nil
}
