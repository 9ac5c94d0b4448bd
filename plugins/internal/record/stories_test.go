package record

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/learn"
	"muster.dev/muster/plugins/internal/core/preempt"
)

var (
	forQuota   = journal.Wait{Reason: v1alpha1.WaitingForQuota, Message: "8 of 8 are used"}
	forNodes   = journal.Wait{Reason: v1alpha1.WaitingForNodes, Message: "1 of 2 pods fit"}
	forMembers = journal.Wait{Reason: v1alpha1.WaitingForMembers, Message: "1 of 2 pods exist"}
	start      = journal.Start{Members: 2, Accelerators: 8, Pool: "h100", Waited: time.Minute}
	whole      = journal.Whole{Members: 2, Accelerators: 8}
	end        = journal.End{}
)

func reclaimed(victim, by effect.Subject) journal.Eviction {
	victims := effect.Victims{Subject: victim, Cause: preempt.Reclaim, Pods: []*corev1.Pod{pod("a"), pod("b")}, Whole: true}
	return journal.Eviction{Victims: victims, By: by, Pool: "h100"}
}

func TestALossIsToldUnlessThePodTurnsOutToHaveSucceeded(t *testing.T) {
	l, train := newServer().lead(t), job("vision", "train")
	l.hears(train, start, journal.Departure{Pod: pod("a")}, journal.Departure{Pod: pod("b")}, journal.Success{Pod: "a"}, whole)
	if lost := l.tells(train, "Started Lost Restored")[1]; lost.Message != "1 pod failed or got deleted: b on node n1" {
		t.Errorf("the loss reads %q", lost.Message)
	}
	l.hears(train, journal.Departure{Pod: pod("c")}, end, journal.Success{Pod: "c"})
	if last := l.tells(train, "Started Lost Restored Ended")[3]; last.Message != "no pod is left; 2 pods succeeded" {
		t.Errorf("the end reads %q", last.Message)
	}
}

func TestPodsThatArriveOneByOneAreNoWait(t *testing.T) {
	l, quick, slow := newServer().lead(t), job("vision", "quick"), job("vision", "slow")
	l.hears(slow, forMembers)
	l.passes(time.Minute)
	l.hears(slow, start)
	l.hears(quick, forMembers, start)
	l.tells(quick, "Started")
	l.tells(slow, "Waiting Started")
}

func TestAGangWhoseOwnerIsDeletedKeepsItsQueue(t *testing.T) {
	l, train := newServer().lead(t), job("vision", "train")
	l.hears(train, forQuota)
	orphan := effect.Subject{Key: train.Key, Owner: corev1.ObjectReference{Kind: "Pod", Name: "train-0"}, Queue: "default"}
	l.take(journal.Batch{Until: l.now, Notes: []journal.Note{{At: l.now, Subject: orphan, Provisional: true, What: forMembers}}})
	l.hears(orphan, end)
	l.tells(train, "Waiting Ended")
	if h := l.Histories("", "", "").Items[0]; h.Queue != "q" || h.User != "vision" || h.Owner != "job/train" {
		t.Errorf("the history is %+v", h)
	}
}

func TestAGangWhoseOwnerIsDeletedKeepsItsUserUnderTheNextLeader(t *testing.T) {
	s, train := newServer(), job("vision", "train")
	train.User = "ann"
	l := s.lead(t)
	l.hears(train, start)
	l.saves()

	l = s.elect(t, journal.Opening{Gangs: []cluster.GangKey{train.Key}})
	orphan := effect.Subject{Key: train.Key, Queue: "default", User: "vision"}
	l.take(journal.Batch{Until: l.now, Notes: []journal.Note{{At: l.now, Subject: orphan, Provisional: true, What: whole}}})
	l.load(t.Context())
	if h := l.Histories("", "", "").Items[0]; h.Queue != "q" || h.User != "ann" || h.Owner != "job/train" {
		t.Errorf("the history is %+v", h)
	}
}

func TestAGangThatComesBackOnlyToBeExpeditedEndsAgain(t *testing.T) {
	l, train := newServer().lead(t), job("vision", "train")
	l.hears(train, start, end, journal.Expediting{By: "q"}, forMembers, end)
	l.tells(train, "Started Ended Expedited Ended")
}

func TestANewLeaderCarriesStoriesOnAndRepeatsNothing(t *testing.T) {
	s := newServer()
	runs, waits, gone, silent, unsaved := job("a", "runs"), job("a", "waits"), job("a", "gone"), job("a", "silent"), job("a", "unsaved")
	l := s.lead(t)
	l.hears(runs, forQuota, start)
	l.hears(gone, start)
	for _, g := range []effect.Subject{waits, silent, unsaved} {
		l.hears(g, forQuota)
	}
	l.saves()
	l.hears(unsaved, start)

	l = s.elect(t, journal.Opening{Gangs: []cluster.GangKey{runs.Key, waits.Key, silent.Key, unsaved.Key}})
	l.hears(runs, whole)
	l.hears(unsaved, whole)
	l.hears(waits, forQuota, forNodes)
	if l.Histories("", "", "") != nil {
		t.Error("there is an answer before the stored record was looked for")
	}
	l.load(t.Context())
	l.tells(runs, "Waiting Started")
	l.tells(unsaved, "Waiting Started")
	l.tells(waits, "Waiting Waiting")
	l.tells(silent, "Waiting")
	l.tells(gone, "Started Ended")
}

func TestOnlyWhoMayReadAllNamespacesLearnsWhoThePreemptorWas(t *testing.T) {
	l, victim, preemptor := newServer().lead(t), job("vision", "train"), job("secret", "paper")
	preemptor.Owner.UID = "1234"
	l.hears(preemptor, start)
	l.hears(victim, start, reclaimed(victim, preemptor))
	if by := l.tells(victim, "Started Evicted")[1].By; by.Namespace != "secret" || by.Gang != "job-paper" || by.User != "secret" {
		t.Errorf("the preemptor is %+v", by)
	}
	for _, asked := range []string{"", "secret"} {
		answer, err := json.Marshal(l.Histories("vision", asked, ""))
		text := string(answer)
		if err != nil || strings.Contains(text, "secret") || strings.Contains(text, "paper") || asked == "" && !strings.Contains(text, "takes back its guarantee") {
			t.Errorf("the tenant reads %s, %v", text, err)
		}
	}
}

func TestALongStoryDropsWaitsBeforeEvictions(t *testing.T) {
	l, train := newServer().lead(t), job("vision", "train")
	l.hears(train, forQuota, start, reclaimed(train, job("vision", "urgent")))
	for range 50 {
		l.hears(train, forQuota, forNodes)
	}
	l.tells(train, "Waiting Started Evicted"+strings.Repeat(" Waiting", maxEntries-3))
	if omitted := l.Histories("", "", "").Items[0].Omitted; omitted != 103-maxEntries {
		t.Errorf("%d entries are said to be omitted", omitted)
	}
}

func TestTheLastTenThousandGangsAndThoseThatRunAreKeptInFewWrites(t *testing.T) {
	const gangs = 15_000
	s, service := newServer(), job("a", "service")
	l, begun := s.lead(t), s.now
	l.hears(service, start)
	for i := range gangs {
		l.passes(time.Second)
		if l.hears(job("a", fmt.Sprint(i)), start, end); i%1000 == 999 {
			l.saves()
		}
	}
	if s.writes > gangs/100 || len(s.objects) > storyPages+2 {
		t.Errorf("%d gangs took %d writes to %d objects", gangs, s.writes, len(s.objects))
	}

	l = s.elect(t, journal.Opening{Gangs: []cluster.GangKey{service.Key}})
	l.load(t.Context())
	l.tells(service, "Started")
	l.tells(job("a", "0"), "")
	l.tells(job("a", fmt.Sprint(gangs-keptStories)), "Started Ended")
	if since := l.Histories("", "", "none").Coverage.Since.Sub(begun); since != 4000*time.Second {
		t.Errorf("the record claims every gang from %s after its start, but has dropped the first 4000", since)
	}
	l.warns("")
}

func TestARecordThatIsFullOfLiveGangsSaysSo(t *testing.T) {
	l := newServer().lead(t)
	for i := range storyPages*storiesPerPage + 1 {
		l.hears(job("a", fmt.Sprint(i)), forQuota)
	}
	l.warns("was full")
}

func TestAPageThatOutgrowsItsConfigMapIsShortened(t *testing.T) {
	s := newServer()
	l := s.lead(t)
	for i := range storiesPerPage {
		for _, wait := range []journal.Wait{forQuota, forNodes, forQuota, forNodes, forQuota, forNodes, forQuota, forNodes} {
			for range 20 {
				wait.Message += rand.Text()
			}
			l.hears(job("a", fmt.Sprint(i)), wait)
		}
	}
	l.saves()
	l.saves()
	if size := len(s.objects[storiesName(0)].BinaryData[contentKey]); size > maxStored {
		t.Errorf("the page has %d bytes", size)
	}
	l = s.lead(t)
	if kept := len(l.Histories("", "", "").Items); kept != storiesPerPage {
		t.Errorf("%d stories are kept", kept)
	}
	l.warns("was full")
}

func TestRunTimesAreLearnedFromStoredStoriesButNotFromVictims(t *testing.T) {
	s := newServer()
	l, victim := s.lead(t), job("a", "sweep-0")
	l.hears(victim, start, journal.Departure{Pod: pod("x"), Ran: time.Second}, reclaimed(victim, job("a", "urgent")), end)
	if l.Guess() != nil {
		t.Error("an evicted gang's run time was learned")
	}
	for i := 1; i <= 3; i++ {
		l.hears(job("a", fmt.Sprint("sweep-", i)), start, journal.Departure{Pod: pod("x"), Succeeded: true, Ran: time.Duration(i) * time.Hour}, end)
	}
	l.saves()
	if got := s.lead(t).Guess()(learn.Traits{Namespace: "a", User: "a", Queue: "q", Name: "job-sweep-9", Accelerators: 8}, time.Minute); got != 2*time.Hour {
		t.Errorf("the guess is %s, want the median of 2h", got)
	}
}

func TestAnOwnerOfAnyLengthCostsNoOtherStory(t *testing.T) {
	s, train, huge := newServer(), job("vision", "train"), job("a", strings.Repeat("x", 1<<20))
	huge.Key.Kind, huge.Owner.Kind = huge.Key.Name, huge.Key.Name
	l := s.lead(t)
	l.hears(train, start, reclaimed(train, huge), end)
	l.hears(huge, start, end)
	l.saves()

	l = s.lead(t)
	l.tells(train, "Started Evicted Ended")
	l.warns("")
	if answer, err := json.Marshal(l.Histories("", "", "")); err != nil || len(answer) > 10*maxText {
		t.Errorf("the histories have %d bytes, %v", len(answer), err)
	}
}

func TestARunIsLearnedOnceHoweverOftenItsGangEnds(t *testing.T) {
	l, train := newServer().lead(t), job("a", "train")
	l.hears(train, start, journal.Departure{Pod: pod("x"), Succeeded: true, Ran: time.Hour}, end, forQuota, end, forQuota, end)
	if got := l.Guess()(learn.Traits{Queue: "q"}, 0); got != 0 {
		t.Errorf("one run makes the guess %s", got)
	}
}

func TestPagesOfHistoriesRepeatNothingWhileGangsCome(t *testing.T) {
	l := newServer().lead(t)
	for _, of := range []effect.Subject{job("a", "x"), job("a", "y"), job("b", "x"), job("c", "x")} {
		l.hears(of, start, end)
		of.Key.UID = "again"
		l.hears(of, start)
	}
	page := func(scope string, after types.NamespacedName, limit int64, want string) {
		t.Helper()
		list, got := l.HistoriesAfter(scope, "", "", after, limit), ""
		for _, h := range list.Items {
			got += fmt.Sprintf("%s/%s:%d ", h.Namespace, h.Name, len(h.Entries))
		}
		if got += fmt.Sprint("+", ptr.Deref(list.RemainingItemCount, 0)); got != want {
			t.Errorf("the page after %s is %q, want %q", after, got, want)
		}
	}
	page("", types.NamespacedName{}, 2, "a/job-x:5 a/job-y:5 +2")
	l.hears(job("a", "earlier"), start)
	page("", types.NamespacedName{Namespace: "a", Name: "job-y"}, 2, "b/job-x:5 c/job-x:5 +0")
	page("a", types.NamespacedName{Namespace: "a", Name: "job-earlier"}, 1, "a/job-x:5 +1")
}
