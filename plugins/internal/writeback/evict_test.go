package writeback

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/preempt"
	"muster.dev/muster/plugins/internal/workload"
)

func subject(name, queue string) effect.Subject {
	return effect.Subject{Key: gangKey(name), Queue: queue, Owner: corev1.ObjectReference{Kind: "Job", Namespace: "ns", Name: name, UID: "1234"}}
}

func TestADeletionOnlyEverShortensTheGracePeriod(t *testing.T) {
	seconds := ptr.To[int64]
	for name, c := range map[string]struct {
		own, terminating, want *int64
		bound                  time.Duration
	}{
		"within the bound":              {own: seconds(60), bound: time.Minute},
		"past the bound":                {own: seconds(61), bound: time.Minute, want: seconds(60)},
		"the default, within the bound": {bound: time.Minute},
		"the default, past the bound":   {bound: time.Second, want: seconds(1)},
		"deleted with a longer one":     {own: seconds(1), terminating: seconds(3600), bound: time.Minute, want: seconds(60)},
		"deleted with a shorter one":    {own: seconds(3600), terminating: seconds(0), bound: time.Minute},
	} {
		pod := podNamed("victim")
		pod.Spec.TerminationGracePeriodSeconds, pod.DeletionGracePeriodSeconds = c.own, c.terminating
		options := deletion(pod, c.bound)
		if !ptr.Equal(options.GracePeriodSeconds, c.want) || *options.Preconditions.UID != pod.UID {
			t.Errorf("%s: the options are %v", name, &options)
		}
	}
}

func TestAnEvictionMessageGivesTheCause(t *testing.T) {
	for cause, phrases := range map[preempt.Cause][]string{
		preempt.Priority:        {`"gang-urgent"`, `"owed"`, "higher priority"},
		preempt.Reclaim:         {`"gang-urgent"`, `"owed"`, "guarantee", `"borrower"`},
		preempt.BackfillOverrun: {`"gang-urgent"`, "expected run time"},
		preempt.RepairTimeout:   {"repairTimeout"},
		preempt.Recovery:        {"rest of its gang"},
	} {
		victims := effect.Victims{Subject: subject("victim", "borrower"), Cause: cause, Whole: true}
		mentions(t, victims.Why(subject("urgent", "owed")), phrases...)
	}
}

func TestAnEvictionMessageNamesNothingInAnotherNamespace(t *testing.T) {
	preemptor := subject("secret", "owed")
	preemptor.Key.Namespace, preemptor.Owner.Namespace = "secret-team", "secret-team"
	for _, cause := range []preempt.Cause{preempt.Priority, preempt.Reclaim, preempt.BackfillOverrun} {
		message := effect.Victims{Subject: subject("victim", "borrower"), Cause: cause}.Why(preemptor)
		if mentions(t, message, `"owed"`, "1234"); strings.Contains(message, "secret") {
			t.Errorf("%q names the preemptor", message)
		}
	}
}

func TestAnEvictionNominatesThenMarksAllThenDeletes(t *testing.T) {
	for _, whole := range []bool{true, false} {
		f := newFixture(t)
		pods := []*corev1.Pod{podNamed("victim-0"), podNamed("victim-1")}
		f.evict(t.Context(), effect.Eviction{
			Preemptor: subject("urgent", "owed"), Nominee: effect.Notice{Pod: podNamed("urgent-0"), Nominated: "node"}, MaxGracePeriod: time.Second,
			Victims: []effect.Victims{{Subject: subject("victim", "borrower"), Cause: preempt.Reclaim, Pods: pods, Whole: whole}},
		})
		var steps []string
		for _, r := range f.received() {
			switch {
			case strings.Contains(r.body, `"nominatedNodeName":"node"`):
				steps = append(steps, "nominate")
			case strings.Contains(r.body, string(corev1.DisruptionTarget)):
				steps = append(steps, "mark")
				if mentions(t, r.body, workload.EvictionPrefix, `"uid":"victim-`); strings.Contains(r.body, workload.SurplusSuffix+`"`) == whole {
					t.Errorf("whole is %t, but the mark is %s", whole, r.body)
				}
			case r.method == http.MethodDelete:
				steps = append(steps, "delete")
				mentions(t, r.body, `"gracePeriodSeconds":1,`, `"uid":"victim-`)
			}
		}
		if !slices.Equal(steps, []string{"nominate", "mark", "mark", "delete", "delete"}) {
			t.Errorf("the writes are %v", steps)
		}
	}
}
