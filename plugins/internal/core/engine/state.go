// Package engine takes events in, gives gangs their turns, and carries out what is decided for them.
//
// It has no client, informer, lock or clock. Events go in through the Set and Remove methods. Next names the gang
// whose turn it is, Admit and MakeRoom try it with a Placer, and whatever has to be done elsewhere comes out as Effects.
package engine

import (
	"iter"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/core/alarm"
	"muster.dev/muster/plugins/internal/core/barrier"
	"muster.dev/muster/plugins/internal/core/batch"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/decide"
	"muster.dev/muster/plugins/internal/core/demand"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/memory"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/order"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/report"
)

// Describer says what a gang is. It gets the gang's pods, and the lost ones for which room is kept, in no order.
type Describer func(key cluster.GangKey, pods iter.Seq[*cluster.Pod]) cluster.GangSpec

// Settings is what the scheduler's configuration decides.
type Settings struct {
	// MaxGracePeriod is the longest that a victim gets to exit.
	MaxGracePeriod time.Duration
	// StuckAfter is how long past its grace period a pod may take before nobody counts on its exit.
	StuckAfter time.Duration
	// PoolLabels has the node labels of which the first that a node has names its pool.
	PoolLabels []string
	// Unwatched means that nobody reads the messages and the positions, so that they are neither worded nor kept current.
	Unwatched bool
}

// DefaultSettings leaves a kubelet a minute to stop containers, unmount volumes and tear down the network.
func DefaultSettings() Settings {
	return Settings{MaxGracePeriod: 10 * time.Minute, StuckAfter: time.Minute, PoolLabels: []string{v1alpha1.PoolLabel, "nvidia.com/gpu.product"}}
}

// State is everything that the scheduler knows.
type State struct {
	describe Describer
	settings Settings
	// Only the leader keeps holds and has effects. The others just follow the events.
	leading bool

	queues *quota.Tree
	store  *cluster.Store
	holds  *hold.Book
	view   fit.View
	shares order.Shares

	gangs map[*cluster.Gang]*gang
	lines map[*quota.Queue]*line
	// plans has the pods that are placed, binding or withdrawn.
	plans map[*cluster.Pod]*barrier.Plan
	// checked has, for each hold that nothing is known to have spoilt, the news up to which that is so.
	checked map[*hold.Hold]news.Serial
	// short has the running gangs that lack some of their minResources.
	short sets.Set[*gang]
	// requeued is the last leader's.
	requeued map[cluster.GangKey]time.Time

	queuesEdited bool
	unsettled    []*gang
	recovering   []*gang
	alarms       *alarm.Set[*gang]
	news         news.Log
	pass         order.Pass
	twins        decide.Twins
	wanting      *demand.Wanting
	notes        order.Notes
	ages         order.Ages
	getsStuck    *alarm.Set[*cluster.Pod]
	epoch        memory.Epoch

	effects  effect.Set
	reporter *report.Reporter
	journal  *journal.Journal
}

// New returns an empty State that does not lead.
func New(describe Describer) *State {
	s := &State{
		describe: describe, queues: quota.NewTree(),
		gangs: map[*cluster.Gang]*gang{}, lines: map[*quota.Queue]*line{}, plans: map[*cluster.Pod]*barrier.Plan{},
		checked: map[*hold.Hold]news.Serial{}, short: sets.New[*gang](), alarms: alarm.New(byKey),
		getsStuck: alarm.New(cluster.OlderFirst),
	}
	s.store = cluster.NewStore(s.queues)
	s.holds = hold.NewBook(&s.store.View, s.holdChanged)
	s.view = fit.View{Maker: batch.Maker{View: &s.store.View, Holds: &s.holds.List}}
	s.shares = order.Shares{Cluster: s.view.View, Holds: s.view.Holds}
	s.notes, s.ages = order.Notes{Shares: s.shares, Waiters: answers{s}}, order.Ages{Cluster: s.view.View}
	s.wanting = demand.NewWanting(s.view)
	s.reporter = report.New(s.view.View, s.view.Holds, answers{s})
	s.Configure(DefaultSettings())
	return s
}

// Configure is for before the first pod or node is set.
func (s *State) Configure(settings Settings) {
	s.settings = settings
	s.store.SetStuckAfter(settings.StuckAfter)
	s.store.SetPoolLabels(settings.PoolLabels)
}

// Settings returns what was configured.
func (s *State) Settings() Settings { return s.settings }

// View is for reading the pods, gangs, nodes, queues and holds.
func (s *State) View() fit.View { return s.view }

// Advance sets the time.
func (s *State) Advance(now time.Time) { s.store.Advance(now) }

func (s *State) now() time.Time { return s.store.Now() }

// Settle works the events so far into the gangs, and does what was due by now.
func (s *State) Settle() {
	s.news.Deliver(s.now())
	s.ringAlarms()
	for len(s.unsettled) > 0 || s.queues.Stale() {
		s.linkQueues()
		gangs := s.unsettled
		s.unsettled = nil
		for _, g := range gangs {
			s.settle(g)
		}
	}
	if s.store.Passed(s.wanting.Due()) {
		s.divideDemand()
	}
	if s.store.Passed(s.ages.Due()) {
		s.ageShares()
	}
	if s.store.Passed(s.notes.Due()) {
		s.notes.Renew()
	}
}

// Due returns when Settle next has something to do without an event. It is zero for never.
func (s *State) Due() time.Time {
	_, at := s.alarms.Next()
	_, stuck := s.getsStuck.Next()
	for _, other := range [...]time.Time{stuck, s.news.Due(), s.wanting.Due(), s.notes.Due(), s.ages.Due()} {
		at = moment.Earliest(at, other)
	}
	return at
}

// Freed is for room on a node that only the Placer knew to be taken.
func (s *State) Freed(node string) { s.news.TellFreed(s.store.Node(node), nil) }

// Reconsider is for a change to something that only the Placer reads, such as a volume or a device.
func (s *State) Reconsider() { s.news.TellSoon(news.Everything, s.now()) }

// RetryAll has every waiting gang tried again, whatever its trigger.
func (s *State) RetryAll() { s.news.Tell(news.Everything) }

// TakeEffects returns the effects since its last call.
func (s *State) TakeEffects() effect.Set {
	effects := s.effects
	s.effects = effect.Set{}
	return effects
}

// Report returns the same snapshot as last time if nothing has changed.
func (s *State) Report() *board.Snapshot {
	s.Settle()
	return s.reporter.Snapshot()
}

// SetEstimates replaces all estimates.
func (s *State) SetEstimates(starts map[cluster.GangKey]report.Estimate) {
	s.reporter.SetEstimates(starts)
}
