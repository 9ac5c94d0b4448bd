package scheduler

import (
	"cmp"
	"context"
	"time"

	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/cache"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/composite"
)

// discoveryPeriod is how often a PodGroup API that is missing is looked for.
const discoveryPeriod = 3 * time.Second

// podGroups watches both kinds of PodGroup once the cluster serves them.
type podGroups struct {
	driver *Driver
	client apiclient.PodGroups
	// discovered is closed once those that the cluster served at the start are cached.
	discovered chan struct{}
}

func (g *podGroups) discover(ctx context.Context) {
	d := g.driver
	missing := map[schema.GroupVersion]func() error{
		coscheduling.SchemeGroupVersion: func() error {
			informer := apiclient.NewInformer(g.client.In(metav1.NamespaceAll), &workload.OperatorGroup{})
			return g.start(ctx, informer, &d.owners.CoschedulingGroups, workload.CoschedulingKey)
		},
		schedulingv1beta1.SchemeGroupVersion: func() error {
			informer := apiclient.NewInformer(d.writer.SchedulingV1beta1().PodGroups(metav1.NamespaceAll), &schedulingv1beta1.PodGroup{})
			if err := informer.AddIndexers(composite.Indexers); err != nil {
				return err
			}
			return g.start(ctx, informer, &d.owners.NativeGroups, workload.NativeKey)
		},
	}
	look := func(context.Context) error {
		for version, start := range missing {
			served, err := discovery.IsResourceEnabled(d.writer.Discovery(), version.WithResource("podgroups"))
			if served {
				delete(missing, version)
				err = start()
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	for first := true; len(missing) > 0 && (first || apiclient.Sleep(ctx, discoveryPeriod)); first = false {
		if err := apiclient.Insist(ctx, look); err != nil && ctx.Err() == nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot find out whether the cluster serves PodGroups")
		}
		if first {
			close(g.discovered)
		}
	}
}

func (g *podGroups) start(ctx context.Context, informer cache.SharedIndexInformer, store *cache.Indexer, gang func(namespace, name string) cluster.GangKey) error {
	d := g.driver
	d.update(func() {
		*store = informer.GetIndexer()
		d.rereadAll()
	})
	registration, err := handleEvents(d, informer, func(before, after metav1.Object) {
		group := cmp.Or(after, before)
		key := gang(group.GetNamespace(), group.GetName())
		if d.state.Redescribe(key); !workload.IsCoscheduling(key) {
			d.rereadDependents(workload.GroupName(key.Namespace, key.Name))
		}
		if composite.ParentOf(group) != "" {
			d.treeChanged(before, after)
		}
		d.writes.GangChanged(key)
	})
	if err == nil {
		go informer.RunWithContext(ctx)
		cache.WaitForCacheSync(ctx.Done(), registration.HasSynced)
	}
	return err
}
