// Package devicewatch keeps the core's pods and nodes in step with DRA, and frees the devices that nobody will use.
package devicewatch

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/devices"
	"muster.dev/muster/plugins/internal/links"
	"muster.dev/muster/plugins/internal/placement"
	"muster.dev/muster/plugins/internal/workload"
)

// Config is what a Watch shares with the scheduler.
type Config struct {
	Handle   framework.Framework
	Features feature.Features
	// Client is for reads that must not hold up binds.
	Client kubernetes.Interface
	// Update runs a change under the scheduler's lock, which guards the fields below.
	Update            func(change func())
	State             *engine.State
	Nodes             *placement.Nodes
	Schedules         func(*corev1.Pod) bool
	SetPod, RemovePod func(*corev1.Pod)
	// Redescribe is for the gangs whose templates depend on the object of that workload.Name.
	Redescribe func(types.UID)
}

// Watch is guarded by the scheduler's lock, but for its work queues, Cycle and Claims. The methods that call the API
// server take the lock themselves.
type Watch struct {
	Cycle  *devices.Cycle
	Claims devices.Writer

	config Config
	// ctx ends with the process. The informers pass none to their handlers.
	ctx     context.Context
	catalog *devices.Catalog
	// changed has the claims of which kube-scheduler's cache has heard something, and unused those that may have no use.
	changed workqueue.TypedInterface[types.NamespacedName]
	unused  workqueue.TypedRateLimitingInterface[types.NamespacedName]
	// leads means that somebody works unused off.
	leads bool
	users devices.Namers
	// ended has the pods that the core keeps only until their devices are free.
	ended   sets.Set[types.UID]
	freeing devices.Freeing
	// orphans has those of freeing that Kubernetes frees, since their pod was deleted before its bind.
	orphans map[types.NamespacedName]types.UID
}

// Start returns a Watch that has to be told of classes, slices, nodes, claims and pods.
func Start(ctx context.Context, config Config) (*Watch, error) {
	cycle, err := devices.NewCycle(ctx, config.Handle, config.Features)
	if err != nil {
		return nil, err
	}
	manager, users := config.Handle.SharedDRAManager(), links.New[types.NamespacedName, types.UID]()
	w := &Watch{
		Cycle: cycle, Claims: devices.Writer{Client: config.Handle.ClientSet(), Claims: manager.ResourceClaims()},
		config: config, ctx: ctx, catalog: devices.NewCatalog(manager, users, config.Features),
		changed: workqueue.NewTyped[types.NamespacedName](),
		unused:  workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[types.NamespacedName]()),
		users:   users, ended: sets.New[types.UID](), freeing: devices.Freeing{}, orphans: map[types.NamespacedName]types.UID{},
	}
	go w.followClaims(ctx)
	return w, nil
}

// Trial allocates devices for one turn.
func (w *Watch) Trial(ctx context.Context) *devices.Trial {
	return w.catalog.Trial(ctx, w.config.State.View().View, w.freeing)
}

// ReadTemplate implements workload.Devices.
func (w *Watch) ReadTemplate(spec *cluster.PodSpec, templates, coming map[string]*resourcev1.ResourceClaimSpec) error {
	return w.catalog.ReadTemplate(spec, templates, coming)
}

// NoteClaim does not wait for the lock.
func (w *Watch) NoteClaim(name types.NamespacedName) { w.changed.Add(name) }

// ClassChanged takes nil for before or after.
func (w *Watch) ClassChanged(before, after *resourcev1.DeviceClass) {
	// A device class can stand behind an extended resource.
	w.config.Nodes.Reset()
	w.take(w.catalog.SetClass(w.ctx, cmp.Or(after, before).Name, after))
}

// SliceChanged takes nil for before or after.
func (w *Watch) SliceChanged(before, after *resourcev1.ResourceSlice) {
	w.take(w.catalog.SetSlice(w.ctx, cmp.Or(after, before).Name, after))
}

// NodeChanged does nothing on a nil Watch, as do Read and Lingers.
func (w *Watch) NodeChanged(before, after *corev1.Node) {
	if w != nil {
		w.take(w.catalog.SetNode(before, after))
	}
}

// ReadAll reads every pod that has to do with DRA again.
func (w *Watch) ReadAll() { w.take(devices.Change{Pods: true}) }

func (w *Watch) take(change devices.Change) {
	for _, node := range change.Nodes {
		w.config.State.SetDevices(node, w.catalog.Capacity(node))
		w.config.Nodes.Touch(node)
	}
	if change.Pods {
		w.config.Redescribe(workload.DevicesName)
		pods := slices.DeleteFunc(slices.Collect(w.config.State.View().Pods()), func(p *cluster.Pod) bool { return !w.catalog.Concerns(&p.PodSpec) })
		slices.SortFunc(pods, cluster.OlderFirst)
		for _, p := range pods {
			w.readAgain(p)
		}
	}
}

// Read adds a pod's devices to its spec.
func (w *Watch) Read(spec *cluster.PodSpec, known *cluster.Pod) {
	if w == nil {
		return
	}
	for _, claim := range devices.ClaimsOf(spec.Object) {
		w.addUser(claim, spec.Object.UID)
	}
	w.catalog.Read(spec, known)
	if known != nil && len(spec.Devices.Shared()) > len(known.Devices.Shared()) {
		// Nothing is freed, and yet others can now have those devices for nothing.
		w.config.State.Reconsider()
	}
}

// addUser reads a claim's first user again as the second comes, since the first may have had it to itself.
func (w *Watch) addUser(claim types.NamespacedName, uid types.UID) {
	var first *cluster.Pod
	if users := w.users.RightOf(claim); users.Len() == 1 && !users.Has(uid) {
		first = w.config.State.Pod(users.UnsortedList()[0])
	}
	if w.users.Add(claim, uid); first != nil {
		w.readAgain(first)
	}
}

func (w *Watch) readAgain(p *cluster.Pod) {
	if n := p.Node(); n != nil {
		w.config.Nodes.Touch(n.Name)
	}
	if w.ended.Has(p.Object.UID) {
		w.config.RemovePod(p.Object)
	} else {
		w.config.SetPod(p.Object)
	}
}

// Lingers keeps a pod that has ended in the core, as one that is leaving, while it still has devices. A preemptor
// would otherwise find its victims gone and no room made.
func (w *Watch) Lingers(p *cluster.Pod) bool {
	if w == nil {
		return false
	}
	uid := p.Object.UID
	if !w.catalog.Lingers(p) {
		w.forget(uid)
		for _, claim := range devices.ClaimsOf(p.Object) {
			w.noteOrphan(claim, p)
			if w.users.RightOf(claim).Len() == 1 {
				// The last user may have it to itself again.
				w.changed.Add(claim)
			}
		}
		return false
	}
	if !w.ended.Has(uid) {
		w.ended.Insert(uid)
		// In two steps, since the room that its gang keeps for a replacement is that of the whole pod.
		spec := p.PodSpec
		spec.GraceEnds = moment.Earliest(spec.GraceEnds, time.Now())
		w.config.State.SetPod(spec)
		spec.Request = devices.Remains(p)
		w.config.State.SetPod(spec)
	}
	return true
}

func (w *Watch) forget(uid types.UID) {
	w.ended.Delete(uid)
	w.users.DropRight(uid)
}

// followClaims hears of claims through kube-scheduler's cache, so that the core is never ahead of what a trial sees.
func (w *Watch) followClaims(ctx context.Context) {
	context.AfterFunc(ctx, w.changed.ShutDown)
	for name, done := w.changed.Get(); !done; name, done = w.changed.Get() {
		w.config.Update(func() { w.claimChanged(name) })
		w.changed.Done(name)
	}
}

func (w *Watch) claimChanged(name types.NamespacedName) {
	w.config.Redescribe(workload.ClaimName(name.Namespace, name.Name))
	w.settleOrphan(name)
	for _, uid := range sets.List(w.users.RightOf(name)) {
		if p := w.config.State.Pod(uid); p != nil {
			w.readAgain(p)
		} else {
			w.forget(uid)
		}
	}
	if w.leads && w.abandoned(name) != nil {
		w.unused.Add(name)
	}
}
