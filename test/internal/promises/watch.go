package promises

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	coschedulingv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
)

// source is one watched resource.
type source struct {
	client   rest.Interface
	resource string
	example  runtime.Object
}

func (o *Observer) watch(ctx context.Context, config *rest.Config) error {
	sources, err := o.connect(config)
	if err != nil {
		return err
	}
	// Reflectors would log each retry: for a kind that is not installed, and while the API server restarts.
	ctx = logr.NewContext(ctx, logr.Discard())
	var awaited []*recorder
	for _, s := range sources {
		err := s.client.Get().Resource(s.resource).Param("limit", "1").Do(ctx).Error()
		r := &recorder{observer: o, example: s.example, listed: make(chan struct{})}
		if err == nil {
			awaited = append(awaited, r)
		} else if !apierrors.IsNotFound(err) {
			return fmt.Errorf("listing %s: %w", s.resource, err)
		}
		all := cache.NewFilteredListWatchFromClient(s.client, s.resource, metav1.NamespaceAll, func(options *metav1.ListOptions) {
			options.LabelSelector = o.history.LabelSelector
		})
		go cache.NewReflector(all, s.example, r, 0).RunWithContext(ctx)
	}
	for _, r := range awaited {
		select {
		case <-r.listed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (o *Observer) connect(config *rest.Config) ([]source, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	queues, queuesErr := customClient(config, v1alpha1.SchemeGroupVersion, v1alpha1.AddToScheme)
	podGroups, podGroupsErr := customClient(config, coschedulingv1alpha1.SchemeGroupVersion, addPodGroups)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err := errors.Join(err, queuesErr, podGroupsErr); err != nil {
		return nil, err
	}
	o.client = client
	core, apps := client.CoreV1().RESTClient(), client.AppsV1().RESTClient()
	sources := []source{
		{core, "pods", &corev1.Pod{}},
		{core, "nodes", &corev1.Node{}},
		{queues, "queues", &v1alpha1.Queue{}},
		{apps, "deployments", &appsv1.Deployment{}},
		{apps, "replicasets", &appsv1.ReplicaSet{}},
		{apps, "statefulsets", &appsv1.StatefulSet{}},
		{apps, "daemonsets", &appsv1.DaemonSet{}},
		{client.BatchV1().RESTClient(), "jobs", &batchv1.Job{}},
		{client.ResourceV1().RESTClient(), "resourceclaims", &resourcev1.ResourceClaim{}},
		{client.ResourceV1().RESTClient(), "deviceclasses", &resourcev1.DeviceClass{}},
		{podGroups, "podgroups", &podGroup{}},
		{client.SchedulingV1beta1().RESTClient(), "podgroups", &schedulingv1beta1.PodGroup{}},
	}
	for resource, kind := range operatorKinds {
		client, err := customClient(config, kind.GroupVersion(), asMetadata(kind))
		if err != nil {
			return nil, err
		}
		sources = append(sources, source{client, resource, &metav1.PartialObjectMetadata{}})
	}
	return sources, nil
}

func customClient(config *rest.Config, version schema.GroupVersion, register func(*runtime.Scheme) error) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	if err := register(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &version
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}

// recorder is a reflector's store. An informer would hide where a new list has replaced the events.
type recorder struct {
	observer *Observer
	example  runtime.Object
	listed   chan struct{}
	once     sync.Once
}

func (r *recorder) Add(object any) error { return r.Update(object) }

func (r *recorder) Update(object any) error {
	return r.record(func(h *history, now time.Duration) { h.update(now, object.(metav1.Object)) })
}

func (r *recorder) Delete(object any) error {
	return r.record(func(h *history, now time.Duration) { h.remove(now, object.(metav1.Object)) })
}

func (r *recorder) Replace(list []any, _ string) error {
	defer r.once.Do(func() { close(r.listed) })
	objects := make([]metav1.Object, len(list))
	for i, object := range list {
		objects[i] = object.(metav1.Object)
	}
	return r.record(func(h *history, now time.Duration) { h.replace(now, r.example, objects) })
}

func (r *recorder) Resync() error { return nil }

func (r *recorder) record(change func(*history, time.Duration)) error {
	r.observer.mu.Lock()
	defer r.observer.mu.Unlock()
	change(r.observer.history, r.observer.clock.now())
	return nil
}
