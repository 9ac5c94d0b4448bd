package visibility

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/occupancy"
)

// desk takes each object for the plural of its kind, and answers with what it was asked.
type desk struct{}

func (desk) Resources(objects []runtime.RawExtension) (resources []schema.GroupResource, _ error) {
	for _, object := range objects {
		var meta metav1.TypeMeta
		if err := json.Unmarshal(object.Raw, &meta); err != nil || meta.Kind == "" {
			return nil, errors.New("an object has no kind")
		}
		resources = append(resources, schema.GroupResource{Resource: strings.ToLower(meta.Kind) + "s"})
	}
	return resources, nil
}

func (desk) Try(_ context.Context, namespace string, objects []runtime.RawExtension) (visibilityv1alpha1.TrialStatus, error) {
	return visibilityv1alpha1.TrialStatus{Warnings: []string{fmt.Sprintf("tried %d in %s", len(objects), namespace)}}, nil
}

func (desk) Advise(_ context.Context, _, gang string) (visibilityv1alpha1.TrialStatus, error) {
	return visibilityv1alpha1.TrialStatus{Warnings: []string{"advised " + gang}}, nil
}

func (desk) Drain(_ context.Context, nodes []string) (visibilityv1alpha1.DrainTrialStatus, error) {
	return visibilityv1alpha1.DrainTrialStatus{Warnings: []string{"drained " + nodes[0]}}, nil
}

func (desk) Nodes(query occupancy.Query) []visibilityv1alpha1.NodeUsage {
	return []visibilityv1alpha1.NodeUsage{{Group: query.Scope + " by " + query.By}}
}

func withDesk(cfg *Config) { cfg.Desk = desk{} }

func (r replica) create(path, spec string, header http.Header) (int, string) {
	r.t.Helper()
	kind := "Trial"
	if strings.HasSuffix(path, "draintrials") {
		kind = "DrainTrial"
	}
	header.Set("Content-Type", "application/json")
	return r.send(http.MethodPost, api+path, fmt.Sprintf(`{"apiVersion": "visibility.muster.dev/v1alpha1", "kind": %q, "spec": %s}`, kind, spec), header)
}

const trialsOfA, aJob = "/namespaces/a/trials", `{"objects": [{"kind": "Job"}]}`

func TestEveryReplicaAnswersTrialsByTheCallersRights(t *testing.T) {
	leases := startLeaseServer(t)
	leader, follower := start(t, withDesk, leases.electing(scheduler)), start(t, withDesk, leases.electing(scheduler))
	leader.publish()
	follower.eventuallyAnswers(api+"/namespaces/a/nodeusages?fieldSelector=by%3Dexample.com/rack", http.StatusOK, "a by example.com/rack")
	for _, r := range []replica{leader, follower} {
		for _, c := range []struct {
			user, path, spec string
			code             int
			mention          string
		}{
			{tenant, trialsOfA, aJob, http.StatusCreated, "tried 1 in a"},
			{tenant, trialsOfA, `{"gang": "job-x"}`, http.StatusCreated, "advised job-x"},
			{tenant, trialsOfA, `{"objects": [{"kind": "Job"}, {"kind": "Deployment"}]}`, http.StatusForbidden, "may not create deployments"},
			{tenant, "/namespaces/b/trials", aJob, http.StatusForbidden, "cannot create"},
			{tenant, trialsOfA, `{}`, http.StatusUnprocessableEntity, "either spec.gang or spec.objects"},
			{tenant, trialsOfA, `{"objects": [{}]}`, http.StatusUnprocessableEntity, "an object has no kind"},
			{admin, trialsOfA, `{"gang": "` + strings.Repeat("x", maxRequestBytes) + `"}`, http.StatusRequestEntityTooLarge, "limit is 1048576"},
			{tenant, "/draintrials", `{"nodes": ["n"]}`, http.StatusForbidden, "cannot create"},
			{admin, "/draintrials", `{"nodes": ["n"]}`, http.StatusCreated, "drained n"},
			{admin, "/draintrials", `{"nodes": []}`, http.StatusUnprocessableEntity, "must be from 1 to"},
		} {
			if code, body := r.as(c.user).create(c.path, c.spec, http.Header{}); code != c.code || !strings.Contains(body, c.mention) {
				t.Errorf("%s asked %s for %.80s and got %d, want %d with %q: %.300s", c.user, c.path, c.spec, code, c.code, c.mention, body)
			}
		}
	}
}

func TestOnlyAReplicaMayAskInAnothersName(t *testing.T) {
	r := start(t, withDesk)
	r.publish()
	code, body := r.as(tenant).create(trialsOfA, aJob, http.Header{callerHeader: {`{"Name": "admin"}`}})
	if code != http.StatusForbidden || !strings.Contains(body, relayVerb) {
		t.Errorf("a tenant who names another caller got %d: %s", code, body)
	}
}

func TestOneUsersFloodOfTrialsIsRefusedAndAnotherIsServed(t *testing.T) {
	r := start(t, withDesk)
	r.publish()
	served := 0
	for code := 0; code != http.StatusTooManyRequests; served++ {
		if code, _ = r.as(tenant).create(trialsOfA, aJob, http.Header{}); served > 100*trialBurst {
			t.Fatalf("none of %d trials was refused", served)
		}
	}
	if served <= trialBurst {
		t.Errorf("only %d trials were served, of a burst of %d", served-1, trialBurst)
	}
	if code, body := r.create(trialsOfA, aJob, http.Header{}); code != http.StatusCreated {
		t.Errorf("another user got %d: %s", code, body)
	}
}
