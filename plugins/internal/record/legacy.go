package record

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/quota"
)

const (
	// recallPatience is the longest that a new leader's first decision waits for the legacy, from when it asked for it.
	recallPatience = 250 * time.Millisecond
	// maxRequeued is how many gangs' places are kept, the latest first.
	maxRequeued = 1000
)

func (r *Record) setLegacy(legacy engine.Legacy) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.headDirty = r.headDirty || len(legacy.Pasts)+len(r.head.Shares) > 0
	r.head.Shares = nil
	for _, p := range legacy.Pasts {
		r.head.Shares = append(r.head.Shares, share{p.Queue, p.Own, p.User, p.At.UTC(), p.Average})
	}
	var requeued []requeue
	for key, at := range legacy.Requeued {
		requeued = append(requeued, requeue{idOf(key), at.UTC()})
	}
	slices.SortFunc(requeued, func(a, b requeue) int { return cmp.Or(b.At.Compare(a.At), a.key().Compare(b.key())) })
	requeued = requeued[:min(len(requeued), maxRequeued)]
	r.head.Requeued, r.headDirty = requeued, r.headDirty || !slices.Equal(requeued, r.head.Requeued)
}

func (h *head) legacy() (legacy engine.Legacy) {
	for _, s := range h.Shares {
		legacy.Pasts = append(legacy.Pasts, quota.Past{Queue: s.Queue, Own: s.Own, User: s.User, At: s.At, Average: s.Average})
	}
	for _, gang := range h.Requeued {
		if legacy.Requeued == nil {
			legacy.Requeued = map[cluster.GangKey]time.Time{}
		}
		legacy.Requeued[gang.key()] = gang.At
	}
	return legacy
}

// Recall is the stored legacy on its way.
type Recall struct {
	legacy <-chan engine.Legacy
	due    time.Time
}

// Recall is for a replica that has just been elected. It does not block.
func (r *Record) Recall(ctx context.Context) Recall {
	recalled := make(chan engine.Legacy, 1)
	go func() {
		var stored head
		// Loading the whole record meets the same faults, and reports them.
		_ = apiclient.Insist(ctx, func(ctx context.Context) error {
			object, err := r.store.client.Get(ctx, HeadName, metav1.GetOptions{})
			if err == nil && decode(object, &stored) != nil {
				stored = head{}
			}
			return err
		})
		recalled <- stored.legacy()
	}()
	return Recall{recalled, time.Now().Add(recallPatience)}
}

// restore gives a legacy that comes late to a core that leads already.
func (r Recall) restore(core Core) {
	give := func(legacy engine.Legacy) {
		if len(legacy.Pasts)+len(legacy.Requeued) > 0 {
			core(func(s *engine.State) { s.Inherit(legacy) })
		}
	}
	if len(r.legacy) > 0 {
		give(<-r.legacy)
		return
	}
	select {
	case legacy := <-r.legacy:
		give(legacy)
	case <-time.After(time.Until(r.due)):
		go func() { give(<-r.legacy) }()
	}
}
