package scheduler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/devices"
	"muster.dev/muster/plugins/internal/links"
)

// deviceWatch keeps the core's pods and nodes in step with DRA. But for the work queues and the writer, the Driver's lock guards it.
type deviceWatch struct {
	*Driver
	catalog *devices.Catalog
	cycle   *devices.Cycle
	claims  devices.Writer

	// changed has the claims of which kube-scheduler's cache has heard something, and unused those that may have no use.
	changed workqueue.TypedInterface[types.NamespacedName]
	unused  workqueue.TypedRateLimitingInterface[types.NamespacedName]
	users   devices.Namers
	// ended has the pods that the core keeps only until their devices are free.
	ended sets.Set[types.UID]
	// freeing has the claims that are being deallocated.
	freeing sets.Set[types.UID]
}

// watchDevices leaves d.devices nil for a cluster without DRA, or a profile without its plugin.
func (d *Driver) watchDevices() error {
	features := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	var handle framework.Framework
	for _, handle = range d.frameworks {
		if !slices.ContainsFunc(handle.ListPlugins().PreFilter.Enabled, func(p config.Plugin) bool { return p.Name == names.DynamicResources }) {
			return nil
		}
	}
	if !features.EnableDynamicResourceAllocation {
		return nil
	}
	cycle, err := devices.NewCycle(d.ctx, handle, features)
	if err != nil {
		return err
	}
	manager, users := handle.SharedDRAManager(), links.New[types.NamespacedName, types.UID]()
	w := &deviceWatch{
		Driver: d, catalog: devices.NewCatalog(manager, users, features), cycle: cycle,
		claims:  devices.Writer{Client: handle.ClientSet(), Claims: manager.ResourceClaims()},
		changed: workqueue.NewTyped[types.NamespacedName](),
		unused:  workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[types.NamespacedName]()),
		users:   users, ended: sets.New[types.UID](), freeing: sets.New[types.UID](),
	}
	d.devices = w
	go w.followClaims(d.ctx)
	informers := d.Informers.Resource().V1()
	return errors.Join(follow(d, informers.DeviceClasses().Informer(), w.classChanged), follow(d, informers.ResourceSlices().Informer(), w.sliceChanged))
}

func (w *deviceWatch) classChanged(before, after *resourcev1.DeviceClass) {
	// A device class can stand behind an extended resource.
	w.nodes.Reset()
	w.take(w.catalog.SetClass(w.ctx, cmp.Or(after, before).Name, after))
}

func (w *deviceWatch) sliceChanged(before, after *resourcev1.ResourceSlice) {
	w.take(w.catalog.SetSlice(w.ctx, cmp.Or(after, before).Name, after))
}

// nodeChanged does nothing without DRA, as do read and lingers.
func (w *deviceWatch) nodeChanged(before, after *corev1.Node) {
	if w != nil {
		w.take(w.catalog.SetNode(before, after))
	}
}

func (w *deviceWatch) take(change devices.Change) {
	for _, node := range change.Nodes {
		w.state.SetDevices(node, w.catalog.Capacity(node))
		w.nodes.Touch(node)
	}
	if change.Pods {
		pods := slices.DeleteFunc(slices.Collect(w.state.View().Pods()), func(p *cluster.Pod) bool { return !w.catalog.Concerns(&p.PodSpec) })
		slices.SortFunc(pods, cluster.OlderFirst)
		for _, p := range pods {
			w.readAgain(p)
		}
	}
}

// read adds a pod's devices to its spec.
func (w *deviceWatch) read(spec *cluster.PodSpec, known *cluster.Pod) {
	if w == nil {
		return
	}
	for _, claim := range devices.ClaimsOf(spec.Object) {
		w.addUser(claim, spec.Object.UID)
	}
	w.catalog.Read(spec, known)
	if known != nil && len(spec.Devices.Shared()) > len(known.Devices.Shared()) {
		// Nothing is freed, and yet others can now have those devices for nothing.
		w.state.Reconsider()
	}
}

// addUser reads a claim's first user again as the second comes, since the first may have had it to itself.
func (w *deviceWatch) addUser(claim types.NamespacedName, uid types.UID) {
	var first *cluster.Pod
	if users := w.users.RightOf(claim); users.Len() == 1 && !users.Has(uid) {
		first = w.state.Pod(users.UnsortedList()[0])
	}
	if w.users.Add(claim, uid); first != nil {
		w.readAgain(first)
	}
}

func (w *deviceWatch) readAgain(p *cluster.Pod) {
	if n := p.Node(); n != nil {
		w.nodes.Touch(n.Name)
	}
	if w.ended.Has(p.Object.UID) {
		w.removePod(p.Object)
	} else {
		w.setPod(p.Object)
	}
}

// lingers keeps a pod that has ended in the core, as one that is leaving, while it still has devices. A preemptor
// would otherwise find its victims gone and no room made.
func (w *deviceWatch) lingers(p *cluster.Pod) bool {
	if w == nil {
		return false
	}
	uid := p.Object.UID
	if !w.catalog.Lingers(p) {
		w.forget(uid)
		for _, claim := range devices.ClaimsOf(p.Object) {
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
		w.state.SetPod(spec)
		spec.Request = devices.Remains(p)
		w.state.SetPod(spec)
	}
	return true
}

func (w *deviceWatch) forget(uid types.UID) {
	w.ended.Delete(uid)
	w.users.DropRight(uid)
}

// followClaims hears of claims through kube-scheduler's cache, so that the core is never ahead of what a trial sees.
func (w *deviceWatch) followClaims(ctx context.Context) {
	context.AfterFunc(ctx, w.changed.ShutDown)
	for name, done := w.changed.Get(); !done; name, done = w.changed.Get() {
		w.update(func() { w.claimChanged(name) })
		w.changed.Done(name)
	}
}

func (w *deviceWatch) claimChanged(name types.NamespacedName) {
	for _, uid := range sets.List(w.users.RightOf(name)) {
		if p := w.state.Pod(uid); p != nil {
			w.readAgain(p)
		} else {
			w.forget(uid)
		}
	}
	if w.abandoned(name) != nil {
		w.unused.Add(name)
	}
}
