package visibility

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"muster.dev/muster/plugins/internal/board"
)

const (
	// pinLife is how long a snapshot is kept after a page of it was last read.
	pinLife = time.Minute
	// pinBudget bounds the gangs and queues in all kept snapshots, and so the memory that readers can hold.
	pinBudget = 200_000

	invalidToken = "the continue token is not valid: pass metadata.continue of the previous page unchanged"
)

// pager keeps the snapshots that lists are paging through, so that all pages of a list show one moment.
type pager struct {
	clock clock.PassiveClock
	// process tells this process's snapshot versions from an earlier leader's.
	process string

	mu   sync.Mutex
	pins map[uint64]*pin
	// size is the sum of the pins' sizes.
	size int
}

type pin struct {
	snapshot *board.Snapshot
	size     int
	lastRead time.Time
	// resumed is set once someone asks for a second page. Many only ever want the head of a line.
	resumed bool
}

// cursor is the content of a continue token. It holds no names, so a token tells nothing about other namespaces.
type cursor struct {
	Process string `json:"process"`
	Version uint64 `json:"version"`
	Offset  int64  `json:"offset"`
}

func newPager(clock clock.PassiveClock) *pager {
	return &pager{clock: clock, process: rand.Text(), pins: map[uint64]*pin{}}
}

// token keeps the snapshot, and returns the continue token for its matches after the first offset.
func (p *pager) token(snapshot *board.Snapshot, offset int64) string {
	p.keep(snapshot)
	encoded, _ := json.Marshal(cursor{p.process, snapshot.Version, offset}) // Strings and integers always encode.
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// resume is the inverse of token.
func (p *pager) resume(token string) (*board.Snapshot, int64, error) {
	var at cursor
	encoded, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(encoded, &at) != nil || at.Process == "" || at.Offset <= 0 {
		return nil, 0, apierrors.NewBadRequest(invalidToken)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	pinned := p.pins[at.Version]
	if pinned == nil || at.Process != p.process {
		return nil, 0, apierrors.NewResourceExpired("the continue token has expired: start the list again without it")
	}
	pinned.lastRead, pinned.resumed = p.clock.Now(), true
	return pinned.snapshot, at.Offset, nil
}

func (p *pager) keep(snapshot *board.Snapshot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pinned := p.pins[snapshot.Version]; pinned != nil {
		pinned.lastRead = p.clock.Now()
		return
	}
	size := len(snapshot.Queues)
	for _, queue := range snapshot.Queues {
		size += len(queue.Gangs)
	}
	for len(p.pins) > 0 && p.size+size > pinBudget {
		p.drop(slices.MinFunc(slices.Collect(maps.Values(p.pins)), byWorth))
	}
	p.pins[snapshot.Version] = &pin{snapshot: snapshot, size: size, lastRead: p.clock.Now()}
	p.size += size
}

// byWorth puts first the pin that is least likely to be read again.
func byWorth(a, b *pin) int {
	return cmp.Or(a.likelyUntil().Compare(b.likelyUntil()), cmp.Compare(a.snapshot.Version, b.snapshot.Version))
}

// likelyUntil favours a list that is under way, but not for so long that finished ones crowd out those that begin.
func (p *pin) likelyUntil() time.Time {
	if p.resumed {
		return p.lastRead.Add(pinLife / 10)
	}
	return p.lastRead
}

func (p *pager) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pinned := range p.pins {
		if p.clock.Since(pinned.lastRead) > pinLife {
			p.drop(pinned)
		}
	}
}

func (p *pager) drop(pinned *pin) {
	delete(p.pins, pinned.snapshot.Version)
	p.size -= pinned.size
}
