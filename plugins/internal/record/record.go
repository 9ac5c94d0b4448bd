// Package record keeps the past: usage by day, the stories of gangs, and the shares' usage over time. The leader has
// all of it in memory and answers from there, and saves what has changed to ConfigMaps. Scheduling never waits for it.
package record

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/forecast"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/learn"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/metrics"
)

const (
	// takePeriod is how far answers lag.
	takePeriod = time.Second
	// savePeriod lets one save fail before a crash would lose a minute.
	savePeriod = 25 * time.Second
)

// Record is safe for concurrent use.
type Record struct {
	// store belongs to the goroutine that loads and saves.
	store store

	// mu guards the rest. It is never held together with the scheduler's lock, or over a request.
	mu sync.Mutex
	// now is how far the journal is taken.
	now       time.Time
	head      head
	headDirty bool
	ledger    ledger
	shelf     *shelf
	// used means that something was used since the shares were last saved.
	used bool
	// inherited is nil once the stored record is merged in. Nothing is saved before.
	inherited *inheritance
	// answers means that reading the stored record has been tried.
	answers bool
	// failures has what keeps the record from being read or saved.
	failures map[problem]error
	// reported has the problems that the log has been told of.
	reported sets.Set[problem]
}

// inheritance is what a new leader found, by which it fills the gap since the last one's last save.
type inheritance struct {
	at time.Time
	// gangs leaves out those that have ended since.
	gangs sets.Set[gangID]
	// uses has that of each pod that runs or has finished, from its start.
	uses []journal.Use
	// finished has when each gang's last finished pod did.
	finished map[gangID]time.Time
}

// New makes no request, and answers nothing before Lead.
func New(configMaps ConfigMaps) *Record {
	return &Record{store: store{client: configMaps, known: map[string]lastSeen{}}, shelf: newShelf(), failures: map[problem]error{}}
}

// Core calls the function under the scheduler's lock.
type Core func(func(*engine.State))

// Lead gives the core its legacy and has it lead, and keeps its record from then on. It calls finished under the lock.
func (r *Record) Lead(ctx context.Context, recall Recall, core Core, finished func() []journal.Finished) {
	recall.restore(core)
	var opening journal.Opening
	core(func(s *engine.State) {
		s.Lead()
		opening = s.OpenJournal()
		opening.Finished = finished()
	})
	go func() {
		r.open(opening)
		r.report(ctx)
		go r.keep(ctx, core)
		for apiclient.Sleep(ctx, takePeriod) {
			var batch journal.Batch
			core(func(s *engine.State) {
				batch = s.TakeJournal()
				// Under the lock, so that a queue that is deleted meanwhile does not get its series back.
				for _, use := range batch.Uses {
					metrics.CountUse(use.Queue, use.QueueExists, use.Pool, use.Seconds)
				}
			})
			r.take(batch)
			r.report(ctx)
		}
	}()
}

// keep saves at once after a quiet time. The stored shares then never end long before a use that they know nothing of.
func (r *Record) keep(ctx context.Context, core Core) {
	for pause := takePeriod; !r.load(ctx); pause = min(2*pause, savePeriod) {
		if !apiclient.Sleep(ctx, pause) {
			return
		}
	}
	legacy := func() (legacy engine.Legacy) {
		core(func(s *engine.State) { legacy = s.Legacy() })
		return legacy
	}
	for pause := takePeriod; apiclient.Sleep(ctx, pause); {
		if pause = takePeriod; r.save(ctx, legacy) {
			pause = savePeriod
		}
	}
}

func (r *Record) open(opening journal.Opening) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now = opening.At.UTC()
	r.head.Since, r.inherited = r.now, &inheritance{r.now, sets.New[gangID](), opening.Running, map[gangID]time.Time{}}
	for _, key := range opening.Gangs {
		r.inherited.gangs.Insert(idOf(key))
	}
	for _, pod := range opening.Finished {
		// The end is by a kubelet's clock. One in the future would hide other pods' time from the next leader.
		if id := idOf(pod.Gang); pod.From.Before(pod.Until) && !pod.Until.After(r.now) {
			r.inherited.uses, r.inherited.finished[id] = append(r.inherited.uses, pod.Use), moment.Latest(r.inherited.finished[id], pod.Until)
		}
	}
}

func (r *Record) take(batch journal.Batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now = batch.Until.UTC()
	for _, use := range batch.Uses {
		r.ledger.use(use, time.Time{})
		r.used = true
	}
	for _, note := range batch.Notes {
		r.shelf.note(note)
		r.count(note)
	}
	r.shelf.settleLosses(r.now)
	r.noteDrops()
}

func (r *Record) count(note journal.Note) {
	switch what := note.What.(type) {
	case journal.Start:
		waited := what.Waited.Seconds()
		r.ledger.of(account{note.Key.Namespace, note.Queue, note.User, what.Pool}, note.At).
			add(&sums{Starts: 1, WaitSeconds: waited, LongestWaitSeconds: waited}, 1)
	case journal.Eviction:
		r.ledger.of(account{note.Key.Namespace, what.Queue, note.User, what.Pool}, note.At).
			add(&sums{Evictions: 1, EvictedPods: int64(len(what.Pods))}, 1)
	case journal.End:
		if r.inherited != nil {
			r.inherited.gangs.Delete(idOf(note.Key))
		}
	}
}

func (r *Record) noteDrops() {
	if r.shelf.droppedUntil.After(r.head.StoriesSince) {
		r.head.StoriesSince, r.headDirty = r.shelf.droppedUntil, true
	}
	if r.shelf.overflowed || r.ledger.overflowed {
		r.shelf.overflowed, r.ledger.overflowed = false, false
		r.head.Full, r.headDirty = r.now, true
	}
}

// Guess returns nil while there is no run time to guess from.
func (r *Record) Guess() forecast.Guess {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shelf.runs.Empty() {
		return nil
	}
	return func(of learn.Traits, soFar time.Duration) time.Duration {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.shelf.runs.Guess(of, soFar)
	}
}
