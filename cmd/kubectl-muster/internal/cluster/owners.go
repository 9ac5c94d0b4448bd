package cluster

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
)

const (
	// getsPerKind is how many owners of a kind are fetched singly before one list fetches the rest.
	getsPerKind = 8
	// deepestOwner ends a cycle of owner references.
	deepestOwner = 8
)

// Labels by which other projects group pods.
const (
	// PodGroupLabel names a scheduler-plugins PodGroup.
	PodGroupLabel = "scheduling.x-k8s.io/pod-group"

	leaderWorkerSetLabel = "leaderworkerset.sigs.k8s.io/name"
	groupIndexLabel      = "leaderworkerset.sigs.k8s.io/group-index"
	kueueLabel           = "kueue.x-k8s.io/queue-name"
	jobSetLabel          = "jobset.sigs.k8s.io/jobset-name"
)

// owners finds what is above pods, for one question.
type owners struct {
	client metadata.Interface
	core   kubernetes.Interface
	// namespace is empty for all of them.
	namespace string
	known     map[types.UID]*metav1.PartialObjectMetadata
	misses    map[schema.GroupVersionKind]int
	groups    map[types.NamespacedName]nativeGroup
}

func (c *Client) owners(namespace string) *owners {
	return &owners{
		c.metadata, c.core, namespace,
		map[types.UID]*metav1.PartialObjectMetadata{}, map[schema.GroupVersionKind]int{}, map[types.NamespacedName]nativeGroup{},
	}
}

// above returns the object's controller, then that one's, and so on.
func (o *owners) above(ctx context.Context, object metav1.Object) []*metav1.PartialObjectMetadata {
	var chain []*metav1.PartialObjectMetadata
	for ref := metav1.GetControllerOf(object); ref != nil && len(chain) < deepestOwner; ref = metav1.GetControllerOf(chain[len(chain)-1]) {
		chain = append(chain, o.find(ctx, object.GetNamespace(), ref))
	}
	return chain
}

// find makes do with the reference if the owner cannot be read.
func (o *owners) find(ctx context.Context, namespace string, ref *metav1.OwnerReference) *metav1.PartialObjectMetadata {
	if o.known[ref.UID] == nil {
		o.fetch(ctx, namespace, ref)
	}
	if o.known[ref.UID] == nil {
		o.known[ref.UID] = &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: ref.Name, UID: ref.UID}}
	}
	owner := o.known[ref.UID]
	owner.APIVersion, owner.Kind = ref.APIVersion, ref.Kind
	return owner
}

func (o *owners) fetch(ctx context.Context, namespace string, ref *metav1.OwnerReference) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	o.misses[kind]++
	switch misses := o.misses[kind]; {
	case misses < getsPerKind:
		if owner, err := o.client.Resource(resource).Namespace(namespace).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
			o.known[owner.UID] = owner
		}
	case misses == getsPerKind:
		if list, err := o.client.Resource(resource).Namespace(o.namespace).List(ctx, metav1.ListOptions{}); err == nil {
			for i := range list.Items {
				o.known[list.Items[i].UID] = &list.Items[i]
			}
		}
	}
}

// workloadOf returns the owner whose annotations Muster reads, or nil.
func (o *owners) workloadOf(ctx context.Context, pod *corev1.Pod) *metav1.PartialObjectMetadata {
	ref := metav1.GetControllerOf(pod)
	if ref == nil || !isBuiltIn(ref.APIVersion, ref.Kind) {
		return nil
	}
	owner := o.find(ctx, pod.Namespace, ref)
	if owner.Kind != "ReplicaSet" {
		return owner
	}
	if ref := metav1.GetControllerOf(owner); ref != nil && ref.Kind == "Deployment" && isBuiltIn(ref.APIVersion, ref.Kind) {
		return o.find(ctx, pod.Namespace, ref)
	}
	// A Deployment's ReplicaSet that cannot be read still tells by its name.
	name, revision := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if revision && owner.ResourceVersion == "" {
		return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	return owner
}
