package record

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/learn"
	"muster.dev/muster/plugins/internal/core/moment"
	"muster.dev/muster/plugins/internal/core/ordering"
)

const (
	// The pages take more than keptStories, so that the oldest are dropped in bulk and not with a write for each new one.
	storiesPerPage, keptStories = 500, 10_000
	// Members that are lost within lossSpan share an entry. A success may take a loss back for successLag.
	lossSpan, successLag = 10 * time.Second, time.Minute
)

// shelf has the stories. Each stays on one page, and new ones fill one page at a time, so that a save writes few.
type shelf struct {
	stories map[gangID]*story
	pages   [storyPages][]*story
	dirty   [storyPages]bool
	filling int
	losses  map[types.UID]loss
	// runs has the run times of the stories that are over.
	runs learn.Runs
	// droppedUntil is the last entry of any story that was dropped, and overflowed means that one was not over.
	droppedUntil time.Time
	overflowed   bool
}

// loss is a member that has left, and may yet turn out to have succeeded.
type loss struct {
	story *story
	entry *entry
	name  string
}

func newShelf() *shelf {
	return &shelf{stories: map[gangID]*story{}, losses: map[types.UID]loss{}}
}

func (sh *shelf) note(note journal.Note) {
	s := sh.stories[idOf(note.Key)]
	if e := entryFor(note); e != nil {
		s = sh.enter(s, note, e)
	}
	if s == nil {
		return
	}
	switch what := note.What.(type) {
	case journal.Start:
		s.Accelerators, s.RunSeconds = what.Accelerators, 0
	case journal.Whole:
		s.Accelerators = what.Accelerators
	case journal.Eviction:
		s.RunSeconds = 0
	case journal.Departure:
		if s.RunSeconds = what.Ran.Round(time.Millisecond).Seconds(); !what.Succeeded {
			sh.lose(s, note.At.UTC(), what)
		}
	case journal.Success:
		sh.succeed(s, what.Pod)
	case journal.End:
		sh.end(s, note.At.UTC())
	}
	sh.dirty[s.page] = true
}

func (sh *shelf) enter(s *story, note journal.Note, e *entry) *story {
	if s == nil {
		s = &story{gangID: idOf(note.Key), Created: cmp.Or(note.Created, note.At).UTC()}
		sh.place(s)
	} else if s.over() {
		// That run is learned, and must not be again at the next end.
		s.RunSeconds = 0
	}
	if !note.Provisional || s.Queue == "" {
		s.Queue, s.User = clip(note.Queue), clip(note.User)
	}
	if !note.Provisional && note.Owner.Name != "" {
		s.Owner = clip(strings.ToLower(note.Owner.Kind) + "/" + note.Owner.Name)
	}
	s.add(e)
	return s
}

func (sh *shelf) lose(s *story, at time.Time, departure journal.Departure) {
	e := s.last()
	if e.Type != lost || len(e.names) == 0 || at.Sub(e.At) > lossSpan {
		e = &entry{At: at, Type: lost}
		s.add(e)
	}
	name := departure.Pod.Name + " on node " + departure.Pod.Spec.NodeName
	e.names, e.Pods = append(e.names, name), e.Pods+1
	e.wordLoss()
	sh.losses[departure.Pod.UID] = loss{s, e, name}
}

func (sh *shelf) succeed(s *story, pod types.UID) {
	if l := sh.losses[pod]; l.story == s {
		delete(sh.losses, pod)
		if i := slices.Index(l.entry.names, l.name); i >= 0 {
			l.entry.names, l.entry.Pods = slices.Delete(l.entry.names, i, i+1), l.entry.Pods-1
		}
		if l.entry.wordLoss(); l.entry.Pods == 0 && len(s.Entries) > 1 {
			s.Entries = slices.DeleteFunc(s.Entries, func(e *entry) bool { return e == l.entry })
		}
	}
	if !s.over() {
		s.Succeeded++
		return
	}
	s.last().Pods++
	s.last().wordEnd()
}

// settleLosses forgets what only a success would have needed.
func (sh *shelf) settleLosses(now time.Time) {
	for pod, l := range sh.losses {
		if now.Sub(l.entry.At) > lossSpan+successLag {
			l.entry.names = nil
			delete(sh.losses, pod)
		}
	}
}

func (sh *shelf) end(s *story, at time.Time) {
	if s.over() {
		return
	}
	e := &entry{At: at, Type: ended, Pods: s.Succeeded}
	e.wordEnd()
	s.add(e)
	s.Succeeded = 0
	sh.learnFrom(s)
}

func (sh *shelf) learnFrom(s *story) {
	if s.over() && s.RunSeconds > 0 {
		sh.runs.Add(s.traits(), time.Duration(s.RunSeconds*float64(time.Second)))
	}
}

// relearn keeps what is learned as bounded as the stories are. They come the oldest first.
func (sh *shelf) relearn(stories []*story) {
	sh.runs = learn.Runs{}
	for _, s := range stories {
		sh.learnFrom(s)
	}
}

func (sh *shelf) place(s *story) {
	if len(sh.stories) >= storyPages*storiesPerPage {
		sh.dropOldest()
	}
	for len(sh.pages[sh.filling]) >= storiesPerPage {
		sh.filling = (sh.filling + 1) % storyPages
	}
	sh.put(s, sh.filling)
	sh.dirty[s.page] = true
}

func (sh *shelf) put(s *story, page int) {
	s.page, sh.stories[s.gangID], sh.pages[page] = page, s, append(sh.pages[page], s)
}

// oldestFirst has the stories that are over before all others.
func (sh *shelf) oldestFirst() []*story {
	return slices.SortedFunc(maps.Values(sh.stories), func(a, b *story) int {
		if c := cmp.Or(ordering.TrueFirst(a.over(), b.over()), a.last().At.Compare(b.last().At)); c != 0 {
			return c
		}
		return a.key().Compare(b.key())
	})
}

func (sh *shelf) dropOldest() {
	all := sh.oldestFirst()
	excess := len(all) - keptStories
	for _, s := range all[:excess] {
		sh.drop(s)
	}
	sh.relearn(all[excess:])
}

func (sh *shelf) drop(s *story) {
	sh.remove(s)
	sh.droppedUntil, sh.overflowed = moment.Latest(sh.droppedUntil, s.last().At), sh.overflowed || !s.over()
}

func (sh *shelf) remove(s *story) {
	delete(sh.stories, s.gangID)
	sh.pages[s.page], sh.dirty[s.page] = slices.DeleteFunc(sh.pages[s.page], func(other *story) bool { return other == s }), true
}

// merge puts the stored stories before those that were told until they could be read.
func (sh *shelf) merge(stored map[int]*storiesPage, found *inheritance) {
	own := sh.oldestFirst()
	sh.stories, sh.pages, sh.dirty, sh.filling = map[gangID]*story{}, [storyPages][]*story{}, [storyPages]bool{}, 0
	for _, page := range slices.Sorted(maps.Keys(stored)) {
		for _, s := range stored[page].Stories {
			// A crash between the writes of two pages may leave a story that was dropped beside its gang's new one.
			if twin := sh.stories[s.gangID]; twin != nil && twin.last().At.After(s.last().At) {
				continue
			} else if twin != nil {
				sh.remove(twin)
			}
			sh.put(s, page)
		}
	}
	told := sets.New[gangID]()
	for _, s := range own {
		if told.Insert(s.gangID); sh.stories[s.gangID] == nil {
			sh.place(s)
			continue
		}
		earlier := sh.stories[s.gangID]
		s.follow(earlier)
		sh.remove(earlier)
		sh.put(s, earlier.page)
	}
	for id, s := range sh.stories {
		if !s.over() && !found.gangs.Has(id) && !told.Has(id) {
			s.add(found.endOf(s))
			s.RunSeconds, s.Succeeded, sh.dirty[s.page] = 0, 0, true
		}
	}
	sh.relearn(sh.oldestFirst())
}

// endOf is for a gang that ended while nobody kept the record.
func (found *inheritance) endOf(s *story) *entry {
	if at := found.finished[s.gangID]; at.After(s.last().At) {
		return &entry{At: at.UTC(), Type: ended, Message: "a new scheduler took over later, and found its pods finished by then"}
	}
	return &entry{At: found.at, Type: ended, Message: "no pod was left when a new scheduler took over"}
}

// squeeze makes a page smaller, and reports whether it could.
func (sh *shelf) squeeze(page int) (smaller bool) {
	longest := 0
	for _, s := range sh.pages[page] {
		longest = max(longest, len(s.Entries))
	}
	for _, s := range sh.pages[page] {
		before := len(s.Entries)
		s.shorten(longest / 2)
		smaller = smaller || len(s.Entries) < before
	}
	if stories := sh.pages[page]; !smaller && len(stories) > 0 {
		for _, s := range slices.Clone(stories[:(len(stories)+1)/2]) {
			sh.drop(s)
		}
		return true
	}
	return smaller
}
