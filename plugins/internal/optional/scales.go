package optional

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/workload"
)

const (
	// A scale cannot be watched. It is read every scalePeriod, and scalePause after its gang gains or loses a pod.
	scalePeriod, scalePause = 5 * time.Second, 200 * time.Millisecond
	// Anyone who may create pods may name owners, so each namespace has its own reader and its own rate.
	readsPerSecond, readBurst = 10, 100
	// pollSpacing stretches the period where a namespace has many owners, so that half of its rate is left for news.
	pollSpacing = 2 * time.Second / readsPerSecond
)

// Scales keeps the scale of the owners that gangs have asked about.
type Scales struct {
	// ctx ends with the process.
	ctx     context.Context
	client  rest.Interface
	changed func(cluster.GangKey)

	mu         sync.Mutex
	namespaces map[string]*namespace
	// resources has the plural of each kind that was found to have a scale.
	resources map[schema.GroupVersionKind]string
}

// namespace exists while it has owners.
type namespace struct {
	owners map[cluster.GangKey]*scaled
	work   workqueue.TypedDelayingInterface[cluster.GangKey]
	stop   context.CancelFunc
}

type scaled struct {
	workload.Scale
	kind schema.GroupVersionKind
	pods int
}

// NewScales takes a client at the root of the API server. It calls changed without a lock of its own.
func NewScales(ctx context.Context, client rest.Interface, changed func(cluster.GangKey)) *Scales {
	return &Scales{ctx: ctx, client: client, changed: changed, namespaces: map[string]*namespace{}, resources: map[schema.GroupVersionKind]string{}}
}

// Read implements workload.Scales. The gang has its owner's name and UID.
func (s *Scales) Read(gang cluster.GangKey, ref *metav1.OwnerReference, pods int) workload.Scale {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.namespaces[gang.Namespace]
	if n == nil {
		n = s.startReader()
		s.namespaces[gang.Namespace] = n
	}
	owner := n.owners[gang]
	switch {
	case owner == nil:
		owner = &scaled{workload.Scale{Unknown: "its scale has not been read yet"}, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), pods}
		n.owners[gang] = owner
		n.work.Add(gang)
	case owner.pods != pods:
		owner.pods = pods
		n.work.AddAfter(gang, scalePause)
	}
	return owner.Scale
}

// Forget is for a gang that is gone.
func (s *Scales) Forget(gang cluster.GangKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.namespaces[gang.Namespace]; n != nil {
		if delete(n.owners, gang); len(n.owners) == 0 {
			n.stop()
			delete(s.namespaces, gang.Namespace)
		}
	}
}

func (s *Scales) startReader() *namespace {
	ctx, stop := context.WithCancel(s.ctx)
	n := &namespace{map[cluster.GangKey]*scaled{}, workqueue.NewTypedDelayingQueue[cluster.GangKey](), stop}
	context.AfterFunc(ctx, n.work.ShutDown)
	go func() {
		limiter := flowcontrol.NewTokenBucketRateLimiter(readsPerSecond, readBurst)
		for gang, done := n.work.Get(); !done; gang, done = n.work.Get() {
			s.mu.Lock()
			owner, period := n.owners[gang], max(scalePeriod, time.Duration(len(n.owners))*pollSpacing)
			s.mu.Unlock()
			if owner != nil && limiter.Wait(ctx) == nil {
				s.refresh(ctx, gang, owner)
				n.work.AddAfter(gang, period)
			}
			n.work.Done(gang)
		}
	}()
	return n
}

func (s *Scales) refresh(ctx context.Context, gang cluster.GangKey, owner *scaled) {
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	scale, err := s.fetch(ctx, gang, owner.kind)

	s.mu.Lock()
	was := owner.Scale
	if err == nil {
		owner.Scale = scale
	} else if was.Unknown != "" {
		// An answer that is a little old is better than none.
		owner.Scale = workload.Scale{Unknown: "its scale cannot be read: " + err.Error()}
	}
	changed := owner.Scale != was
	s.mu.Unlock()
	if changed {
		s.changed(gang)
	}
}

var errNoScale = errors.New("it has no scale subresource; give a number, or describe its kind in the plugin arg workloadKinds")

// fetch returns an error only if asking again may help.
func (s *Scales) fetch(ctx context.Context, gang cluster.GangKey, kind schema.GroupVersionKind) (workload.Scale, error) {
	resource, err := s.resourceOf(ctx, kind)
	if errors.Is(err, errNoScale) {
		return workload.Scale{Unknown: err.Error()}, nil
	} else if err != nil {
		return workload.Scale{}, err
	}
	var scale autoscalingv1.Scale
	err = get(ctx, s.client.Get().AbsPath(pathOf(kind)).Namespace(gang.Namespace).Resource(resource).Name(gang.Name).SubResource("scale"), &scale)
	switch {
	case apierrors.IsForbidden(err):
		return workload.Scale{Unknown: fmt.Sprintf("the scheduler may not get %s/scale; give a number, or update its roles",
			schema.GroupResource{Group: kind.Group, Resource: resource})}, nil
	case apierrors.IsNotFound(err), err == nil && scale.UID != gang.UID:
		// It is gone, so it wants no pods.
		return workload.Scale{}, nil
	}
	return workload.Scale{Replicas: max(0, int(scale.Spec.Replicas))}, err
}

func pathOf(kind schema.GroupVersionKind) string {
	if kind.Group == "" {
		return "/api/" + kind.Version
	}
	return "/apis/" + kind.GroupVersion().String()
}

func (s *Scales) resourceOf(ctx context.Context, kind schema.GroupVersionKind) (string, error) {
	s.mu.Lock()
	resource := s.resources[kind]
	s.mu.Unlock()
	if resource != "" {
		return resource, nil
	}
	// Whoever creates a pod writes its owner's version, and that goes into a path.
	if len(validation.IsDNS1123Label(kind.Version)) > 0 || kind.Group != "" && len(validation.IsDNS1123Subdomain(kind.Group)) > 0 {
		return "", errNoScale
	}
	var list metav1.APIResourceList
	if err := get(ctx, s.client.Get().AbsPath(pathOf(kind)), &list); err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	for _, r := range list.APIResources {
		hasScale := func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/scale" }
		if r.Kind == kind.Kind && r.Namespaced && !strings.Contains(r.Name, "/") && slices.ContainsFunc(list.APIResources, hasScale) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.resources[kind] = r.Name
			return r.Name, nil
		}
	}
	return "", errNoScale
}
