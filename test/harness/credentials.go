package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/utils/ptr"
)

// The files that the control plane reads, in the cluster's directory.
const (
	caFile                = "ca.crt"
	servingCertFile       = "serving.crt"
	servingKeyFile        = "serving.key"
	frontProxyCAFile      = "front-proxy-ca.crt"
	frontProxyCertFile    = "front-proxy.crt"
	frontProxyKeyFile     = "front-proxy.key"
	serviceAccountKeyFile = "service-account.key"
	tokensFile            = "tokens.csv"
)

const frontProxyUser = "front-proxy-client"

// writeCredentials makes the cluster's keys, and the administrator's kubeconfig and clients.
func (c *Cluster) writeCredentials(context.Context) error {
	files, err := c.makeKeys()
	if err != nil {
		return fmt.Errorf("making the cluster's keys: %w", err)
	}
	// A token, because a server that skips the look-up of the client CA can still have it reviewed.
	token := rand.Text()
	files[tokensFile] = []byte(token + ",admin,admin,system:masters\n")
	for name, content := range files {
		if err := os.WriteFile(c.path(name), content, 0o600); err != nil {
			return err
		}
	}
	if c.apiServerPort, err = FreePort(); err != nil {
		return err
	}
	c.Config = &rest.Config{
		Host:            "https://" + address(c.apiServerPort),
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.authority.pem},
		QPS:             -1,
	}
	c.Kubeconfig = c.path("kubeconfig")
	if err := clientcmd.WriteToFile(c.kubeconfig(&clientcmdapi.AuthInfo{Token: token}), c.Kubeconfig); err != nil {
		return err
	}
	return c.connect()
}

func (c *Cluster) makeKeys() (_ map[string][]byte, err error) {
	if c.authority, err = newAuthority("muster-sandbox"); err != nil {
		return nil, err
	}
	serving, err := c.authority.issue("muster-sandbox-server")
	if err != nil {
		return nil, err
	}
	proxyAuthority, err := newAuthority("muster-sandbox-front-proxy")
	if err != nil {
		return nil, err
	}
	proxy, err := proxyAuthority.issue(frontProxyUser)
	if err != nil {
		return nil, err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	return map[string][]byte{
		caFile: c.authority.pem, servingCertFile: serving.certificate, servingKeyFile: serving.key,
		frontProxyCAFile: proxyAuthority.pem, frontProxyCertFile: proxy.certificate, frontProxyKeyFile: proxy.key,
		serviceAccountKeyFile: signingKey,
	}, err
}

func (c *Cluster) connect() (err error) {
	protobuf := rest.CopyConfig(c.Config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	protobuf.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if c.Client, err = kubernetes.NewForConfig(protobuf); err != nil {
		return err
	}
	if c.Dynamic, err = dynamic.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Queues, err = NewQueueClient(c.Config)
	return err
}

// ServingCertificate returns the paths of a certificate and key for a server on loopback, such as a proxy
// in front of the API server. The cluster's kubeconfigs trust it.
func (c *Cluster) ServingCertificate() (certFile, keyFile string) {
	return c.path(servingCertFile), c.path(servingKeyFile)
}

// KubeconfigForUser returns the path of a kubeconfig with a client certificate. The user has no rights
// until RBAC grants some.
func (c *Cluster) KubeconfigForUser(name string, groups ...string) (string, error) {
	pair, err := c.authority.issue(name, groups...)
	if err != nil {
		return "", err
	}
	return c.writeKubeconfig(&clientcmdapi.AuthInfo{ClientCertificateData: pair.certificate, ClientKeyData: pair.key})
}

// KubeconfigForServiceAccount returns the path of a kubeconfig with a token of a ServiceAccount that exists.
func (c *Cluster) KubeconfigForServiceAccount(ctx context.Context, namespace, name string) (string, error) {
	const day = 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To[int64](day)}}
	request, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("requesting a token for ServiceAccount %s/%s: %w", namespace, name, err)
	}
	return c.writeKubeconfig(&clientcmdapi.AuthInfo{Token: request.Status.Token})
}

func (c *Cluster) writeKubeconfig(user *clientcmdapi.AuthInfo) (string, error) {
	content, err := clientcmd.Write(c.kubeconfig(user))
	if err != nil {
		return "", err
	}
	return c.WriteFile("kubeconfig-*", content)
}

func (c *Cluster) kubeconfig(user *clientcmdapi.AuthInfo) clientcmdapi.Config {
	const name = "muster-sandbox"
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: c.Config.Host, CertificateAuthorityData: c.authority.pem}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}
