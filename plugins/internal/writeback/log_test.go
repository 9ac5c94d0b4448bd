package writeback

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2/textlogger"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/preempt"
)

func TestEachStartReservationAndEvictedGangIsOneLineWithItsReason(t *testing.T) {
	victims := func(name string, cause preempt.Cause) effect.Victims {
		return effect.Victims{Subject: subject(name, "borrower"), Cause: cause, Pods: make([]*corev1.Pod, 2), Whole: true}
	}
	var log strings.Builder
	logEffects(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&log))), &effect.Set{
		Explain:  []cluster.GangKey{gangKey("waiting")},
		Placed:   []effect.Grant{{Subject: subject("small", "a"), Pods: 3, Reason: "backfill"}},
		Reserved: []effect.Grant{{Subject: subject("large", "b"), Pods: 8, Reason: "reservation"}},
		Evictions: []effect.Eviction{
			{Preemptor: subject("urgent", "owed"), Victims: []effect.Victims{victims("first", preempt.Reclaim), victims("second", preempt.Priority)}},
			{Victims: []effect.Victims{victims("short", preempt.RepairTimeout)}},
		},
	})
	want := [][]string{
		{"Placed gang", `gang="ns/gang-small"`, `queue="a"`, `reason="backfill"`, "pods=3"},
		{"Reserved room", `gang="ns/gang-large"`, `queue="b"`, `reason="reservation"`, "pods=8"},
		{"Evicting pods", `gang="ns/gang-first"`, `reason="reclaim"`, "pods=2", "whole=true", `preemptor="ns/gang-urgent"`, `preemptorQueue="owed"`},
		{"Evicting pods", `gang="ns/gang-second"`, `reason="priority"`, `preemptor="ns/gang-urgent"`},
		{"Evicting pods", `gang="ns/gang-short"`, `reason="repair_timeout"`},
	}
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	if len(lines) != len(want) {
		t.Fatalf("the log has %d lines, not %d:\n%s", len(lines), len(want), &log)
	}
	for i, line := range lines {
		mentions(t, line, want[i]...)
	}
	if last := lines[len(lines)-1]; strings.Contains(last, "preemptor") {
		t.Errorf("an eviction that is for nobody has a preemptor: %s", last)
	}
}
