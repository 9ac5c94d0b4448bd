package core

import (
	"container/heap"
	"time"
)

// alarms is a heap of the gangs that have something due.
type alarms []*Gang

func (a alarms) Len() int { return len(a) }

func (a alarms) Less(i, j int) bool {
	if c := a[i].alarm.Compare(a[j].alarm); c != 0 {
		return c < 0
	}
	return a[i].key.compare(a[j].key) < 0
}

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].alarmIndex, a[j].alarmIndex = i, j
}

func (a *alarms) Push(element any) {
	g := element.(*Gang)
	g.alarmIndex = len(*a)
	*a = append(*a, g)
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	g := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	return g
}

func (s *State) setAlarm(g *Gang, at time.Time) {
	if at.Equal(g.alarm) {
		return
	}
	if !g.alarm.IsZero() {
		heap.Remove(&s.alarms, g.alarmIndex)
	}
	if g.alarm = at; !at.IsZero() {
		heap.Push(&s.alarms, g)
	}
}

func (s *State) ringAlarms() {
	for len(s.alarms) > 0 && !s.alarms[0].alarm.After(s.now) {
		g := s.alarms[0]
		s.setAlarm(g, time.Time{})
		s.Redescribe(g.key)
		s.retry(g)
		if g.hold != nil {
			s.recheck(g.hold)
			// Others may have counted on a pod of its hold that is now stuck.
			s.WakeSoon()
		}
	}
}

// nextAlarm is the first moment at which time alone changes something for the gang.
func (s *State) nextAlarm(g *Gang) (next time.Time) {
	consider := func(at time.Time) {
		if at.After(s.now) {
			next = earliest(next, at)
		}
	}
	consider(g.spec.Recheck)
	consider(g.attempts.notBefore)
	consider(g.attempts.displacesAt())
	consider(g.starvesAt())
	consider(g.repairEnds())
	consider(afterLeeway(g.lentUntil()))
	if len(g.members) == 0 {
		consider(g.repair.forgetAt())
	}
	if g.starting != nil && g.starting.undecided() {
		consider(g.starting.deadline)
	}
	if g.hold != nil {
		for p := range g.hold.awaited {
			if !p.Deadline.IsZero() {
				consider(p.Deadline.Add(stuckAfter))
			}
			consider(p.overrunsAt())
		}
	}
	return next
}
