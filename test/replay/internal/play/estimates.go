package play

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

// pollEvery is in wall time. The scheduler makes new estimates no more often.
const pollEvery = time.Second

func visibilityClient(cluster *harness.Cluster, scheduler *harness.Scheduler) (rest.Interface, error) {
	return rest.RESTClientFor(&rest.Config{
		Host:            scheduler.VisibilityURL(),
		APIPath:         "/apis",
		BearerToken:     cluster.Config.BearerToken,
		TLSClientConfig: rest.TLSClientConfig{Insecure: true}, // It is on loopback, with a self-signed certificate.
		ContentConfig: rest.ContentConfig{
			GroupVersion:         &visibilityv1alpha1.SchemeGroupVersion,
			NegotiatedSerializer: scheme.Codecs.WithoutConversion(),
		},
	})
}

func (r *Run) pendingGangs(ctx context.Context) ([]visibilityv1alpha1.Gang, error) {
	var list visibilityv1alpha1.GangList
	body, err := r.visibility.Get().Resource("gangs").Param("fieldSelector", "status.phase=Pending").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the pending gangs: %w", err)
	}
	return list.Items, nil
}

// pollEstimates runs until it fails or the context ends.
func (r *Run) pollEstimates(ctx context.Context) error {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		gangs, err := r.pendingGangs(ctx)
		if err != nil {
			return err
		}
		for _, gang := range gangs {
			var estimate *time.Duration
			if at := gang.Status.EstimatedStart; at != nil {
				estimate = new(r.objects.TraceTime(at.Sub(r.start)))
			}
			r.record.polled(strings.TrimPrefix(gang.Name, "gang-"), estimate)
		}
	}
}
