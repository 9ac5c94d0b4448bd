package record

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func holding(t *testing.T, name string, text []byte) *corev1.ConfigMap {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(text)
	must(t, errors.Join(err, packer.Close()))
	object := &corev1.ConfigMap{Data: map[string]string{"version": "1"}, BinaryData: map[string][]byte{"record.json.gz": packed.Bytes()}}
	object.Name, object.ResourceVersion, object.Labels = name, "0", map[string]string{partLabel: "any"}
	return object
}

func compact(t *testing.T, text []byte) string {
	var out bytes.Buffer
	must(t, json.Compact(&out, text))
	return out.String()
}

// version1 is a record as the first release that had one wrote it. Its files are never regenerated.
func version1(t *testing.T) (*server, map[string]string) {
	s, texts := newServer(), map[string]string{}
	s.now = s.now.Add(2 * time.Hour)
	paths, err := filepath.Glob("testdata/v1/*.json")
	must(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		s.objects[name], texts[name] = holding(t, name, text), compact(t, text)
	}
	return s, texts
}

const storedStory = "Waiting Expedited Started Lost Restored RepairTimeout Evicted Ended"

func TestVersion1IsRead(t *testing.T) {
	s, _ := version1(t)
	l := s.lead(t)
	l.counts("", byUser, "vision=8")
	l.tells(job("vision", "train"), storedStory)
	l.warns("")
	want := []quota.Past{{Queue: "q", Own: true, User: "vision", At: s.now.Add(-time.Hour), Average: map[corev1.ResourceName]float64{"nvidia.com/gpu": 0.5}}}
	if diff := cmp.Diff(want, (<-l.Recall(t.Context()).legacy).Pasts); diff != "" {
		t.Error(diff)
	}
}

func TestTheNextLeaderRecallsTheLatestPlacesInLine(t *testing.T) {
	s := newServer()
	l := s.lead(t)
	l.requeued = map[cluster.GangKey]time.Time{}
	for i := range maxRequeued + 1 {
		l.requeued[job("vision", fmt.Sprint("train-", i)).Key] = s.now.Add(time.Duration(i) * time.Second)
	}
	l.passes(time.Hour, "vision/q/vision/")
	l.saves()
	delete(l.requeued, job("vision", "train-0").Key)
	if diff := cmp.Diff(l.requeued, (<-s.lead(t).Recall(t.Context()).legacy).Requeued); diff != "" {
		t.Error(diff)
	}
}

func TestPlacesInLineThatOutgrowTheHeadCostNoShares(t *testing.T) {
	s := newServer()
	l := s.lead(t)
	long := func() (text string) {
		for len(text) < maxText-50 {
			text += rand.Text()
		}
		return text
	}
	l.requeued = map[cluster.GangKey]time.Time{}
	for range maxRequeued {
		l.requeued[cluster.GangKey{Namespace: "vision", Kind: long(), Name: long(), UID: types.UID(long())}] = s.now
	}
	l.pasts = []quota.Past{{Queue: "q", Own: true, User: "ann", At: s.now, Average: map[corev1.ResourceName]float64{"nvidia.com/gpu": 8}}}
	l.passes(time.Hour, ann)
	l.saves()
	if legacy := <-s.lead(t).Recall(t.Context()).legacy; len(legacy.Pasts) != 1 || len(legacy.Requeued) != maxRequeued/2 {
		t.Errorf("%d shares and %d places are recalled", len(legacy.Pasts), len(legacy.Requeued))
	}
	s.lead(t).warns("was full")
}

func TestVersion1IsWritten(t *testing.T) {
	s := newServer()
	l, train, urgent := s.lead(t), job("vision", "train"), job("vision", "urgent")
	l.hears(train, forQuota, journal.Expediting{By: "q"}, start)
	l.passes(time.Hour, "vision/q/vision/h100")
	l.hears(train, journal.Departure{Pod: pod("a")}, whole, journal.Expiry{Timeout: time.Minute, Live: 1, Minimum: 2}, reclaimed(train, urgent),
		journal.Departure{Pod: pod("c"), Succeeded: true, Ran: time.Hour}, journal.Success{Pod: "c"}, end)
	l.pasts = []quota.Past{{Queue: "q", Own: true, User: "vision", At: s.now, Average: map[corev1.ResourceName]float64{"nvidia.com/gpu": 0.5}}}
	l.saves()

	got := map[string]string{}
	for name, object := range s.objects {
		unpacker, err := gzip.NewReader(bytes.NewReader(object.BinaryData["record.json.gz"]))
		must(t, err)
		text, err := io.ReadAll(unpacker)
		must(t, err)
		if got[name] = compact(t, text); object.Data["version"] != "1" || object.Labels["muster.dev/record"] == "" {
			t.Errorf("%s has the data %v and the labels %v", name, object.Data, object.Labels)
		}
	}
	// A field that was added within the version.
	_, want := version1(t)
	want[HeadName] = strings.TrimSuffix(want[HeadName], "}") + `,"parts":["muster-record-usage-39","muster-record-stories-0"]}`
	if !maps.Equal(want, got) {
		t.Error(cmp.Diff(want, got))
	}
}

func TestDamageCostsOnlyItsObjectAndIsRemembered(t *testing.T) {
	name := storiesName(0)
	for what, harm := range map[string]func(*corev1.ConfigMap){
		"no data":       func(o *corev1.ConfigMap) { o.Data, o.BinaryData = nil, nil },
		"a bad version": func(o *corev1.ConfigMap) { o.Data[versionKey] = "one" },
		"cut short":     func(o *corev1.ConfigMap) { o.BinaryData[contentKey] = o.BinaryData[contentKey][:50] },
		"a bad sum":     func(o *corev1.ConfigMap) { o.BinaryData[contentKey][len(o.BinaryData[contentKey])-6]++ },
		"no JSON":       func(o *corev1.ConfigMap) { *o = *holding(t, name, []byte("{")) },
		"a null story":  func(o *corev1.ConfigMap) { *o = *holding(t, name, []byte(`{"stories":[null]}`)) },
		"a bomb": func(o *corev1.ConfigMap) {
			*o = *holding(t, name, append(bytes.Repeat([]byte(" "), maxUnpacked), "{}"...))
		},
		"a bomb of small values": func(o *corev1.ConfigMap) {
			*o = *holding(t, name, []byte(`{"later":[0`+strings.Repeat(",0", maxCommas+1)+"]}"))
		},
		"too many entries": func(o *corev1.ConfigMap) {
			*o = *holding(t, name, []byte(`{"stories":[{"namespace":"a","entries":[{}`+strings.Repeat(",{}", maxEntries)+"]}]}"))
		},
		"a null entry": func(o *corev1.ConfigMap) {
			*o = *holding(t, name, []byte(`{"stories":[{"namespace":"a","entries":[null]}]}`))
		},
	} {
		t.Run(what, func(t *testing.T) {
			s, _ := version1(t)
			harm(s.objects[name])
			s.lead(t).saves()
			must(t, decode(s.objects[name], &storiesPage{}))
			l := s.lead(t)
			l.counts("", byUser, "vision=8")
			l.warns("found damaged")
		})
	}
}

func TestADamagedHeadLeavesUsageAndStories(t *testing.T) {
	s, _ := version1(t)
	s.objects[HeadName].BinaryData = nil
	l := s.lead(t)
	l.counts("", byUser, "vision=8")
	l.tells(job("vision", "train"), storedStory)
	l.warns("found damaged")
}

func TestANewerVersionIsNeverOverwritten(t *testing.T) {
	for _, foundAtStart := range []bool{true, false} {
		s, _ := version1(t)
		l, name := s.lead(t), usageName(pageOf(dayOf(s.now)))
		s.objects[name].Data[versionKey], s.objects[name].ResourceVersion = "2", "later"
		if foundAtStart {
			l = s.lead(t)
		}
		l.passes(time.Hour, ann)
		l.saves()
		before := s.writes
		l.hears(job("a", "new"), start)
		if l.saves(); s.objects[name].Data[versionKey] != "2" || s.writes != before || foundAtStart && s.writes > 0 {
			t.Errorf("%d writes, and the version is %s", s.writes, s.objects[name].Data[versionKey])
		}
		l.warns("a newer release")
		l.tells(job("a", "new"), "Started")
	}
}

func TestTheRoleNamesEveryObject(t *testing.T) {
	manifest, err := os.ReadFile("../../../manifests/install.yaml")
	must(t, err)
	var want []string
	for _, p := range New(nil).parts() {
		want = append(want, p.name)
	}
	got := regexp.MustCompile(HeadName+`[-a-z0-9]*`).FindAllString(string(manifest), -1)
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Error(diff)
	}
}

// The shares are stored under the core's own keys, so rewording those for a message would lose the shares.
func TestTheKeysOfVersion1sSharesAreStillTheCores(t *testing.T) {
	got := []corev1.ResourceName{resource.InPool("cpu", "a"), resource.Elsewhere("cpu")}
	if want := []corev1.ResourceName{`cpu in pool "a"`, "cpu outside the guaranteed pools"}; !slices.Equal(got, want) {
		t.Errorf("the keys are %q, but version 1 has %q", got, want)
	}
}
