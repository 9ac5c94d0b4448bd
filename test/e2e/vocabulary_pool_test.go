package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"muster.dev/muster/test/harness"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	// Tests mostly wait, so more of them run at once than there are cores. Each needs a control plane.
	if err := flag.Set("test.parallel", strconv.Itoa(min(runtime.GOMAXPROCS(0)+3, 8))); err != nil {
		panic(err)
	}
	code := m.Run()
	for _, p := range pool.idle {
		if err := p.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// pool keeps control planes between tests, since starting one costs more than most tests do.
var pool struct {
	sync.Mutex
	idle []*plane
}

// plane is a control plane that one test has to itself at a time.
type plane struct {
	*harness.Cluster
	objects metadata.Interface
	// builtIn are the objects that it had when it was new.
	builtIn sets.Set[types.UID]
}

// swept is what a test may leave behind, owners before what they own. Namespaces stay, empty: each test has new ones.
var swept = []string{
	"validatingadmissionpolicybindings.v1.admissionregistration.k8s.io",
	"validatingadmissionpolicies.v1.admissionregistration.k8s.io",
	"cronjobs.v1.batch", "jobs.v1.batch",
	"deployments.v1.apps", "replicasets.v1.apps", "statefulsets.v1.apps", "daemonsets.v1.apps",
	"pods.v1.", "poddisruptionbudgets.v1.policy", "resourcequotas.v1.",
	"persistentvolumeclaims.v1.", "persistentvolumes.v1.", "storageclasses.v1.storage.k8s.io", "csinodes.v1.storage.k8s.io",
	"resourceclaims.v1.resource.k8s.io", "resourceslices.v1.resource.k8s.io", "deviceclasses.v1.resource.k8s.io",
	"runtimeclasses.v1.node.k8s.io", "clusterrolebindings.v1.rbac.authorization.k8s.io", "leases.v1.coordination.k8s.io",
	"nodes.v1.", "queues.v1alpha1.muster.dev", "customresourcedefinitions.v1.apiextensions.k8s.io",
}

// sweptWithOperators go before swept, on a plane that has the operators.
var sweptWithOperators = []string{"leaderworkersets.v1.leaderworkerset.x-k8s.io", "jobsets.v1alpha2.jobset.x-k8s.io", "mpijobs.v2beta1.kubeflow.org"}

func (p *plane) hasOperators() bool { return len(p.Operators) > 0 }

func borrowPlane(ctx context.Context, operators bool) (*plane, error) {
	pool.Lock()
	if i := slices.IndexFunc(pool.idle, func(p *plane) bool { return p.hasOperators() == operators }); i >= 0 {
		defer pool.Unlock()
		p := pool.idle[i]
		pool.idle = slices.Delete(pool.idle, i, i+1)
		return p, nil
	}
	pool.Unlock()

	started, err := harness.Start(ctx, harness.Options{Operators: operators})
	if err != nil {
		return nil, err
	}
	p := &plane{Cluster: started, objects: metadata.NewForConfigOrDie(started.Config), builtIn: sets.New[types.UID]()}
	err = p.each(ctx, func(_ schema.GroupVersionResource, object *metav1.PartialObjectMetadata) error {
		p.builtIn.Insert(object.UID)
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return p, nil
}

// giveBack returns the plane to the pool as good as new, or else stops it.
func (p *plane) giveBack() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	p.StopSchedulers()
	forgotten := p.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: recordLabel})
	if err := errors.Join(forgotten, p.UnregisterVisibility(ctx), wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, p.sweep)); err != nil {
		return p.Stop()
	}
	pool.Lock()
	defer pool.Unlock()
	pool.idle = append(pool.idle, p)
	return nil
}

// sweep deletes what tests have made, and reports whether there was nothing.
func (p *plane) sweep(ctx context.Context) (clean bool, err error) {
	clean = true
	err = p.each(ctx, func(resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata) error {
		if p.builtIn.Has(object.UID) {
			return nil
		}
		clean = false
		client := p.objects.Resource(resource).Namespace(object.Namespace)
		err := client.Delete(ctx, object.Name, metav1.DeleteOptions{
			GracePeriodSeconds: ptr.To[int64](0), PropagationPolicy: ptr.To(metav1.DeletePropagationBackground),
		})
		// A CRD's finalizer is what removes its objects.
		if err == nil && len(object.Finalizers) > 0 && !slices.Contains(object.Finalizers, "customresourcecleanup.apiextensions.k8s.io") {
			_, err = client.Patch(ctx, object.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		}
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			return nil
		}
		return err
	})
	return clean, err
}

func (p *plane) each(ctx context.Context, visit func(schema.GroupVersionResource, *metav1.PartialObjectMetadata) error) error {
	names := swept
	if p.hasOperators() {
		names = slices.Concat(sweptWithOperators, swept)
	}
	for _, name := range names {
		resource, _ := schema.ParseResourceArg(name)
		list, err := p.objects.Resource(*resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("listing %s: %w", name, err)
		}
		for i := range list.Items {
			if err := visit(*resource, &list.Items[i]); err != nil {
				return err
			}
		}
	}
	return nil
}
