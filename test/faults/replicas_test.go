package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

// shortLease is long enough for a busy machine to keep its leader most of the time.
var shortLease = []string{"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=250ms"}

// replicas are the two schedulers, and their kubelet.
type replicas struct {
	cluster *harness.Cluster
	all     [2]*harness.Scheduler
	client  *http.Client
	// stopped has those that a fault has ended.
	stopped  map[*harness.Scheduler]bool
	restarts int
}

func startReplicas(t *testing.T, cluster *harness.Cluster, kubeconfig string) *replicas {
	// The replicas make their own certificates.
	client, err := rest.HTTPClientFor(&rest.Config{
		BearerToken: cluster.Config.BearerToken, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, Timeout: *patience,
	})
	must(t, err)
	r := &replicas{cluster: cluster, client: client, stopped: map[*harness.Scheduler]bool{}}
	// Asked for here, so that it is removed only after the logs are written.
	artifacts := t.ArtifactDir()
	for i := range r.all {
		r.all[i], err = cluster.LaunchScheduler(harness.SchedulerOptions{
			Kubeconfig: kubeconfig, LeaderElect: true, Args: append([]string{fmt.Sprint("--v=", *verbosity)}, shortLease...),
		})
		must(t, err)
		t.Cleanup(func() {
			r.all[i].Kill()
			log := r.all[i].Log()
			must(t, os.WriteFile(filepath.Join(artifacts, fmt.Sprintf("replica-%d.log", i)), []byte(log), 0o600))
			if _, trace, found := strings.Cut(log, "Observed a panic"); found {
				t.Errorf("replica %d recovered from a panic: %.4000s", i, trace)
			}
		})
	}
	for _, s := range r.all {
		must(t, s.WaitReady(t.Context()))
	}
	return r
}

// revive starts the replicas that have ended. The one good reason to end unasked is a lost lease.
func (r *replicas) revive(t *testing.T) {
	t.Helper()
	for i, s := range r.all {
		if s.State() == nil {
			continue
		}
		if !r.stopped[s] && !strings.Contains(s.LogTail(50), "Leaderelection lost") {
			t.Errorf("replica %d ended by itself (%s):\n%s", i, s.State(), s.LogTail(60))
		}
		delete(r.stopped, s)
		r.restarts++
		must(t, s.Restart(t.Context()))
	}
}

func (r *replicas) roles(ctx context.Context) (leader, follower *harness.Scheduler, err error) {
	for _, s := range r.all {
		metrics, err := r.get(ctx, s.URL()+"/metrics")
		if err != nil {
			return nil, nil, err
		}
		if strings.Contains(metrics, "\nmuster_leader 1\n") {
			leader = s
		} else {
			follower = s
		}
	}
	if leader == nil || follower == nil {
		return nil, nil, errors.New("there is not exactly one leader")
	}
	return leader, follower, nil
}

// vacateLease spares the follower the wait for a dead leader's lease to run out.
func (r *replicas) vacateLease(ctx context.Context) error { return r.giveLease(ctx, "") }

func (r *replicas) giveLease(ctx context.Context, holder string) error {
	_, err := r.cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(ctx, "muster",
		types.MergePatchType, fmt.Appendf(nil, `{"spec": {"holderIdentity": %q}}`, holder), metav1.PatchOptions{})
	return err
}

// gangs returns what both replicas list, or an error if they differ.
func (r *replicas) gangs(ctx context.Context) ([]visibilityv1alpha1.Gang, error) {
	var lists [2]visibilityv1alpha1.GangList
	for i, s := range r.all {
		var err error
		if lists[i], err = list[visibilityv1alpha1.GangList](ctx, r, s, "gangs"); err != nil {
			return nil, err
		}
	}
	if diff := cmp.Diff(lists[0].Items, lists[1].Items); diff != "" {
		return lists[0].Items, fmt.Errorf("the replicas answer differently:\n%s", diff)
	}
	return lists[0].Items, nil
}

func (r *replicas) get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
