package explain

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
)

const (
	// gangsTried is how many of a workload's waiting gangs get advice. The scheduler limits the rate of trials.
	gangsTried = 3
	// adviceLife is how long a watch shows the same advice for a gang whose wait has not changed.
	adviceLife = 30 * time.Second
)

// Trial is what the scheduler has found in trying changes to a gang, and why some or all of that answer is missing.
type Trial struct {
	Gang    *visibilityv1alpha1.TrialGang
	Missing string
}

// Adviser asks for trials, and remembers the answers. The zero value is ready for use.
type Adviser struct {
	known map[string]remembered
}

type remembered struct {
	Trial
	at      time.Time
	created metav1.Time
	message string
}

// mayBeHelped is false where the reason itself says what has to happen.
func mayBeHelped(status *visibilityv1alpha1.GangStatus) bool {
	switch status.Reason {
	case musterv1alpha1.ExceedsQueueLimit, musterv1alpha1.QueueNotFound, musterv1alpha1.QueueNotAllowed, musterv1alpha1.QueueSuspended:
		return status.Phase == visibilityv1alpha1.Pending
	default:
		return status.Phase == visibilityv1alpha1.Pending && lacksRoom(status.Reason)
	}
}

func (a *Adviser) trials(ctx context.Context, client *cluster.Client, gangs []visibilityv1alpha1.Gang) map[string]Trial {
	trials, known := map[string]Trial{}, map[string]remembered{}
	for i := range gangs {
		gang := &gangs[i]
		switch last := a.known[gang.Name]; {
		case !mayBeHelped(&gang.Status):
			continue
		case len(known) == gangsTried:
			trials[gang.Name] = Trial{Missing: "to have changes to this gang tried too, run: kubectl muster why gang/" + gang.Name}
			continue
		case time.Since(last.at) < adviceLife && last.message == gang.Status.Message && last.created.Equal(&gang.CreationTimestamp):
			known[gang.Name] = last
		default:
			known[gang.Name] = remembered{try(ctx, client, gang), time.Now(), gang.CreationTimestamp, gang.Status.Message}
		}
		trials[gang.Name] = known[gang.Name].Trial
	}
	a.known = known
	return trials
}

func try(ctx context.Context, client *cluster.Client, gang *visibilityv1alpha1.Gang) Trial {
	status, err := client.Try(ctx, gang.Namespace, visibilityv1alpha1.TrialSpec{Gang: gang.Name})
	switch {
	case apierrors.IsForbidden(err):
		return Trial{Missing: fmt.Sprintf("no changes were tried, since you may not create trials.%s in namespace %s",
			visibilityv1alpha1.SchemeGroupVersion.Group, gang.Namespace)}
	case err != nil:
		return Trial{Missing: "no changes were tried: " + err.Error()}
	case len(status.Gangs) == 0:
		return Trial{}
	}
	return Trial{Gang: &status.Gangs[0], Missing: strings.Join(status.Warnings, "; ")}
}
