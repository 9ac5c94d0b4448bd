// Command test-operators runs one real operator for the tests and the sandbox: LeaderWorkerSet's, JobSet's or the MPI operator.
//
// The controllers, webhooks and manifests are those of the operators' Go modules. Only their mains are replaced,
// since those listen on all interfaces and expect to run in a pod. This one listens on one port of loopback.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

const loopback = "127.0.0.1"

// operator is what one operator adds to a cluster.
type operator struct {
	addToScheme func(*runtime.Scheme) error
	crds        []moduleFile
	// webhooks is a directory for kustomize. It is nil if the operator has no webhook.
	webhooks *moduleFile
	setUp    func(context.Context, ctrl.Manager) error
}

// options are the command line.
type options struct {
	kubeconfig, certDir, certName, keyName string
	port                                   int
	gangScheduler                          string
}

func main() {
	var o options
	flags := pflag.NewFlagSet("test-operators leaderworkerset|jobset|mpi", pflag.ExitOnError)
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "an administrator's kubeconfig")
	flags.IntVar(&o.port, "port", 0, "the port on loopback for the webhooks and /readyz")
	flags.StringVar(&o.certDir, "cert-dir", "", "the directory of a certificate that the cluster's authority has signed")
	flags.StringVar(&o.certName, "cert-name", "", "the certificate's file there")
	flags.StringVar(&o.keyName, "key-name", "", "the key's file there")
	flags.StringVar(&o.gangScheduler, "gang-scheduling", "", "the MPI operator's flag: the scheduler for which it creates PodGroups")
	_ = flags.Parse(os.Args[1:]) // It exits on an error.

	ctrl.SetLogger(klog.Background())
	if err := o.run(ctrl.SetupSignalHandler(), flags.Arg(0)); err != nil {
		fmt.Fprintln(os.Stderr, filepath.Base(os.Args[0])+":", err)
		os.Exit(1)
	}
}

func (o *options) run(ctx context.Context, name string) error {
	op, known := map[string]operator{"leaderworkerset": leaderWorkerSet(), "jobset": jobSet(), "mpi": mpi(o.gangScheduler)}[name]
	if !known {
		return fmt.Errorf("the operator is %q, and must be leaderworkerset, jobset or mpi", name)
	}
	if o.kubeconfig == "" || o.port <= 0 {
		return errors.New("--kubeconfig and --port are required")
	}
	if err := op.addToScheme(scheme.Scheme); err != nil {
		return err
	}
	manager, err := o.newManager()
	if err != nil {
		return err
	}
	if err := op.install(ctx, manager.GetConfig(), o.port); err != nil {
		return err
	}
	if err := op.setUp(ctx, manager); err != nil {
		return err
	}
	manager.GetWebhookServer().Register("/readyz", healthz.CheckHandler{Checker: func(*http.Request) error {
		select {
		case <-manager.Elected():
			return nil
		default:
			return errors.New("the caches are not filled yet")
		}
	}})
	return manager.Start(ctx)
}

func (o *options) newManager() (ctrl.Manager, error) {
	config, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return ctrl.NewManager(config, ctrl.Options{
		// The default is a port on all interfaces. Health and profiling are off unless they are given one.
		Metrics: metrics.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{
			Host: loopback, Port: o.port, CertDir: o.certDir, CertName: o.certName, KeyName: o.keyName,
		}),
	})
}
