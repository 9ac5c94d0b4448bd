package record

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/moment"
)

const (
	oneDay = 24 * time.Hour
	// kept is how far back usage goes before today.
	kept = (usagePages - 1) * oneDay

	// Past maxAccounts in a day, further users are counted together. Past twice as many, so is all else.
	maxAccounts  = 2000
	maxRows      = 2*maxAccounts + 1
	maxResources = 32
	others       = "(others)"
)

func dayOf(t time.Time) time.Time { return t.UTC().Truncate(oneDay) }

func pageOf(day time.Time) int { return int(day.Unix() / int64(oneDay.Seconds()) % usagePages) }

// ledger is usage by day. A day takes the page of the one that is dropped for it.
type ledger struct {
	days  [usagePages]day
	dirty [usagePages]bool
	// overflowed means that accounts have been counted together, since this was last reset.
	overflowed bool
}

type day struct {
	start, until time.Time
	accounts     map[account]*sums
}

// add counts that part of the other. Counts of events cannot be divided, and are added whole.
func (s *sums) add(other *sums, part float64) {
	s.AcceleratorSeconds += other.AcceleratorSeconds * part
	for name, seconds := range other.ResourceSeconds {
		if s.ResourceSeconds == nil {
			s.ResourceSeconds = map[corev1.ResourceName]float64{}
		}
		if _, known := s.ResourceSeconds[name]; known || len(s.ResourceSeconds) < maxResources || name == corev1.ResourceCPU || name == corev1.ResourceMemory {
			s.ResourceSeconds[name] += seconds * part
		}
	}
	s.Starts += other.Starts
	s.WaitSeconds += other.WaitSeconds
	s.LongestWaitSeconds = max(s.LongestWaitSeconds, other.LongestWaitSeconds)
	s.Evictions += other.Evictions
	s.EvictedPods += other.EvictedPods
}

// of returns an account's sums on the day of a moment, for a change.
func (l *ledger) of(a account, at time.Time) *sums {
	start := dayOf(at)
	d := &l.days[pageOf(start)]
	if l.dirty[pageOf(start)] = true; !d.start.Equal(start) {
		*d = day{start: start, accounts: map[account]*sums{}}
		l.dropBefore(start.Add(-kept))
	}
	return l.within(d, a)
}

// within is the only way to a new account, so that a day stays within maxRows.
func (l *ledger) within(d *day, a account) *sums {
	a.User = clip(a.User)
	if d.accounts[a] == nil && len(d.accounts) >= maxAccounts {
		a.User, l.overflowed = others, true
	}
	if d.accounts[a] == nil && len(d.accounts) >= 2*maxAccounts {
		a = everybodyElse
	}
	return d.of(a)
}

var everybodyElse = account{others, others, others, others}

func (d *day) of(a account) *sums {
	if d.accounts[a] == nil {
		d.accounts[a] = &sums{}
	}
	return d.accounts[a]
}

// squeeze counts the smaller half of the users together or, with none left, of the accounts. It reports whether it could.
func (d *day) squeeze() bool {
	accounts := slices.SortedFunc(maps.Keys(d.accounts), func(a, b account) int {
		return cmp.Or(cmp.Compare(d.accounts[a].AcceleratorSeconds, d.accounts[b].AcceleratorSeconds), compareAccounts(a, b))
	})
	accounts = slices.DeleteFunc(accounts, func(a account) bool { return a == everybodyElse })
	if users := slices.DeleteFunc(slices.Clone(accounts), func(a account) bool { return a.User == others }); len(users) > 0 {
		accounts = users
	}
	for _, a := range accounts[:(len(accounts)+1)/2] {
		into := account{a.Namespace, a.Queue, others, a.Pool}
		if into == a {
			into = everybodyElse
		}
		d.of(into).add(d.accounts[a], 1)
		delete(d.accounts, a)
	}
	return len(accounts) > 0
}

func (l *ledger) dropBefore(oldest time.Time) {
	for page, d := range &l.days {
		if d.accounts != nil && d.start.Before(oldest) {
			l.days[page], l.dirty[page] = day{}, true
		}
	}
}

// use counts the part of a use that is not before a moment, evenly over its days.
func (l *ledger) use(u journal.Use, notBefore time.Time) {
	whole := sums{AcceleratorSeconds: u.AcceleratorSeconds, ResourceSeconds: u.Seconds}
	// The sums are by the monotonic clock, and days by the wall clock, which may have been set in between.
	if u.From, u.Until = u.From.Round(0), u.Until.Round(0); !u.From.Before(u.Until) {
		u.From = u.Until.Add(-time.Nanosecond)
	}
	for from := slices.MaxFunc([]time.Time{u.From, notBefore, dayOf(u.Until).Add(-kept)}, time.Time.Compare); from.Before(u.Until); {
		until := moment.Earliest(u.Until, dayOf(from).Add(oneDay))
		l.of(account(u.Account), from).add(&whole, float64(until.Sub(from))/float64(u.Until.Sub(u.From)))
		d := &l.days[pageOf(dayOf(from))]
		d.until, from = moment.Latest(d.until, until), until
	}
}

// merge adds a stored day to what was counted before that could be read.
func (l *ledger) merge(stored *usagePage) {
	if len(stored.Rows) == 0 {
		return
	}
	page := pageOf(stored.Day)
	own := l.days[page]
	if own.accounts != nil && !own.start.Equal(stored.Day) {
		return
	}
	d := &l.days[page]
	*d = day{start: stored.Day.UTC(), until: moment.Latest(own.until, stored.Until), accounts: map[account]*sums{}}
	for _, r := range stored.Rows {
		d.of(r.account).add(&r.sums, 1)
	}
	for _, a := range slices.SortedFunc(maps.Keys(own.accounts), compareAccounts) {
		l.within(d, a).add(own.accounts[a], 1)
	}
}

func (l *ledger) page(page int) *usagePage {
	d := l.days[page]
	stored := &usagePage{Day: d.start, Until: d.until.UTC()}
	for _, a := range slices.SortedFunc(maps.Keys(d.accounts), compareAccounts) {
		stored.Rows = append(stored.Rows, row{a, *d.accounts[a]})
	}
	return stored
}

func compareAccounts(a, b account) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.User, b.User), cmp.Compare(a.Pool, b.Pool))
}
