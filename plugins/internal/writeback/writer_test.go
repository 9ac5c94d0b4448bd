package writeback

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/workload"
)

// asked is a Source with nothing to write, which notes what it is asked about.
type asked struct {
	Source
	groups               []cluster.GangKey
	noticesOf, podGroups []string
}

func (a *asked) Notices(key cluster.GangKey) (_ effect.Subject, _ explain.Wait, _ []effect.Notice) {
	a.noticesOf = append(a.noticesOf, key.Name)
	return effect.Subject{}, explain.Wait{}, nil
}

func (a *asked) PodGroup(key cluster.GangKey) (*workload.OperatorGroup, []*corev1.Pod) {
	a.podGroups = append(a.podGroups, key.Name)
	return nil, nil
}

func (a *asked) PodGroups() []cluster.GangKey { return a.groups }

func TestAStandbyQueuesNothingAndThenLooksAtWhatStillExists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stays, gone := workload.CoschedulingKey("ns", "stays"), workload.CoschedulingKey("ns", "gone")
		source := &asked{groups: []cluster.GangKey{stays}}
		w := New(Config{Source: source, Board: &board.Board{}})
		for _, key := range []cluster.GangKey{stays, gone} {
			w.Explain(key)
			w.GangChanged(key)
		}
		w.Apply(t.Context(), &effect.Set{Dropped: []cluster.GangKey{gone}})
		time.Sleep(time.Minute)
		if n := w.conditions.work.Len() + w.podGroups.Len(); n > 0 {
			t.Errorf("%d gangs are queued with nobody to work them off", n)
		}

		w.config.Board.Publish(&board.Snapshot{})
		w.Start(t.Context())
		time.Sleep(time.Minute)
		synctest.Wait()
		if want := []string{"stays"}; !slices.Equal(source.podGroups, want) || !slices.Equal(slices.Compact(source.noticesOf), want) {
			t.Errorf("it has looked at the PodGroups %q and the conditions of %q", source.podGroups, source.noticesOf)
		}
	})
}
