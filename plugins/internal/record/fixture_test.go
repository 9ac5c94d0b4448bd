package record

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/journal"
	"muster.dev/muster/plugins/internal/core/quota"
)

var configMaps = corev1.Resource("configmaps")

// server keeps ConfigMaps as the API server does, and has the clock.
type server struct {
	now     time.Time
	objects map[string]*corev1.ConfigMap
	writes  int
	// refuses fails every request, and losesAnswers every write after it is done.
	refuses      error
	losesAnswers bool
}

func newServer() *server {
	return &server{now: time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC), objects: map[string]*corev1.ConfigMap{}}
}

func (s *server) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.ConfigMap, error) {
	if s.refuses == nil && s.objects[name] == nil {
		return nil, apierrors.NewNotFound(configMaps, name)
	}
	return s.objects[name].DeepCopy(), s.refuses
}

func (s *server) List(context.Context, metav1.ListOptions) (*corev1.ConfigMapList, error) {
	list := &corev1.ConfigMapList{}
	for _, object := range s.objects {
		if metav1.HasLabel(object.ObjectMeta, partLabel) {
			list.Items = append(list.Items, *object.DeepCopy())
		}
	}
	return list, s.refuses
}

func (s *server) Create(_ context.Context, object *corev1.ConfigMap, _ metav1.CreateOptions) (*corev1.ConfigMap, error) {
	if s.refuses == nil && s.objects[object.Name] != nil {
		return nil, apierrors.NewAlreadyExists(configMaps, object.Name)
	}
	return s.put(object)
}

func (s *server) Update(ctx context.Context, object *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	current, err := s.Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if current.ResourceVersion != object.ResourceVersion {
		return nil, apierrors.NewConflict(configMaps, object.Name, nil)
	}
	return s.put(object)
}

func (s *server) put(object *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	if s.refuses != nil {
		return nil, s.refuses
	}
	s.writes++
	object = object.DeepCopy()
	object.ResourceVersion, s.objects[object.Name] = strconv.Itoa(s.writes), object
	if s.losesAnswers {
		return nil, context.DeadlineExceeded
	}
	return object, nil
}

// leader is one scheduler process. A crash is to make another.
type leader struct {
	*Record
	t        *testing.T
	server   *server
	pasts    []quota.Past
	requeued map[cluster.GangKey]time.Time
}

func (s *server) elect(t *testing.T, found journal.Opening) *leader {
	l := &leader{Record: New(s), t: t, server: s}
	found.At = s.now
	l.open(found)
	return l
}

func (s *server) lead(t *testing.T) *leader {
	l := s.elect(t, journal.Opening{})
	l.load(t.Context())
	return l
}

func (l *leader) saves() {
	l.save(l.t.Context(), func() engine.Legacy { return engine.Legacy{Pasts: l.pasts, Requeued: l.requeued} })
}

// gpus is a use of n of them, by the account namespace/queue/user/pool.
func gpus(n float64, of string, from, until time.Time) journal.Use {
	words, seconds := strings.Split(of, "/"), n*until.Sub(from).Seconds()
	return journal.Use{
		Account: journal.Account{Namespace: words[0], Queue: words[1], User: words[2], Pool: words[3]}, From: from, Until: until,
		AcceleratorSeconds: seconds, Seconds: map[corev1.ResourceName]float64{"nvidia.com/gpu": seconds},
	}
}

// passes lets time pass, in which each account uses 8 GPUs.
func (l *leader) passes(d time.Duration, accounts ...string) {
	batch := journal.Batch{Until: l.server.now.Add(d)}
	for _, account := range accounts {
		batch.Uses = append(batch.Uses, gpus(8, account, l.server.now, batch.Until))
	}
	l.server.now = batch.Until
	l.take(batch)
}

func job(namespace, name string) effect.Subject {
	return effect.Subject{
		Key:   cluster.GangKey{Kind: "job", Namespace: namespace, Name: name, UID: types.UID("uid-" + name)},
		Owner: corev1.ObjectReference{Kind: "Job", Name: name}, Queue: "q", User: namespace,
	}
}

func pod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Spec: corev1.PodSpec{NodeName: "n1"}}
}

func (l *leader) hears(of effect.Subject, happenings ...journal.Happening) {
	batch := journal.Batch{Until: l.server.now}
	for _, what := range happenings {
		batch.Notes = append(batch.Notes, journal.Note{At: l.server.now, Subject: of, What: what})
	}
	l.take(batch)
}

// tells checks the types of a gang's entries, after Created.
func (l *leader) tells(of effect.Subject, want string) []visibilityv1alpha1.HistoryEntry {
	l.t.Helper()
	var entries []visibilityv1alpha1.HistoryEntry
	var got []string
	for _, h := range l.Histories("", of.Key.Namespace, of.Key.GangName()).Items {
		entries = h.Entries[1:]
	}
	for _, e := range entries {
		got = append(got, string(e.Type))
	}
	if strings.Join(got, " ") != want {
		l.t.Fatalf("%s has the entries %v, want %s", of.Key.Name, got, want)
	}
	return entries
}

func gpuHours(list *visibilityv1alpha1.UsageTotalList) string {
	var totals []string
	for _, total := range list.Items {
		totals = append(totals, fmt.Sprint(total.Name, "=", math.Round(total.AcceleratorSeconds/36)/100))
	}
	return strings.Join(totals, " ")
}

func (l *leader) counts(scope string, by visibilityv1alpha1.UsageKey, want string) {
	l.t.Helper()
	if got := gpuHours(l.Usage(scope, by, time.Time{}, time.Time{})); got != want {
		l.t.Errorf("the GPU-hours by %s are %q, want %q", by, got, want)
	}
}

// warns takes an empty phrase for no problem at all.
func (l *leader) warns(phrase string) {
	l.t.Helper()
	got := strings.Join(l.Histories("none", "", "").Coverage.Problems, "; ")
	if !strings.Contains(got, phrase) || phrase == "" && got != "" {
		l.t.Errorf("the problems are %q, want %q", got, phrase)
	}
}
