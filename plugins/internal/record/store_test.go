package record

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/journal"
)

func TestALeaderThatWasFrozenLeavesItsSuccessorsSaveAlone(t *testing.T) {
	s := newServer()
	frozen := s.lead(t)
	frozen.passes(time.Hour, ann)
	frozen.saves()
	next := s.lead(t)
	next.passes(time.Hour, "speech/q/bob/h100")
	next.saves()

	frozen.passes(time.Hour, ann)
	frozen.saves()
	frozen.warns("cannot be saved")
	s.lead(t).counts("", byUser, "ann=8 bob=8")
}

func TestALeaderWritesOverItsPredecessorsLateSaveAtTheSecondTry(t *testing.T) {
	s := newServer()
	last, next := s.lead(t), s.lead(t)
	last.passes(time.Minute, ann)
	last.saves()
	next.passes(time.Hour, ann)
	next.saves()
	next.saves()
	next.warns("")
	s.lead(t).counts("", byUser, "ann=8")
}

func TestAnEditOfMetadataDelaysNoSave(t *testing.T) {
	s := newServer()
	l := s.lead(t)
	for range 2 {
		l.passes(time.Hour, ann)
		l.saves()
		l.warns("")
		for _, object := range s.objects {
			object.ResourceVersion += "-annotated"
		}
	}
	s.lead(t).counts("", byUser, "ann=16")
}

func TestAConfigMapWithoutTheLabelIsNeverOverwritten(t *testing.T) {
	s := newServer()
	s.objects[HeadName] = &corev1.ConfigMap{Data: map[string]string{"theirs": "kept"}}
	s.objects[HeadName].ResourceVersion = "0"
	l := s.lead(t)
	for range 3 {
		l.passes(time.Hour, ann)
		l.saves()
	}
	if data := s.objects[HeadName].Data; data["theirs"] != "kept" {
		t.Errorf("it now has %v", data)
	}
	l.warns("cannot be saved")
	s.lead(t).counts("", byUser, "ann=24")
}

func TestARecordThatIsDeletedUnderItsLeaderComesBackWhole(t *testing.T) {
	s, train := newServer(), job("vision", "train")
	l := s.lead(t)
	l.hears(train, start, end)
	l.passes(2*oneDay, ann)
	l.saves()
	clear(s.objects)
	l.passes(time.Hour, ann)
	l.saves()
	l.saves()

	l = s.lead(t)
	l.counts("", byQueue, "q=392")
	l.tells(train, "Started Ended")
}

func TestADayThatIsCopiedToAnotherObjectCountsOnce(t *testing.T) {
	s, _ := version1(t)
	page := pageOf(dayOf(s.now))
	copied := s.objects[usageName(page)].DeepCopy()
	copied.Name = usageName(page + 1)
	s.objects[copied.Name] = copied
	l := s.lead(t)
	l.counts("", byUser, "vision=8")
	l.warns("found damaged")
}

func TestANewLeaderReportsEachObjectThatWasDeletedOnce(t *testing.T) {
	for _, name := range []string{HeadName, storiesName(0), usageName(pageOf(dayOf(newServer().now)))} {
		s := newServer()
		l := s.lead(t)
		l.hears(job("vision", "train"), start, end)
		l.passes(time.Hour, ann)
		l.saves()
		s.lead(t).warns("")

		delete(s.objects, name)
		l = s.lead(t)
		l.warns("deleted at 2027-03-01T13:00:00Z")
		l.saves()
		s.now = s.now.Add(time.Hour)
		s.lead(t).warns("deleted at 2027-03-01T13:00:00Z")

		clear(s.objects)
		s.lead(t).warns("")
	}
}

func TestAPodThatEndsWhileNobodyLeadsCountsOnceUntilItsEnd(t *testing.T) {
	s, train := newServer(), job("vision", "train")
	began := s.now
	ran := func(of string, from, until time.Duration) journal.Finished {
		return journal.Finished{Gang: train.Key, Use: gpus(8, of, began.Add(from), began.Add(until))}
	}
	l := s.lead(t)
	l.hears(train, start)
	l.passes(time.Hour, ann, "speech/q/counted/h100")
	l.saves()
	s.now = s.now.Add(3 * time.Hour)
	found := journal.Opening{Finished: []journal.Finished{
		ran(ann, 0, 3*time.Hour), ran("speech/q/counted/h100", 0, time.Hour),
		ran("speech/q/unseen/h100", 90*time.Minute, 2*time.Hour), ran("speech/q/skewed/h100", 0, 99*time.Hour),
	}}
	for range 2 {
		l = s.elect(t, found)
		l.load(t.Context())
		l.counts("", byUser, "ann=24 counted=8 unseen=4 vision=0")
		if ended := l.tells(train, "Started Ended")[1].Time; !ended.Time.Equal(began.Add(3 * time.Hour)) {
			t.Errorf("it ended at %s, want three hours after %s", ended, began)
		}
		l.saves()
	}
}
