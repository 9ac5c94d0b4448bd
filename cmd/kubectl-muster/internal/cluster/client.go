// Package cluster reads queues, gangs and workloads with the user's own rights.
package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// Client is a connection to one cluster.
type Client struct {
	core     kubernetes.Interface
	metadata metadata.Interface
	queues   *gentype.ClientWithList[*musterv1alpha1.Queue, *musterv1alpha1.QueueList]
	gangs    *rest.RESTClient
	// mapper is called only for kinds that are not built in, since discovery suffers when an APIService is down.
	mapper func() (meta.RESTMapper, error)
}

// New makes no request.
func New(flags genericclioptions.RESTClientGetter) (*Client, error) {
	config, err := flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	// Requests go one at a time, which is limit enough.
	config.QPS = -1

	c := &Client{mapper: flags.ToRESTMapper}
	if c.core, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	if c.metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, err
	}
	if c.gangs, err = groupClient(*config, visibilityv1alpha1.SchemeGroupVersion, visibilityv1alpha1.AddToScheme); err != nil {
		return nil, err
	}
	queues, err := groupClient(*config, musterv1alpha1.SchemeGroupVersion, musterv1alpha1.AddToScheme)
	if err != nil {
		return nil, err
	}
	c.queues = gentype.NewClientWithList("queues", queues, metav1.ParameterCodec, "",
		func() *musterv1alpha1.Queue { return &musterv1alpha1.Queue{} },
		func() *musterv1alpha1.QueueList { return &musterv1alpha1.QueueList{} })
	return c, nil
}

func groupClient(config rest.Config, version schema.GroupVersion, register func(*runtime.Scheme) error) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := register(scheme); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/apis", &version
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(&config)
}

// Names lists the objects of a resource. An empty namespace is for cluster-scoped ones.
func (c *Client) Names(ctx context.Context, resource schema.GroupVersionResource, namespace string) ([]string, error) {
	list, err := c.metadata.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	names := make([]string, len(list.Items))
	for i := range list.Items {
		names[i] = list.Items[i].Name
	}
	return names, nil
}

// Namespace returns nil if the user may not read it.
func (c *Client) Namespace(ctx context.Context, name string) *corev1.Namespace {
	namespace, err := c.core.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return namespace
}

func (c *Client) pods(ctx context.Context, namespace string, options metav1.ListOptions) (pods []*corev1.Pod, err error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.core.CoreV1().Pods(namespace).List(ctx, options)
	})
	err = pages.EachListItem(ctx, options, func(pod runtime.Object) error {
		pods = append(pods, pod.(*corev1.Pod))
		return nil
	})
	return pods, err
}
