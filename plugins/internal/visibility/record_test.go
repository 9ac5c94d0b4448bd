package visibility

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// echo is a record that answers with what it was asked.
type echo struct{}

func (echo) Histories(scope, namespace, name string) *visibilityv1alpha1.GangHistoryList {
	asked := fmt.Sprintf("histories[%s,%s,%s]", scope, namespace, name)
	return &visibilityv1alpha1.GangHistoryList{Coverage: visibilityv1alpha1.Coverage{Problems: []string{asked}}}
}

// HistoriesAfter has one history on a page with a limit, and always one more.
func (e echo) HistoriesAfter(scope, namespace, name string, after types.NamespacedName, limit int64) *visibilityv1alpha1.GangHistoryList {
	list := e.Histories(scope, namespace, name)
	if limit > 0 {
		list.Items, list.RemainingItemCount = make([]visibilityv1alpha1.GangHistory, 1), new(int64(1))
		list.Items[0].Namespace, list.Items[0].Name = scope, after.Name+"x"
	}
	return list
}

func (echo) Usage(scope string, by visibilityv1alpha1.UsageKey, since, until time.Time) *visibilityv1alpha1.UsageTotalList {
	asked := fmt.Sprintf("usage[%s,%s,%d,%d]", scope, by, since.Year(), until.Year())
	return &visibilityv1alpha1.UsageTotalList{Coverage: visibilityv1alpha1.Coverage{Problems: []string{asked}}}
}

func TestAFollowerAsksTheLeadersRecordInTheCallersScope(t *testing.T) {
	leases := startLeaseServer(t)
	leader := start(t, leases.electing(scheduler), func(cfg *Config) { cfg.Record = echo{} })
	follower := start(t, leases.electing(scheduler))
	leader.publish(twoQueues()...)
	follower.eventuallyAnswers(api+"/ganghistories?fieldSelector=metadata.namespace=b", http.StatusOK, "histories[,b,]")
	follower.answers(api+"/usagetotals", http.StatusOK, "usage[,queue,1,1]")

	asTenant := follower.as(tenant)
	asTenant.answers(api+"/namespaces/a/ganghistories?fieldSelector=metadata.name=job-x", http.StatusOK, "histories[a,,job-x]")
	asTenant.answers(api+"/namespaces/a/ganghistories/job-x", http.StatusNotFound, "job-x")
	asTenant.answers(api+"/namespaces/a/usagetotals?fieldSelector=by=user,since=2026-11-01,until=2027-01-01", http.StatusOK, "usage[a,user,2026,2027]")
	asTenant.answers(api+"/namespaces/a/ganghistories?limit=1", http.StatusOK, `"x"`, `"YS94"`)
	asTenant.answers(api+"/namespaces/a/ganghistories?limit=1&continue=YS94", http.StatusOK, `"xx"`)
	asTenant.answers(api+"/namespaces/a/ganghistories?continue=nonsense", http.StatusBadRequest, "token is not valid")
	for _, path := range []string{"/ganghistories?fieldSelector=metadata.namespace=a", "/usagetotals", "/namespaces/b/usagetotals"} {
		asTenant.answers(api+path, http.StatusForbidden)
	}
	for selector, mention := range map[string]string{"by=team": "team", "since=7d": "7d", "by!=user": "only with =", "user=ann": "by, since, until"} {
		follower.answers(api+"/usagetotals?fieldSelector="+selector, http.StatusBadRequest, mention)
	}
}
