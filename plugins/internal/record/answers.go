package record

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/moment"
)

// noPool names the nodes that are in none.
const noPool = "(none)"

func (r *Record) coverage(since, until time.Time) visibilityv1alpha1.Coverage {
	coverage := visibilityv1alpha1.Coverage{Since: metav1.NewTime(since), Until: metav1.NewTime(until)}
	for _, p := range problems {
		if sentence := r.sentence(p, kept); sentence != "" {
			coverage.Problems = append(coverage.Problems, sentence)
		}
	}
	return coverage
}

func matches(wanted, value string) bool { return wanted == "" || wanted == value }

// Histories returns nil until the stored record has been looked for. An empty argument selects all.
// The scope is the namespace that the caller may read, and the answer has no name from outside it.
func (r *Record) Histories(scope, namespace, name string) *visibilityv1alpha1.GangHistoryList {
	return r.HistoriesAfter(scope, namespace, name, types.NamespacedName{}, 0)
}

// HistoriesAfter is the page of Histories that follows a gang's name. A limit of 0 is none.
func (r *Record) HistoriesAfter(scope, namespace, name string, after types.NamespacedName, limit int64) *visibilityv1alpha1.GangHistoryList {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.answers {
		return nil
	}
	byName := map[types.NamespacedName][]*story{}
	for id, s := range r.shelf.stories {
		gang := types.NamespacedName{Namespace: id.Namespace, Name: id.key().GangName()}
		if matches(scope, gang.Namespace) && matches(namespace, gang.Namespace) && matches(name, gang.Name) && compareNames(gang, after) > 0 {
			byName[gang] = append(byName[gang], s)
		}
	}
	list := &visibilityv1alpha1.GangHistoryList{
		Coverage: r.coverage(moment.Latest(r.head.Since, r.head.StoriesSince), r.now), Items: []visibilityv1alpha1.GangHistory{},
	}
	gangs := slices.SortedFunc(maps.Keys(byName), compareNames)
	if rest := int64(len(gangs)) - limit; limit > 0 && rest > 0 {
		gangs, list.RemainingItemCount = gangs[:limit], &rest
	}
	for _, gang := range gangs {
		stories := byName[gang]
		slices.SortFunc(stories, func(a, b *story) int {
			return cmp.Or(a.Created.Compare(b.Created), a.Entries[0].At.Compare(b.Entries[0].At), a.key().Compare(b.key()))
		})
		var history visibilityv1alpha1.GangHistory
		history.Namespace, history.Name, history.CreationTimestamp = gang.Namespace, gang.Name, metav1.NewTime(stories[0].Created)
		for _, s := range stories {
			s.tell(&history, scope)
		}
		list.Items = append(list.Items, history)
	}
	return list
}

func compareNames(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (s *story) tell(h *visibilityv1alpha1.GangHistory, scope string) {
	h.Owner, h.Queue, h.User, h.Omitted = s.Owner, s.Queue, s.User, h.Omitted+s.Omitted
	h.Entries = append(h.Entries, visibilityv1alpha1.HistoryEntry{
		Time: metav1.NewTime(s.Created), Type: visibilityv1alpha1.EntryCreated, Message: "the gang was created",
	})
	for _, e := range s.Entries {
		told := visibilityv1alpha1.HistoryEntry{
			Time: metav1.NewTime(e.At), Type: visibilityv1alpha1.EntryType(e.Type), Reason: e.Reason, Message: e.Message, Pods: e.Pods,
		}
		if by := e.By; by != nil {
			if told.By = (&visibilityv1alpha1.Preemptor{Queue: by.Queue}); matches(scope, by.Namespace) {
				told.By.Namespace, told.By.Gang, told.By.User = by.Namespace, by.Gang, by.User
			}
		}
		h.Entries = append(h.Entries, told)
	}
}

// Usage adds up the days from since, and before until, of which either may be zero. It is nil as Histories is.
// Within a scope, users and pools have only that namespace's usage, and the queues that it has used have everybody's.
func (r *Record) Usage(scope string, by visibilityv1alpha1.UsageKey, since, until time.Time) *visibilityv1alpha1.UsageTotalList {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.answers {
		return nil
	}
	since = moment.Latest(since, dayOf(r.now).Add(-kept))
	totals, visible := map[string]*sums{}, sets.New[string]()
	for _, d := range &r.ledger.days {
		asked := !d.start.Before(since) && (until.IsZero() || d.start.Before(until))
		for a, used := range d.accounts {
			name, own := a.name(by), matches(scope, a.Namespace)
			if own {
				visible.Insert(name)
			}
			if asked && (own || by == visibilityv1alpha1.ByQueue) {
				if totals[name] == nil {
					totals[name] = &sums{}
				}
				totals[name].add(used, 1)
			}
		}
	}
	since = moment.Earliest(moment.Latest(since, r.head.Since), r.now)
	list := &visibilityv1alpha1.UsageTotalList{
		Coverage: r.coverage(since, moment.Latest(since, moment.Earliest(until, r.now))), Items: []visibilityv1alpha1.UsageTotal{},
	}
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		if t := totals[name]; visible.Has(name) {
			list.Items = append(list.Items, visibilityv1alpha1.UsageTotal{
				ObjectMeta:         metav1.ObjectMeta{Namespace: scope, Name: name},
				AcceleratorSeconds: t.AcceleratorSeconds, ResourceSeconds: t.ResourceSeconds,
				Starts: t.Starts, WaitSeconds: t.WaitSeconds, LongestWaitSeconds: t.LongestWaitSeconds,
				Evictions: t.Evictions, EvictedPods: t.EvictedPods,
			})
		}
	}
	return list
}

func (a account) name(by visibilityv1alpha1.UsageKey) string {
	switch by {
	case visibilityv1alpha1.ByUser:
		return a.User
	case visibilityv1alpha1.ByPool:
		return cmp.Or(a.Pool, noPool)
	default:
		return a.Queue
	}
}
