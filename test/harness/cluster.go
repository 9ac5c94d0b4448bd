// Package harness runs a real Kubernetes control plane on loopback, with simulated nodes and Muster.
//
// It is test support, shared by the tests, the benchmarks and muster-sandbox, and comes with no
// compatibility promise.
//
// etcd, kube-apiserver and kube-controller-manager run as child processes of the caller. They are hidden
// subcommands of muster-sandbox, so a test links only client-go; `make build` has to come first.
package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Options describe a cluster. The zero value is a full control plane with Muster's CRDs and a kubelet.
type Options struct {
	// Bin holds muster-sandbox and muster-scheduler. It defaults to $MUSTER_BIN, then to the checkout's bin/.
	Bin string
	// KubernetesBin holds a kube-apiserver and a kube-controller-manager to run in place of the built-in ones.
	// It defaults to $MUSTER_KUBERNETES_BIN.
	KubernetesBin string
	// APIServerArgs and ControllerManagerArgs come after the harness's own flags, and so override them.
	APIServerArgs, ControllerManagerArgs []string
	// NativePodGroups turns on GenericWorkload and serves scheduling.k8s.io/v1beta1.
	NativePodGroups bool
	// NoControllers leaves out kube-controller-manager.
	NoControllers bool
	// NoKubelet leaves bound pods Pending, and deleted ones terminating.
	NoKubelet bool
	// RealKubelets gives each node Kubernetes' own kubelet over a fake container runtime, and runs the node
	// lifecycle controller. It needs Linux and `make bin/test-kubelet`.
	RealKubelets bool
	// Operators runs the real LeaderWorkerSet, JobSet and MPI operator. It needs `make bin/test-operators`.
	Operators bool
	// MPIPodGroups has that MPI operator create a scheduling.x-k8s.io PodGroup for each MPIJob.
	MPIPodGroups bool
	// NoCRDs leaves out Muster's CRDs.
	NoCRDs bool
}

// Cluster is a running control plane. Its clients are administrators, and have no rate limit.
type Cluster struct {
	// Dir holds the cluster's data, certificates and logs until Stop.
	Dir string
	// Kubeconfig is the path of an administrator's kubeconfig, which has a bearer token.
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	Queues     *QueueClient
	// APIServer can be killed and restarted; it keeps its port and its data.
	APIServer *Process
	// Operators is empty unless the options ask for them.
	Operators []*Process

	options       Options
	authority     *authority
	apiServerPort int
	stopKubelet   func()

	mu        sync.Mutex
	processes []*Process
}

// Start returns a cluster that is ready for use. The context bounds the start only: the cluster runs
// until Stop, or until this process dies.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if options.KubernetesBin == "" {
		options.KubernetesBin = os.Getenv("MUSTER_KUBERNETES_BIN")
	}
	dir, err := dataDir()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, options: options, stopKubelet: func() {}}
	for _, step := range []func(context.Context) error{
		c.writeCredentials, c.startAPIServer, c.installCRDs, c.startOperators, c.startControllers, c.startKubelet,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, c.Stop())
		}
	}
	return c, nil
}

// Stop kills every process of the cluster, schedulers included, and removes its directory.
func (c *Cluster) Stop() error {
	c.stopKubelet()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	return os.RemoveAll(c.Dir)
}

// WriteFile puts a new file into the cluster's directory and returns its path. A "*" in the name is
// replaced, as by os.CreateTemp.
func (c *Cluster) WriteFile(name string, content []byte) (string, error) {
	f, err := os.CreateTemp(c.Dir, name)
	if err != nil {
		return "", err
	}
	_, err = f.Write(content)
	return f.Name(), errors.Join(err, f.Close())
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

// dataDir prefers memory to disk.
func dataDir() (string, error) {
	const pattern = "muster-sandbox-"
	if dir, err := os.MkdirTemp("/dev/shm", pattern); err == nil {
		return dir, nil
	}
	dir, err := os.MkdirTemp("", pattern)
	if err != nil {
		return "", fmt.Errorf("creating the cluster's directory: %w", err)
	}
	return dir, nil
}
