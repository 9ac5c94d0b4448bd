package harness

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"muster.dev/muster/apis/v1alpha1"
)

// QueueClient is a typed client for Queues, with the methods of a generated one.
type QueueClient = gentype.ClientWithList[*v1alpha1.Queue, *v1alpha1.QueueList]

// NewQueueClient returns a client for Queues.
func NewQueueClient(config *rest.Config) (*QueueClient, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath = "/apis"
	config.GroupVersion = &v1alpha1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return gentype.NewClientWithList("queues", client, runtime.NewParameterCodec(scheme), "",
		func() *v1alpha1.Queue { return &v1alpha1.Queue{} },
		func() *v1alpha1.QueueList { return &v1alpha1.QueueList{} },
	), nil
}
