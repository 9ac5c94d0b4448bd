package foresee

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/composite"
)

func newCache(indexers cache.Indexers) cache.Indexer {
	return cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexers)
}

// put cannot fail for an object that has metadata.
func put(store cache.Store, object metav1.Object) { _ = store.Add(object) }

// owners has the manifests' objects. Of those that exist it has only what a manifest can refer to by name.
func (m *Manifests) owners(actual *workload.Owners) *workload.Owners {
	optional := optional{actual, map[schema.GroupVersionResource]cache.Indexer{workload.ClaimTemplates: newCache(nil), operator.Revisions: nil}}
	o := &workload.Owners{
		Namespaces: newCache(nil), Deployments: newCache(nil), StatefulSets: newCache(nil), DaemonSets: newCache(nil),
		ReplicaSets: newCache(workload.ReplicaSetIndexers), Jobs: newCache(workload.JobIndexers),
		CoschedulingGroups: actual.CoschedulingGroups, NativeGroups: actual.NativeGroups, Queues: actual.Queues,
		Profiles: actual.Profiles, Kinds: m.kinds, Optional: optional, Scales: m.scales, Siblings: composite.Siblings{},
	}
	if actual.Devices != nil {
		o.Devices = devices{actual.Devices, m.claims}
	}
	for name, spec := range m.templates {
		put(optional.own[workload.ClaimTemplates], &resourcev1.ResourceClaimTemplate{
			ObjectMeta: metav1.ObjectMeta{Namespace: m.namespace, Name: name}, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: *spec},
		})
	}
	put(o.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: m.namespace, Labels: map[string]string{corev1.LabelMetadataName: m.namespace}}})
	for _, object := range m.objects {
		put(m.cacheFor(object, o, optional), object)
	}
	// Its labels decide which queues it may use, so no manifest may stand in for one that exists.
	if namespace, exists := workload.Named[*corev1.Namespace](actual.Namespaces, "", m.namespace); exists {
		put(o.Namespaces, namespace)
	}
	return o
}

func (m *Manifests) cacheFor(object metav1.Object, o *workload.Owners, optional optional) cache.Store {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return o.Deployments
	case *appsv1.ReplicaSet:
		return o.ReplicaSets
	case *appsv1.StatefulSet:
		return o.StatefulSets
	case *appsv1.DaemonSet:
		return o.DaemonSets
	case *batchv1.Job:
		return o.Jobs
	case *workload.OperatorGroup:
		o.CoschedulingGroups = m.copyOnce(o.CoschedulingGroups, optional.actual.CoschedulingGroups)
		return o.CoschedulingGroups
	case *schedulingv1beta1.PodGroup:
		o.NativeGroups = m.copyOnce(o.NativeGroups, optional.actual.NativeGroups)
		return o.NativeGroups
	case *schedulingv1alpha3.CompositePodGroup:
		optional.own[composite.Resource] = m.copyOnce(optional.Cache(composite.Resource), optional.actual.CacheOf(composite.Resource))
		return optional.own[composite.Resource]
	case *operator.Object:
		if optional.own[object.Kind.Resource] == nil {
			optional.own[object.Kind.Resource] = newCache(nil)
		}
		return optional.own[object.Kind.Resource]
	}
	return o.Namespaces
}

// copyOnce returns a cache that may be written to, with the namespace's groups.
func (m *Manifests) copyOnce(current, actual cache.Indexer) cache.Indexer {
	if current != actual {
		return current
	}
	copied := newCache(composite.Indexers)
	if actual != nil {
		for _, item := range actual.List() {
			if group := item.(metav1.Object); group.GetNamespace() == m.namespace {
				put(copied, group)
			}
		}
	}
	return copied
}

// optional never has the scheduler look for a resource, or remember a gang.
type optional struct {
	actual *workload.Owners
	own    map[schema.GroupVersionResource]cache.Indexer
}

func (o optional) Cache(resource schema.GroupVersionResource) cache.Indexer {
	if own, has := o.own[resource]; has {
		return own
	}
	return o.actual.CacheOf(resource)
}

func (optional) Unavailable(schema.GroupVersionResource, cluster.GangKey) bool { return true }

type scales map[types.UID]int

func (s scales) Read(_ cluster.GangKey, owner *metav1.OwnerReference, _ int) workload.Scale {
	return workload.Scale{Replicas: s[owner.UID]}
}

// devices knows the manifests' ResourceClaims too.
type devices struct {
	actual workload.Devices
	claims map[string]*resourcev1.ResourceClaimSpec
}

func (d devices) ReadTemplate(spec *cluster.PodSpec, templates, _ map[string]*resourcev1.ResourceClaimSpec) error {
	return d.actual.ReadTemplate(spec, templates, d.claims)
}
