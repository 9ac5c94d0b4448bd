package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

// errNoAnswer is what a user may get while a replica or the API server is down or busy.
var errNoAnswer = errors.New("there is no answer now")

// try asks what would become of a workload, as kubectl muster try does.
func (r *replicas) try(ctx context.Context, replica *harness.Scheduler, w *workload) (visibilityv1alpha1.Outcome, error) {
	var trial visibilityv1alpha1.Trial
	trial.SetGroupVersionKind(visibilityv1alpha1.SchemeGroupVersion.WithKind("Trial"))
	for _, object := range w.objects() {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		if err != nil {
			return "", err
		}
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		trial.Spec.Objects = append(trial.Spec.Objects, runtime.RawExtension{Object: object})
	}
	body, err := json.Marshal(trial)
	if err != nil {
		return "", err
	}
	url := fmt.Sprintf("%s/apis/%s/namespaces/%s/trials", replica.VisibilityURL(), trial.APIVersion, namespace)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", runtime.ContentTypeJSON)
	response, err := r.client.Do(request)
	if err != nil {
		return "", errNoAnswer
	}
	defer response.Body.Close()
	switch body, err = io.ReadAll(response.Body); {
	// A replica asks the API server who the caller is and what they may do, and answers 401 or 5xx if that fails.
	case err != nil, response.StatusCode == http.StatusTooManyRequests, response.StatusCode == http.StatusUnauthorized, response.StatusCode >= 500:
		return "", errNoAnswer
	case response.StatusCode != http.StatusCreated:
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	err = json.Unmarshal(body, &trial)
	return trial.Status.Outcome, err
}

// tryFirst has a trial run beside the real decisions. The checks of those would show anything that it left behind.
func (r *run) tryFirst(t *testing.T, c *crowd, replica *harness.Scheduler, w *workload) {
	switch outcome, err := r.replicas.try(t.Context(), replica, w); {
	case errors.Is(err, errNoAnswer):
	case err != nil:
		t.Errorf("trying %s: %v", w, err)
	case outcome == "" || outcome == visibilityv1alpha1.Never:
		t.Errorf("the trial of %s has the outcome %q, although each of the crowd's gangs can start", w, outcome)
	default:
		c.tried.Add(1)
	}
}
