package faults

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

const damagedRecord = "found damaged"

// list reads a resource of the visibility API from one replica.
func list[T visibilityv1alpha1.GangList | visibilityv1alpha1.UsageTotalList | visibilityv1alpha1.GangHistoryList](
	ctx context.Context, r *replicas, from *harness.Scheduler, resource string,
) (answer T, err error) {
	body, err := r.get(ctx, from.VisibilityURL()+"/apis/"+visibilityv1alpha1.SchemeGroupVersion.String()+"/"+resource)
	if err == nil {
		err = json.Unmarshal([]byte(body), &answer)
	}
	return answer, err
}

func (r *replicas) usage(ctx context.Context) (visibilityv1alpha1.UsageTotalList, error) {
	return list[visibilityv1alpha1.UsageTotalList](ctx, r, r.all[0], "usagetotals")
}

// recordAgrees compares the pods that were evicted in the scenes' queues. A crash may lose some, and counts none twice.
// The crowd's are left out: one of its victims may end by itself between the decision and the write.
func (r *run) recordAgrees(t *testing.T, crashed bool) {
	r.eventually(t, "the record agrees with the observer", func(ctx context.Context) error {
		usage, err := r.replicas.usage(ctx)
		recorded := map[string]int{}
		for _, total := range usage.Items {
			recorded[total.Name] = int(total.EvictedPods)
		}
		for queue, watched := range r.sceneObserver.EvictedPods() {
			if got := recorded[queue]; got > watched || got < watched && !crashed {
				err = errors.Join(err, fmt.Errorf("queue %s has %d evicted pods on record, and %d were watched", queue, got, watched))
			}
		}
		for _, problem := range usage.Coverage.Problems {
			if !strings.Contains(problem, damagedRecord) {
				err = errors.Join(err, errors.New(problem))
			}
		}
		return err
	})
}

// headLists returns an error unless the object exists, and the record knows that it should.
func headLists(ctx context.Context, configMaps corev1client.ConfigMapInterface, name string) error {
	head, err := configMaps.Get(ctx, "muster-record", metav1.GetOptions{})
	if err != nil {
		return err
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(head.BinaryData["record.json.gz"]))
	if err != nil {
		return err
	}
	if text, err := io.ReadAll(unpacker); !bytes.Contains(text, []byte(name)) {
		return errors.Join(err, fmt.Errorf("the head is %s", text))
	}
	_, err = configMaps.Get(ctx, name, metav1.GetOptions{})
	return err
}

// killAndSpoilTheRecord damages or deletes a page of stories while nobody leads.
func killAndSpoilTheRecord(s *scene) {
	ctx, configMaps := s.t.Context(), s.cluster.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	page := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "muster-record-stories-0", Labels: map[string]string{"muster.dev/record": "stories"}}}
	var before visibilityv1alpha1.UsageTotalList
	s.eventually(s.t, "stories are saved", func(ctx context.Context) (err error) {
		before, err = s.replicas.usage(ctx)
		return errors.Join(err, headLists(ctx, configMaps, page.Name))
	})
	s.killLeader()
	if s.rand.IntN(2) == 0 {
		_, err := configMaps.Update(ctx, page, metav1.UpdateOptions{})
		must(s.t, err)
	} else {
		must(s.t, configMaps.Delete(ctx, page.Name, metav1.DeleteOptions{}))
	}
	must(s.t, s.replicas.vacateLease(ctx))
	s.eventually(s.t, "the next leader reports it", func(ctx context.Context) error {
		now, err := s.replicas.usage(ctx)
		isNews := func(problem string) bool {
			return strings.Contains(problem, damagedRecord) && !slices.Contains(before.Coverage.Problems, problem)
		}
		if err == nil && !slices.ContainsFunc(now.Coverage.Problems, isNews) {
			return fmt.Errorf("the problems are %q", now.Coverage.Problems)
		}
		return err
	})
}
