package engine

import (
	"muster.dev/muster/plugins/internal/core/journal"
)

// OpenJournal follows Lead. From then on notes pile up until TakeJournal.
func (s *State) OpenJournal() (opening journal.Opening) {
	s.journal, opening = journal.Open(s.store)
	for _, g := range s.gangs {
		s.journal.Changed(g.Gang, &g.told, g.explanation.Wait)
	}
	return opening
}

// TakeJournal returns what has happened since its last call.
func (s *State) TakeJournal() journal.Batch { return s.journal.Take() }
