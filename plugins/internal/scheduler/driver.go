// Package scheduler joins the core to kube-scheduler: it feeds it events, gives it turns in the scheduling cycle,
// and hands what it decides to the writer.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	policylisters "k8s.io/client-go/listers/policy/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/devicewatch"
	"muster.dev/muster/plugins/internal/links"
	"muster.dev/muster/plugins/internal/metrics"
	"muster.dev/muster/plugins/internal/optional"
	"muster.dev/muster/plugins/internal/packing"
	"muster.dev/muster/plugins/internal/placement"
	"muster.dev/muster/plugins/internal/record"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/writeback"
)

// Config is what the Driver takes from kube-scheduler's configuration.
type Config struct {
	Client    *rest.Config
	Informers informers.SharedInformerFactory
	Recorder  events.EventRecorder
	Board     *board.Board
	Record    *record.Record
	// Elected means that another replica may have led until a moment ago.
	Elected bool
	// Packs has the profiles that leave the choice of nodes to Muster.
	Packs sets.Set[string]
}

// Driver is the state that all of Muster's profiles share.
type Driver struct {
	Config
	// ctx ends with the process. kube-scheduler passes none to most of what is wrapped here.
	ctx context.Context
	// term also ends when the lease is lost. The process lives on for a second then, beside the next leader, and must write nothing.
	term   context.Context
	resign context.CancelFunc
	// writer has a rate limit of its own, so that explanations never hold up binds.
	writer  kubernetes.Interface
	queues  *apiclient.Queues
	pods    corelisters.PodLister
	budgets policylisters.PodDisruptionBudgetLister
	// args and frameworks have Muster's profiles.
	args       map[string]args
	frameworks map[string]framework.Framework
	cache      cache.Cache
	snapshot   *cache.Snapshot
	synced     []toolscache.InformerSynced

	writes     *writeback.Writer
	podGroups  *podGroups
	queueStore toolscache.Store
	optional   *optional.Watcher
	scales     *optional.Scales
	// poke tells the scheduling goroutine that there may be work.
	poke      chan struct{}
	questions questions
	// othersChanged tells it of changes to what only the plugins read.
	othersChanged atomic.Bool
	// surprised means that the nodes or their pods have changed since the last trial, other than by its plan.
	surprised atomic.Bool
	// devices is nil without DRA.
	devices *devicewatch.Watch

	// mu guards the rest. It is taken before the locks of kube-scheduler's cache and queue, never after.
	mu     sync.Mutex
	state  *engine.State
	nodes  *placement.Nodes
	owners workload.Owners
	demand *packing.Demand
	// dependents has the gangs that each owner's changes concern.
	dependents links.Pairs[types.UID, cluster.GangKey]
	// warnings has the last one of each gang, so that it is given once.
	warnings map[cluster.GangKey]warning
	rivals   map[types.UID]rivalRoom
	// turn is the one that the scheduling cycle carries.
	turn *turn
	// dispatch has the members that have a plan and have not entered a cycle yet, in order. underway has those that have.
	dispatch []types.UID
	underway sets.Set[types.UID]
}

// New returns a Driver whose NewPlugin can be registered. Attach has to follow.
func New(ctx context.Context, config Config) (*Driver, error) {
	d := &Driver{
		Config: config, ctx: ctx, args: map[string]args{}, frameworks: map[string]framework.Framework{},
		poke: make(chan struct{}, 1), underway: sets.New[types.UID](), dependents: links.New[types.UID, cluster.GangKey](),
		questions: questions{make(chan func(bool)), make(chan func(bool))},
	}
	d.term, d.resign = context.WithCancel(ctx)
	d.state, d.warnings = engine.New(d.describe), map[cluster.GangKey]warning{}
	d.demand = packing.NewDemand(d.state.View().View)
	var err error
	if d.writer, err = kubernetes.NewForConfig(rest.AddUserAgent(rest.CopyConfig(config.Client), "muster")); err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	if d.queues, err = apiclient.NewQueues(config.Client); err != nil {
		return nil, fmt.Errorf("making a client for Queues: %w", err)
	}
	d.podGroups = &podGroups{driver: d, discovered: make(chan struct{})}
	if d.podGroups.client, err = apiclient.NewPodGroups(config.Client); err != nil {
		return nil, fmt.Errorf("making a client for PodGroups: %w", err)
	}
	d.writes = writeback.New(writeback.Config{
		Source: source{d}, Board: config.Board, Recorder: config.Recorder, Relieved: d.signal,
		Client: d.writer, Queues: d.queues, PodGroups: d.podGroups.client,
	})
	metrics.Register(config.Board)
	return d, nil
}

// Attach takes Muster's pods out of kube-scheduler's queue, and watches what else gangs depend on.
// Call it before the informers start.
func (d *Driver) Attach(sched *kubescheduler.Scheduler) error {
	for name := range d.args {
		d.frameworks[name] = sched.Profiles[name]
		d.snapshot = sched.Profiles[name].SnapshotSharedLister().(*cache.Snapshot)
		sched.Profiles[name] = &profile{sched.Profiles[name], d, placement.Known(sched.Profiles[name])}
	}
	shared, err := settings(d.args)
	if err != nil {
		return err
	}
	d.state.Configure(shared)
	if err := d.watchOperators(); err != nil {
		return err
	}
	d.nodes, d.cache = placement.NewNodes(d.snapshot), sched.Cache
	line := &line{SchedulingQueue: sched.SchedulingQueue, driver: d, profiles: sched.Profiles, stockFailure: sched.FailureHandler}
	if len(sched.Profiles) > len(d.frameworks) {
		line.stock = make(chan framework.QueuedEntityInfo)
	}
	sched.Cache, sched.SchedulePod = &watchedCache{sched.Cache, d, line}, d.sparingProven(sched.SchedulePod)
	sched.SchedulingQueue, sched.NextEntity, sched.FailureHandler = line, line.next, line.failed
	return errors.Join(d.watchDevices(), d.watch(), d.watchRivals(sched.Profiles))
}

func (d *Driver) lock() {
	d.mu.Lock()
	d.state.Advance(time.Now())
}

// unlock hands the core's effects to the writer, which does not block.
func (d *Driver) unlock() {
	effects := d.state.TakeEffects()
	for _, key := range effects.Dropped {
		d.forget(key)
	}
	d.mu.Unlock()
	d.writes.Apply(d.term, &effects)
}

// update is for an event.
func (d *Driver) update(change func()) {
	d.lock()
	defer d.signal()
	defer d.unlock()
	change()
}

// read is for a look at the settled state. Settling may have been the event that the scheduling goroutine has to hear of.
func (d *Driver) read(look func()) {
	d.update(func() {
		d.state.Settle()
		look()
	})
}

func (d *Driver) signal() {
	select {
	case d.poke <- struct{}{}:
	default:
	}
}
