package record

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"muster.dev/muster/plugins/internal/metrics"
)

// problem is as the metric names it.
type problem string

const (
	unreadable  problem = "unreadable"
	unwritable  problem = "unwritable"
	newerFormat problem = "newer"
	damaged     problem = "damaged"
	full        problem = "full"
)

var problems = []problem{unreadable, unwritable, newerFormat, damaged, full}

// lossAlarm is how long a loss shows in the metric. Answers tell of it for as long as usage is kept.
const lossAlarm = time.Hour

// fail notes the outcome of a load or a save.
func (r *Record) fail(p problem, err error) {
	r.failures[p], r.failures[newerFormat] = err, nil
	if errors.Is(err, errNewer) {
		r.failures[p], r.failures[newerFormat] = nil, err
	}
}

// sentence is empty unless the record has the problem, or for a loss has had it that recently.
// Tenants read it, so it quotes no error, which could name a namespace.
func (r *Record) sentence(p problem, within time.Duration) string {
	err, cause := r.failures[p], "the scheduler's log has the cause"
	if apierrors.IsForbidden(err) {
		cause = "the API server forbids it, as it does with roles that are older than this Muster"
	}
	switch {
	case p == damaged && r.now.Sub(r.head.Damaged) < within:
		return fmt.Sprintf("a part of the record was found damaged or deleted at %s, so some of what came before is missing", r.head.Damaged.Format(time.RFC3339))
	case p == full && r.now.Sub(r.head.Full) < within:
		return fmt.Sprintf("the record was full at %s, so some histories are cut short or some usage is under %s", r.head.Full.Format(time.RFC3339), others)
	case err == nil:
		return ""
	case p == newerFormat:
		return "a newer release of Muster has written the record, so this one leaves it alone, and a restart loses what this one has seen"
	case p == unreadable:
		return fmt.Sprintf("the stored record cannot be read (%s), so this is only what the present leader has seen, and a restart loses it", cause)
	default:
		return fmt.Sprintf("the record cannot be saved (%s), so a restart loses what is new", cause)
	}
}

// report sets the metric, and logs each problem as it comes and as it goes.
func (r *Record) report(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	present := sets.New[problem]()
	for _, p := range problems {
		sentence := r.sentence(p, lossAlarm)
		if metrics.SetRecordProblem(string(p), sentence != ""); sentence != "" {
			present.Insert(p)
		}
		if present.Has(p) && !r.reported.Has(p) {
			klog.FromContext(ctx).Error(r.failures[p], "The record has a problem; scheduling goes on", "problem", p, "effect", sentence)
		} else if !present.Has(p) && r.reported.Has(p) {
			klog.FromContext(ctx).Info("A problem of the record is over", "problem", p)
		}
	}
	r.reported = present
}
