package apiclient

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/workload"
)

// Custom is what a typed client of custom resources is made from.
type Custom struct {
	Client     rest.Interface
	Parameters runtime.ParameterCodec
}

// NewCustom is for one version of an API group, whose types register adds to a scheme.
func NewCustom(config *rest.Config, version schema.GroupVersion, register func(*runtime.Scheme) error) (*Custom, error) {
	scheme := runtime.NewScheme()
	if err := register(scheme); err != nil {
		return nil, err
	}
	config = rest.AddUserAgent(rest.CopyConfig(config), "muster")
	config.APIPath, config.GroupVersion = "/apis", &version
	// JSON is the only format that custom resources have.
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	return &Custom{client, runtime.NewParameterCodec(scheme)}, err
}

// Queues is the client of Queues.
type Queues = gentype.ClientWithList[*v1alpha1.Queue, *v1alpha1.QueueList]

// NewQueues makes no request.
func NewQueues(config *rest.Config) (*Queues, error) {
	api, err := NewCustom(config, v1alpha1.SchemeGroupVersion, v1alpha1.AddToScheme)
	if err != nil {
		return nil, err
	}
	return gentype.NewClientWithList("queues", api.Client, api.Parameters, "",
		func() *v1alpha1.Queue { return &v1alpha1.Queue{} }, func() *v1alpha1.QueueList { return &v1alpha1.QueueList{} }), nil
}

// PodGroups is the client of scheduler-plugins' kind of PodGroup.
type PodGroups struct{ api *Custom }

// NewPodGroups makes no request, so the cluster need not serve them yet.
func NewPodGroups(config *rest.Config) (PodGroups, error) {
	api, err := NewCustom(config, coscheduling.SchemeGroupVersion, workload.AddOperatorGroups)
	return PodGroups{api}, err
}

// In narrows the client to a namespace.
func (g PodGroups) In(namespace string) *gentype.ClientWithList[*workload.OperatorGroup, *workload.OperatorGroupList] {
	return gentype.NewClientWithList("podgroups", g.api.Client, g.api.Parameters, namespace,
		func() *workload.OperatorGroup { return &workload.OperatorGroup{} }, func() *workload.OperatorGroupList { return &workload.OperatorGroupList{} })
}

// ListWatcher is the part of a typed client that an informer needs.
type ListWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// NewInformer returns an informer that is not started, and never resyncs.
func NewInformer[L runtime.Object](client ListWatcher[L], example runtime.Object) cache.SharedIndexInformer {
	return cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: client.Watch,
	}, example, 0, cache.Indexers{})
}
