package visibility

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	testingclock "k8s.io/utils/clock/testing"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
)

func TestATokenLastsWhileItIsUsed(t *testing.T) {
	clock := testingclock.NewFakeClock(time.Now())
	pages := newPager(clock)
	token := pages.token(&board.Snapshot{Version: 1, Queues: twoQueues()}, 2)

	for range 3 {
		clock.Step(pinLife)
		pages.expire()
		if _, offset, err := pages.resume(token); err != nil || offset != 2 {
			t.Fatalf("resume = %d, %v; want offset 2", offset, err)
		}
	}
	clock.Step(pinLife + time.Second)
	pages.expire()
	if _, _, err := pages.resume(token); !apierrors.IsResourceExpired(err) || pages.size != 0 {
		t.Errorf("an idle token resumes with %v and %d entries are kept, want it expired and none", err, pages.size)
	}
}

func TestAnEarlierLeadersTokenHasExpired(t *testing.T) {
	clock := testingclock.NewFakeClock(time.Now())
	earlier, current := newPager(clock), newPager(clock)
	token := earlier.token(&board.Snapshot{Version: 1}, 1)
	current.token(&board.Snapshot{Version: 1}, 1)

	if _, _, err := current.resume(token); !apierrors.IsResourceExpired(err) {
		t.Errorf("resume = %v, want it expired", err)
	}
}

func TestReadersOfFirstPagesNeitherFillMemoryNorBreakALongerList(t *testing.T) {
	clock := testingclock.NewFakeClock(time.Now())
	pages := newPager(clock)
	line := []*board.Queue{{Gangs: make([]visibilityv1alpha1.Gang, 10_000)}}
	token := pages.token(&board.Snapshot{Queues: line}, 100)

	for version := range uint64(500) {
		if version%50 == 0 {
			if _, _, err := pages.resume(token); err != nil {
				t.Fatalf("after %d other lists: %v", version, err)
			}
		}
		clock.Step(100 * time.Millisecond)
		pages.token(&board.Snapshot{Version: version + 1, Queues: line}, 100)
		if pages.size > pinBudget {
			t.Fatalf("%d entries are kept, more than the budget of %d", pages.size, pinBudget)
		}
	}
}
