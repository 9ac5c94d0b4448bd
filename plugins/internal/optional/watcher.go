// Package optional reads what a cluster may not serve, or not let the scheduler read: operators' objects, and the scale
// of any owner. Its answers come from memory, so they can be asked for under the scheduler's lock.
package optional

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/cluster"
)

const (
	// lookPeriod is how often the resources that are missing are looked for, and lookPause how often at most.
	lookPeriod, lookPause = 3 * time.Second, 50 * time.Millisecond
	// patience is how long a resource that fails to be listed may hold up the gangs that depend on it.
	patience = apiclient.RequestTimeout
)

// Resource is one to watch where it can be.
type Resource struct {
	schema.GroupVersionResource
	// OnDemand means that it is looked for only once a gang has asked, since most clusters have it and few gangs need it.
	OnDemand bool
	// Selector is for its labels.
	Selector string
	Indexers cache.Indexers
	// Read makes what is cached from an object's JSON. It cannot fail, so that no object stops the watch of the others.
	Read func(meta *metav1.ObjectMeta, data []byte) metav1.Object
	// Changed gets nil for what did not exist before, or does not after.
	Changed func(before, after metav1.Object)
}

// Typed is the Read of a kind of Kubernetes' own. The API server has checked its objects against that very type.
func Typed[T any, P interface {
	*T
	metav1.Object
}](_ *metav1.ObjectMeta, data []byte) metav1.Object {
	object := P(new(T))
	utilruntime.HandleError(utiljson.Unmarshal(data, object))
	object.SetManagedFields(nil)
	return object
}

// Config is what a Watcher needs. It calls the functions without a lock of its own.
type Config struct {
	Resources []Resource
	Client    dynamic.Interface
	// Discovery is at the root of the API server.
	Discovery rest.Interface
	// Switched is for when a resource starts or stops being watched.
	Switched func()
	// Answered has the gangs for which Unavailable has another answer now.
	Answered func([]cluster.GangKey)
}

// Watcher caches each resource while the cluster serves it and the scheduler may read it.
type Watcher struct {
	Config
	poke chan struct{}

	mu     sync.Mutex
	states map[schema.GroupVersionResource]*state
}

type state struct {
	// cache is nil unless it is filled.
	cache cache.Indexer
	// running means that there is an informer, and refused that the last answer was Forbidden.
	running, refused bool
	// demanded means that some gang has ever asked, and looking that a look has yet to end.
	demanded, looking bool
	// asked has the gangs that wait for the next look, and told those that have had one.
	asked, told sets.Set[cluster.GangKey]
}

// NewWatcher makes no request.
func NewWatcher(config Config) *Watcher {
	w := &Watcher{Config: config, poke: make(chan struct{}, 1), states: map[schema.GroupVersionResource]*state{}}
	for _, r := range config.Resources {
		w.states[r.GroupVersionResource] = &state{asked: sets.New[cluster.GangKey](), told: sets.New[cluster.GangKey]()}
	}
	return w
}

// Cache is nil for a resource that is not watched.
func (w *Watcher) Cache(resource schema.GroupVersionResource) cache.Indexer {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.states[resource].cache
}

// Unavailable reports whether the resource was looked for in vain after the gang first asked.
func (w *Watcher) Unavailable(resource schema.GroupVersionResource, gang cluster.GangKey) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.states[resource]
	if s.told.Has(gang) {
		return true
	}
	s.asked.Insert(gang)
	s.demanded = true
	w.lookSoon()
	return false
}

func (w *Watcher) lookSoon() {
	select {
	case w.poke <- struct{}{}:
	default:
	}
}

// Awaited reports whether some gang's description is about to change: it has asked and has no answer yet, or has not
// heard yet of a cache that is filled.
func (w *Watcher) Awaited() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.states {
		if len(s.asked) > 0 || s.looking && s.cache != nil {
			return true
		}
	}
	return false
}

// Forget is for a gang that is gone.
func (w *Watcher) Forget(gang cluster.GangKey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.states {
		s.asked.Delete(gang)
		s.told.Delete(gang)
	}
}

func (w *Watcher) change(r *Resource, edit func(*state)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit(w.states[r.GroupVersionResource])
}

// Run returns when the context ends.
func (w *Watcher) Run(ctx context.Context) {
	for w.look(ctx); apiclient.Sleep(ctx, lookPause); w.look(ctx) {
		select {
		case <-ctx.Done():
		case <-w.poke:
		case <-time.After(lookPeriod):
		}
	}
}

// look starts to watch what has become available, and answers those who asked before it began.
func (w *Watcher) look(ctx context.Context) {
	missing := map[*Resource][]cluster.GangKey{}
	for i := range w.Resources {
		r := &w.Resources[i]
		w.change(r, func(s *state) {
			if wanted := s.demanded || !r.OnDemand; !s.looking && (wanted && !s.running || len(s.asked) > 0) {
				missing[r], s.looking = s.asked.UnsortedList(), true
			}
		})
	}
	if len(missing) == 0 {
		return
	}
	var groups metav1.APIGroupList
	// The plain list of groups is small, and asks none of the aggregated servers.
	if err := apiclient.Insist(ctx, func(ctx context.Context) error { return get(ctx, w.Discovery.Get().AbsPath("/apis"), &groups) }); err != nil && ctx.Err() == nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Cannot find out which operators' objects the cluster serves")
	}
	for r, asked := range missing {
		// Each by itself, so that one whose list fails holds up no other.
		go func() {
			if hasVersion(&groups, r.GroupVersion()) {
				w.start(ctx, r)
			}
			w.answer(r, asked)
		}()
	}
}

// answer ends a look. The gangs are Awaited until they have heard.
func (w *Watcher) answer(r *Resource, asked []cluster.GangKey) {
	w.change(r, func(s *state) {
		// A gang may have been forgotten meanwhile.
		s.told.Insert(slices.DeleteFunc(slices.Clone(asked), func(gang cluster.GangKey) bool { return !s.asked.Has(gang) })...)
	})
	if len(asked) > 0 {
		w.Answered(asked)
	}
	w.change(r, func(s *state) {
		maps.DeleteFunc(s.asked, func(gang cluster.GangKey, _ sets.Empty) bool { return s.told.Has(gang) })
		if s.looking = false; len(s.asked) > 0 {
			w.lookSoon()
		}
	})
}

func get[T any](ctx context.Context, request *rest.Request, into *T) error {
	body, err := request.SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(body, into)
}

func hasVersion(groups *metav1.APIGroupList, wanted schema.GroupVersion) bool {
	return slices.ContainsFunc(groups.Groups, func(group metav1.APIGroup) bool {
		return slices.ContainsFunc(group.Versions, func(v metav1.GroupVersionForDiscovery) bool { return v.GroupVersion == wanted.String() })
	})
}

func unavailable(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// start returns once the resource is cached, has turned out to be unavailable, or has used up the patience.
func (w *Watcher) start(ctx context.Context, r *Resource) {
	var running bool
	w.change(r, func(s *state) { running, s.running = s.running, true })
	if running {
		return
	}
	settled := make(chan struct{})
	settle := sync.OnceFunc(func() { close(settled) })
	go func() {
		defer settle()
		err := w.watch(ctx, r, settle)
		var was state
		w.change(r, func(s *state) { was, s.cache, s.running, s.refused = *s, nil, false, apierrors.IsForbidden(err) })
		if ctx.Err() == nil && (was.cache != nil || !unavailable(err) || apierrors.IsForbidden(err) && !was.refused) {
			klog.FromContext(ctx).Info("Not reading a kind of workload; its pods are scheduled by what they say themselves", "resource", r.GroupResource().String(), "err", err)
		}
		if was.cache != nil {
			w.Switched()
		}
	}()
	select {
	case <-settled:
	case <-time.After(patience):
		klog.FromContext(ctx).Error(nil, "A kind of workload is not listed yet; scheduling goes on without it until it is", "resource", r.GroupResource().String())
	}
}

// watch returns why the resource is no longer available. It calls filled once the cache is in use.
func (w *Watcher) watch(ctx context.Context, r *Resource, filled func()) error {
	// An informer would retry in silence. This also tells whether the watch is allowed, which it tries only later.
	probe, err := w.Client.Resource(r.GroupVersionResource).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=muster-probe"})
	if unavailable(err) {
		return err
	} else if err == nil {
		probe.Stop()
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	informer := dynamicinformer.NewFilteredDynamicInformer(w.Client, r.GroupVersionResource, metav1.NamespaceAll, 0, maps.Clone(r.Indexers),
		func(options *metav1.ListOptions) { options.LabelSelector = r.Selector }).Informer()
	registration, err := informer.AddEventHandler(r.handler())
	if err := errors.Join(err, informer.SetTransform(r.transform), informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		if unavailable(err) {
			stop(err)
		} else {
			cache.DefaultWatchErrorHandler(ctx, reflector, err)
		}
	})); err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	if cache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
		w.change(r, func(s *state) { s.cache = informer.GetIndexer() })
		klog.FromContext(ctx).Info("Reading a kind of workload", "resource", r.GroupResource().String())
		w.Switched()
		filled()
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// transform may get an object that it has made itself.
func (r *Resource) transform(object any) (any, error) {
	raw, is := object.(*unstructured.Unstructured)
	if !is {
		return object, nil
	}
	data, err := json.Marshal(raw.Object)
	var head metav1.PartialObjectMetadata
	if err = errors.Join(err, utiljson.Unmarshal(data, &head)); err != nil {
		return nil, fmt.Errorf("reading the metadata of %s %q: %w", r.Resource, raw.GetName(), err)
	}
	return r.Read(&head.ObjectMeta, data), nil
}

func (r *Resource) handler() cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { r.Changed(nil, object.(metav1.Object)) },
		UpdateFunc: func(before, after any) { r.Changed(before.(metav1.Object), after.(metav1.Object)) },
		DeleteFunc: func(object any) {
			if tombstone, is := object.(cache.DeletedFinalStateUnknown); is {
				object = tombstone.Obj
			}
			if before, is := object.(metav1.Object); is {
				r.Changed(before, nil)
			}
		},
	}
}
