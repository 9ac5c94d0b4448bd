package record

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/learn"
)

const (
	maxEntries, maxText = 32, 512
	// A story that is shortened keeps its first entries, and drops waits before anything else but among its last.
	firstEntries, lastEntries = 2, 8
	// arrivalTime is how long an owner may take to create or delete a gang's pods without that counting as a wait.
	arrivalTime = 2 * time.Second
	// namedPods is how many lost pods an entry names.
	namedPods = 3
)

// clip is for all text that a tenant can choose. The API server does not limit the words of an owner reference.
func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText-3], "") + "..."
}

func idOf(key cluster.GangKey) gangID {
	return gangID{key.Namespace, clip(key.Kind), clip(key.Name), clip(string(key.UID))}
}

func (id gangID) key() cluster.GangKey {
	return cluster.GangKey{Kind: id.Kind, Namespace: id.Namespace, Name: id.Name, UID: types.UID(id.UID)}
}

func (s *story) last() *entry { return s.Entries[len(s.Entries)-1] }

func (s *story) over() bool { return s.last().Type == ended }

func (s *story) traits() learn.Traits {
	return learn.Traits{Namespace: s.Namespace, User: s.User, Queue: s.Queue, Name: s.key().GangName(), Accelerators: s.Accelerators}
}

// standing reads off the entries whether a run has begun that is not over, and the last entry that changed how it goes.
func (s *story) standing() (running bool, latest entry) {
	for _, e := range s.Entries {
		switch e.Type {
		case expedited, repairTimeout:
			continue
		case started, restored:
			running = true
		case ended:
			running = false
		case evicted:
			running = running && !e.Whole
		case waiting, lost:
		}
		latest = *e
	}
	return running, latest
}

// add leaves out what the story says already, as when a new leader finds the gang as the last one left it.
func (s *story) add(e *entry) {
	if n := len(s.Entries); n > 1 || n == 1 && e.Type != ended {
		if last := s.last(); last.Reason == string(v1alpha1.WaitingForMembers) && e.At.Sub(last.At) < arrivalTime {
			s.Entries = s.Entries[:n-1]
		}
	}
	running, latest := s.standing()
	waitsOn := e.Type == waiting && latest.Type == waiting && e.Reason == latest.Reason
	endsAgain := e.Type == ended && latest.Type == ended && s.over()
	if waitsOn || endsAgain || e.found && running && latest.Type != waiting && latest.Type != lost {
		return
	}
	if e.found && running {
		e.Type, e.Message = restored, fmt.Sprintf("its minimum is bound again, with %s", explain.Pods(int(e.Pods)))
	}
	s.Entries = append(s.Entries, e)
	s.shorten(maxEntries)
}

func (s *story) shorten(most int) {
	for len(s.Entries) > max(most, firstEntries+1) {
		middle := s.Entries[firstEntries:max(firstEntries, len(s.Entries)-lastEntries)]
		i := firstEntries + max(0, slices.IndexFunc(middle, func(e *entry) bool { return e.Type == waiting }))
		s.Entries, s.Omitted = slices.Delete(s.Entries, i, i+1), s.Omitted+1
	}
}

// follow puts the story after an earlier leader's of the same gang.
func (s *story) follow(earlier *story) {
	if s.Owner == "" && earlier.Owner != "" {
		// The owner was gone before this leader could read it.
		s.Owner, s.Queue, s.User = earlier.Owner, earlier.Queue, earlier.User
	}
	own := s.Entries
	s.Entries, s.Created = earlier.Entries, earlier.Created
	s.Omitted, s.Succeeded = s.Omitted+earlier.Omitted, s.Succeeded+earlier.Succeeded
	for _, e := range own {
		s.add(e)
	}
}

// entryFor returns nil for what makes no entry of its own.
func entryFor(note journal.Note) *entry {
	e := &entry{At: note.At.UTC()}
	switch what := note.What.(type) {
	case journal.Wait:
		e.Type, e.Reason, e.Message = waiting, string(what.Reason), what.Message
	case journal.Start:
		e.Type, e.Pods = started, int32(what.Members)
		e.Message = fmt.Sprintf("its minimum of %d is bound in queue %q, after a wait of %s", what.Members, note.Queue, what.Waited.Round(time.Second))
	case journal.Whole:
		e.Type, e.Pods, e.found = started, int32(what.Members), true
		e.Message = fmt.Sprintf("it was found with %s bound in queue %q, running since %s",
			explain.Pods(what.Members), note.Queue, cmp.Or(what.Since, note.At).UTC().Format(time.RFC3339))
	case journal.Eviction:
		e.Type, e.Reason, e.Pods, e.Whole = evicted, string(what.Cause), int32(len(what.Pods)), what.Whole
		e.Message = explain.Pods(len(what.Pods)) + " " + what.Why(what.By)
		if by := what.By; by.Key.Name != "" {
			e.By = &preemptor{by.Key.Namespace, clip(by.Key.GangName()), clip(by.User), clip(by.Queue)}
		}
	case journal.Expediting:
		e.Type, e.Message = expedited, fmt.Sprintf("queue %q has moved it to the front", what.By)
	case journal.Expiry:
		e.Type = repairTimeout
		e.Message = fmt.Sprintf("it had %d bound of its minimum of %d, and made no progress for %s", what.Live, what.Minimum, what.Timeout)
	default:
		return nil
	}
	e.Message = clip(e.Message)
	return e
}

func (e *entry) wordLoss() {
	e.Message = explain.Pods(int(e.Pods)) + " failed or got deleted: " + strings.Join(e.names[:min(len(e.names), namedPods)], ", ")
	if e.Pods > namedPods {
		e.Message += fmt.Sprintf(" and %d more", e.Pods-namedPods)
	}
	e.Message = clip(e.Message)
}

func (e *entry) wordEnd() {
	if e.Message = "no pod is left"; e.Pods > 0 {
		e.Message += "; " + explain.Pods(int(e.Pods)) + " succeeded"
	}
}
