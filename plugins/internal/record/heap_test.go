package record

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/journal"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// These stories are like those of test/faults, which allows the leader's heap as much for each.
func TestAStoryFitsItsAllowanceOfHeap(t *testing.T) {
	const stories, allowance = 1000, 2560
	waits := func(reason v1alpha1.Reason) journal.Wait {
		return journal.Wait{Reason: reason, Message: strings.Repeat("x", 250)}
	}
	l := newServer().lead(t)
	before := liveHeap()
	for i := range stories {
		g := job("crowd", fmt.Sprint("crowd", i))
		g.Key.UID = uuid.NewUUID()
		l.hears(g, waits(v1alpha1.WaitingForQuota), waits(v1alpha1.WaitingForNodes), start)
		if i%2 == 0 {
			l.hears(g, reclaimed(g, job("crowd", "urgent")), waits(v1alpha1.WaitingForNodes), start)
		}
		for member := range 3 {
			l.hears(g, journal.Departure{Pod: pod(fmt.Sprint(g.Key.Name, "-", member)), Ran: time.Second})
		}
		l.hears(g, end)
		l.passes(time.Minute)
	}
	each := (liveHeap() - before) / stories
	runtime.KeepAlive(l)
	if t.Logf("a story takes %d bytes", each); each > allowance {
		t.Errorf("that is more than %d", allowance)
	}
}
