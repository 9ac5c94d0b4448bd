package writeback

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/effect"
	"muster.dev/muster/plugins/internal/core/explain"
)

// maxNote is the most that the API server takes in an event.
const maxNote = 1024

// Clip shortens a text to at most that many bytes.
func Clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most-3], "") + "..."
}

func (w *Writer) announce(about effect.Subject, kind, reason, note string) {
	if about.Owner.Name != "" {
		w.config.Recorder.Eventf(&about.Owner, nil, kind, reason, "Scheduling", "%s", Clip(note, maxNote))
	}
}

const (
	// While binds wait for the API server, the events of starts go out one in yieldPause, unless maxYielded have piled up.
	yieldPause, maxYielded = 100 * time.Millisecond, 20_000
	// startPause keeps a pile from overflowing the recorder, which would drop events.
	startPause = time.Millisecond
)

func (w *Writer) announceStarts(ctx context.Context) {
	context.AfterFunc(ctx, w.starts.ShutDown)
	for start, done := w.starts.Get(); !done; start, done = w.starts.Get() {
		w.announce(start.Subject, corev1.EventTypeNormal, "Scheduled",
			fmt.Sprintf("gang %q has started in queue %q with its minimum of %d", start.Key.GangName(), start.Queue, start.Members))
		w.starts.Done(start)
		if w.binds.waiting.Load() > 0 && w.starts.Len() < maxYielded {
			apiclient.Sleep(ctx, yieldPause)
		} else {
			apiclient.Sleep(ctx, startPause)
		}
	}
}

func (w *Writer) announceExpiry(expiry effect.Expiry) {
	outcome := "the room that was kept for the others is released"
	if expiry.Evicted {
		outcome = "it cannot finish like that, so its pods are evicted and it goes to the back of its priority"
	}
	w.announce(expiry.Subject, corev1.EventTypeWarning, "RepairTimeout",
		fmt.Sprintf("gang %q has %d bound of its minimum of %d, and has made no progress for the repairTimeout of %s: %s",
			expiry.Key.GangName(), expiry.Live, expiry.Minimum, expiry.Timeout, outcome))
}

func (w *Writer) announceExpediting(e effect.Expediting) {
	w.announce(e.Subject, corev1.EventTypeNormal, v1alpha1.ExpeditedEvent,
		fmt.Sprintf("gang %q is moved to the front by spec.expedite of queue %q", e.Key.GangName(), e.By))
}

const countedHint = ". This counts against the Job's backoffLimit unless its podFailurePolicy has the rule " +
	"{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}"

// announceEviction tells the gang's owner why, and each pod what it is marked with.
func (w *Writer) announceEviction(victims effect.Victims, pods []*corev1.Pod, why, marking string) {
	tell := func(regarding, related runtime.Object, note string, counted bool) {
		if counted {
			note += countedHint
		}
		w.config.Recorder.Eventf(regarding, related, corev1.EventTypeWarning, v1alpha1.PreemptedEvent, "Preempting", "%s", Clip(note, maxNote))
	}
	if victims.Owner.Name != "" {
		lost := "was "
		if !victims.Whole {
			lost = "lost " + explain.Pods(len(pods)) + " above its minimum, "
		}
		// The recorder folds events about the same objects into the first, and drops their notes. A pod tells evictions apart.
		tell(&victims.Owner, pods[0], v1alpha1.PreemptedEventPrefix(victims.Key.GangName())+lost+why, slices.ContainsFunc(pods, evictionWouldCount))
	}
	for _, pod := range pods {
		if pod.UID != victims.Owner.UID {
			tell(pod, nil, marking, evictionWouldCount(pod))
		}
	}
}
