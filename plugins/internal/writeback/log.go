package writeback

import (
	"k8s.io/klog/v2"

	"muster.dev/muster/plugins/internal/core/effect"
)

// logEffects writes one line for each start, reservation and evicted gang.
func logEffects(logger klog.Logger, effects *effect.Set) {
	for _, placed := range effects.Placed {
		logger.Info("Placed gang", "gang", gangRef(placed.Subject), "queue", placed.Queue, "reason", placed.Reason, "pods", placed.Pods)
	}
	for _, reserved := range effects.Reserved {
		logger.Info("Reserved room", "gang", gangRef(reserved.Subject), "queue", reserved.Queue, "reason", reserved.Reason, "pods", reserved.Pods)
	}
	for _, eviction := range effects.Evictions {
		logger := logger
		if preemptor := eviction.Preemptor; preemptor.Queue != "" {
			logger = logger.WithValues("preemptor", gangRef(preemptor), "preemptorQueue", preemptor.Queue)
		}
		for _, victims := range eviction.Victims {
			logger.Info("Evicting pods", "gang", gangRef(victims.Subject), "queue", victims.Queue, "reason", victims.Cause,
				"pods", len(victims.Pods), "whole", victims.Whole)
		}
	}
}

func gangRef(subject effect.Subject) klog.ObjectRef {
	return klog.KRef(subject.Key.Namespace, subject.Key.GangName())
}
