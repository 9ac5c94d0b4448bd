package dashboard

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/utils/lru"
)

const (
	// patience is how long into a read requests wait for it. After that they get what there is.
	patience = time.Second
	// overdue is how long past its due time a value counts as current.
	overdue     = 10 * time.Second
	readTimeout = time.Minute
	// slowdown keeps a feed that is costly to read idle for most of the time, though for no more than longestRest.
	slowdown    = 5
	longestRest = 30 * time.Second
)

var errSlow = errors.New("the cluster has not answered yet")

// feed is one question to the cluster, asked for all tabs together and only when one of them wants the answer.
type feed[T any] struct {
	// ctx is the server's, since a read outlasts the request that began it.
	ctx      context.Context
	interval time.Duration
	read     func(context.Context) (*T, error)

	mu     sync.Mutex
	latest reading[T]
	due    time.Time
	// settled is set during a read. It ends with that, or with the patience for it.
	settled context.Context
}

// reading has no value until a read has succeeded. With both a value and an error, the value is from before the error.
type reading[T any] struct {
	value *T
	at    time.Time
	err   error
}

func (f *feed[T]) get() reading[T] {
	f.mu.Lock()
	if f.settled == nil && !time.Now().Before(f.due) {
		settled, settle := context.WithTimeout(f.ctx, patience)
		f.settled = settled
		go func() {
			defer settle()
			f.refresh()
		}()
	}
	settled := f.settled
	f.mu.Unlock()
	if settled != nil {
		<-settled.Done()
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	latest := f.latest
	if latest.value != nil && latest.err == nil && time.Since(f.due) > overdue {
		latest.err = errSlow
	}
	return latest
}

func (f *feed[T]) refresh() {
	ctx, cancel := context.WithTimeout(f.ctx, readTimeout)
	defer cancel()
	start := time.Now()
	value, err := f.read(ctx)

	f.mu.Lock()
	defer f.mu.Unlock()
	// A little early, or a page that asks at this same interval would find every other read not yet due.
	f.settled, f.due = nil, start.Add(f.interval*9/10)
	switch {
	case err == nil:
		f.latest = reading[T]{value: value, at: start}
		if rested := time.Now().Add(min((slowdown-1)*time.Since(start), longestRest)); rested.After(f.due) {
			f.due = rested
		}
	case isRefusal(err):
		// What the user may no longer read does not stay on the page.
		f.latest = reading[T]{err: err}
	default:
		f.latest.err = err
	}
}

// feeds has a feed for each of the keys that were last asked for.
type feeds[K comparable, T any] struct {
	ctx      context.Context
	interval time.Duration
	read     func(context.Context, K) (*T, error)

	mu   sync.Mutex
	kept *lru.Cache
}

func newFeeds[K comparable, T any](ctx context.Context, interval time.Duration, most int, read func(context.Context, K) (*T, error)) *feeds[K, T] {
	return &feeds[K, T]{ctx: ctx, interval: interval, read: read, kept: lru.New(most)}
}

func (fs *feeds[K, T]) get(key K) reading[T] {
	fs.mu.Lock()
	kept, ok := fs.kept.Get(key)
	if !ok {
		kept = &feed[T]{ctx: fs.ctx, interval: fs.interval, read: func(ctx context.Context) (*T, error) { return fs.read(ctx, key) }}
		fs.kept.Add(key, kept)
	}
	fs.mu.Unlock()
	return kept.(*feed[T]).get()
}
