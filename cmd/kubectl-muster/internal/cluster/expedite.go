package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
)

// ListEdit is what became of a Queue's spec.expedite.
type ListEdit struct {
	Queue *musterv1alpha1.Queue
	// Before is the list as it was found. Gone has the entries that were dropped because their gangs are.
	Before, Gone []string
}

// patiently outlasts the scheduler's writes to the status of a busy queue.
var patiently = wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1}

// EditExpedite appends entries to a queue's list and takes others out, with those of the gangs that are gone.
// The default queue has no object until it needs one.
func (c *Client) EditExpedite(ctx context.Context, name string, add, remove []string) (edit ListEdit, _ error) {
	gone := map[string]bool{}
	err := retry.OnError(patiently, func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }, func() error {
		queue, err := c.queues.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && name == musterv1alpha1.DefaultQueue {
			queue, err = &musterv1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
		}
		if err != nil {
			return err
		}
		edit = ListEdit{Queue: queue, Before: queue.Spec.Expedite}
		var list []string
		for _, entry := range slices.Concat(edit.Before, add) {
			switch {
			case slices.Contains(remove, entry) || slices.Contains(list, entry):
			case !slices.Contains(add, entry) && c.isGone(ctx, entry, gone):
				edit.Gone = append(edit.Gone, entry)
			default:
				list = append(list, entry)
			}
		}
		if !slices.Equal(list, edit.Before) {
			edit.Queue, err = c.writeExpedite(ctx, queue, list)
		}
		return err
	})
	if apierrors.IsForbidden(err) {
		return ListEdit{}, fmt.Errorf("expediting edits queue %q, which takes the rights to get and patch it, as the role muster-admin has: %w", name, err)
	} else if err != nil {
		return ListEdit{}, err
	}
	forDisplay(edit.Queue)
	return edit, nil
}

// isGone is false where the scheduler does not say, or not to this user. known spares a retry the questions.
func (c *Client) isGone(ctx context.Context, entry string, known map[string]bool) bool {
	gone, asked := known[entry]
	if !asked {
		namespace, name, _ := strings.Cut(entry, "/")
		line, err := c.Ask(ctx, Query{Namespace: namespace, Name: name})
		gone = err == nil && len(line.Gangs) == 0
		known[entry] = gone
	}
	return gone
}

// writeExpedite fails with a conflict if the queue has changed since it was read.
func (c *Client) writeExpedite(ctx context.Context, read *musterv1alpha1.Queue, list []string) (queue *musterv1alpha1.Queue, err error) {
	if len(list) > musterv1alpha1.MaxExpedited {
		return nil, fmt.Errorf("queue %q would expedite %d gangs, but the most is %d: take some out with --undo", read.Name, len(list), musterv1alpha1.MaxExpedited)
	}
	if read.ResourceVersion == "" {
		read.Spec.Expedite = list
		queue, err = c.queues.Create(ctx, read, metav1.CreateOptions{})
	} else {
		entries, _ := json.Marshal(list) // Any strings can be.
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"expedite":%s}}`, read.ResourceVersion, entries)
		queue, err = c.queues.Patch(ctx, read.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err == nil && len(queue.Spec.Expedite) == 0 && len(list) > 0 {
		err = errors.New("the CRD queues.muster.dev has no spec.expedite: have an administrator apply the one that came with this Muster")
	}
	return queue, err
}
