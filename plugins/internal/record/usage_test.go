package record

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/quota"
)

const (
	ann                     = "vision/q/ann/h100"
	byQueue, byUser, byPool = visibilityv1alpha1.ByQueue, visibilityv1alpha1.ByUser, visibilityv1alpha1.ByPool
)

func TestATenantSeesItsOwnUsersAndItsQueuesTotals(t *testing.T) {
	l := newServer().lead(t)
	l.passes(time.Hour, ann, "speech/q/speech/", "ads/other/ads/h100")
	l.counts("", byQueue, "other=8 q=16")
	l.counts("", byUser, "ads=8 ann=8 speech=8")
	l.counts("", byPool, "(none)=8 h100=16")
	l.counts("vision", byQueue, "q=16")
	l.counts("vision", byUser, "ann=8")
	l.counts("vision", byPool, "h100=8")
}

func TestWaitsAndEvictionsAreCounted(t *testing.T) {
	l, train := newServer().lead(t), job("vision", "train")
	l.hears(train, start, reclaimed(train, job("b", "urgent")), journal.Start{Pool: "h100", Waited: 3 * time.Minute})
	got := l.Usage("", byPool, time.Time{}, time.Time{}).Items[0]
	if got.Name != "h100" || got.Starts != 2 || got.WaitSeconds != 240 || got.LongestWaitSeconds != 180 || got.Evictions != 1 || got.EvictedPods != 2 {
		t.Errorf("the total is %+v", got)
	}
}

func TestUsageIsKeptByTheDayForNinetyDays(t *testing.T) {
	s := newServer()
	l := s.lead(t)
	for range 100 {
		l.passes(oneDay, ann)
		l.saves()
	}
	l, today := s.lead(t), dayOf(s.now)
	l.counts("", byUser, fmt.Sprint("ann=", 8*(90*24+12)))
	if since := l.Usage("", byUser, today.Add(-365*oneDay), time.Time{}).Coverage.Since; !since.Time.Equal(today.Add(-90 * oneDay)) {
		t.Errorf("the answer claims to be from %s", since)
	}
	if got := gpuHours(l.Usage("", byUser, today.Add(-3*oneDay), today.Add(-oneDay))); got != "ann=384" {
		t.Errorf("two days have %s", got)
	}

	l.passes(200 * oneDay)
	l.counts("", byUser, "")
	l.passes(time.Hour, ann)
	l.saves()
	for page, day := range &s.lead(t).ledger.days {
		if day.accounts != nil && !day.start.Equal(dayOf(s.now)) {
			t.Errorf("page %d still has %s", page, day.start)
		}
	}
}

func TestCrashesNeitherLoseNorRepeatWhatStillRuns(t *testing.T) {
	s := newServer()
	l, begun := s.lead(t), s.now
	for _, saved := range []time.Duration{time.Hour, 0, 20 * time.Hour} {
		if saved > 0 {
			l.passes(saved, ann)
			l.saves()
		}
		l.passes(time.Hour, ann)
		s.now = s.now.Add(time.Hour)
		l = s.elect(t, journal.Opening{Running: []journal.Use{gpus(8, ann, begun, s.now)}})
		l.passes(time.Hour, ann)
		l.load(t.Context())
		l.counts("", byUser, fmt.Sprint("ann=", 8*s.now.Sub(begun).Hours()))
	}
}

func TestANewRecordCountsFromItsOwnStart(t *testing.T) {
	s := newServer()
	l := s.elect(t, journal.Opening{Running: []journal.Use{gpus(8, ann, s.now.Add(-oneDay), s.now)}})
	l.load(t.Context())
	l.passes(time.Hour, ann)
	l.counts("", byUser, "ann=8")
}

func TestAWriteWhoseAnswerIsLostCountsOnce(t *testing.T) {
	s := newServer()
	l := s.lead(t)
	for range 2 {
		l.passes(time.Hour, ann)
		s.losesAnswers = true
		l.saves()
		l.warns("cannot be saved")
		s.losesAnswers = false
		l.saves()
		l.warns("")
	}
	s.lead(t).counts("", byUser, "ann=16")
}

func TestAnEmptyClusterCausesNoWrites(t *testing.T) {
	s := newServer()
	l := s.lead(t)
	l.pasts = []quota.Past{{Queue: "q", At: s.now}}
	idle := func() {
		t.Helper()
		before := s.writes
		l.passes(100 * oneDay)
		if l.saves(); s.writes != before {
			t.Errorf("%d writes", s.writes-before)
		}
	}
	idle()
	l.passes(time.Hour, ann)
	l.saves()
	idle()
	l = s.lead(t)
	idle()
}

func TestWithoutTheRightsTheRecordAnswersFromMemoryUntilItHasThem(t *testing.T) {
	s := newServer()
	l := s.lead(t)
	l.passes(time.Hour, ann)
	l.saves()

	s.refuses = apierrors.NewForbidden(configMaps, "", errors.New("not in namespace muster-system"))
	l = s.lead(t)
	l.passes(2*time.Hour, ann)
	l.counts("", byUser, "ann=16")
	l.warns("roles that are older")

	s.refuses = nil
	before := s.writes
	if l.saves(); s.writes != before {
		t.Error("a record that was never read has been overwritten")
	}
	l.load(t.Context())
	l.saves()
	l.warns("")
	s.lead(t).counts("", byUser, "ann=24")
}

func TestUsersBeyondTheBoundAreCountedTogether(t *testing.T) {
	l := newServer().lead(t)
	var accounts []string
	for i := range 3 * maxAccounts {
		accounts = append(accounts, fmt.Sprintf("vision/q/user-%d/h100", i))
	}
	l.passes(time.Hour, accounts...)
	l.counts("", byQueue, "q=48000")
	if users := len(l.Usage("", byUser, time.Time{}, time.Time{}).Items); users != maxAccounts+1 {
		t.Errorf("%d users are kept", users)
	}
	l.warns("was full")
}

func TestRestartsDoNotTakeADayPastItsBound(t *testing.T) {
	s := newServer()
	for round := range 3 {
		l := s.elect(t, journal.Opening{})
		var accounts []string
		for i := range maxAccounts {
			accounts = append(accounts, fmt.Sprintf("vision/q/user-%d-%d/h100", round, i))
		}
		l.passes(time.Hour, accounts...)
		l.load(t.Context())
		l.saves()
	}
	l := s.lead(t)
	l.counts("", byQueue, "q=48000")
	if users := len(l.Usage("", byUser, time.Time{}, time.Time{}).Items); users != maxAccounts+1 {
		t.Errorf("%d users are kept", users)
	}
}

func TestADayThatOutgrowsItsConfigMapKeepsItsTotalsAndItsLargestUsers(t *testing.T) {
	s := newServer()
	l := s.lead(t)
	var accounts []string
	for range maxAccounts - 1 {
		var words strings.Builder
		for range 15 {
			words.WriteString(rand.Text())
		}
		accounts = append(accounts, fmt.Sprintf("vision/q/%s/%s", words.String(), strings.ToLower(words.String())))
	}
	l.passes(time.Hour, ann)
	l.passes(time.Hour, append(accounts, ann)...)
	l.saves()
	l.saves()

	l = s.lead(t)
	l.counts("", byQueue, "q=16008")
	if got := gpuHours(l.Usage("", byUser, time.Time{}, time.Time{})); !strings.Contains(got, "ann=16") {
		t.Error("the largest user is counted with the others")
	}
	l.warns("was full")
}

func TestUseIsCountedWhenTheClockIsSetBack(t *testing.T) {
	s := newServer()
	l, use := s.lead(t), gpus(8, ann, s.now, s.now.Add(time.Hour))
	use.Until = s.now.Add(-time.Minute)
	l.take(journal.Batch{Until: use.Until, Uses: []journal.Use{use}})
	l.counts("", byUser, "ann=8")
}
