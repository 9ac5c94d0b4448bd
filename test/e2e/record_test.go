package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

const (
	historiesResource, usageResource = "ganghistories.visibility.muster.dev", "usagetotals.visibility.muster.dev"
	recordLabel                      = "muster.dev/record"
)

// Saved waits until the stored record has the phrase.
func (c *testCluster) Saved(phrase string) {
	c.t.Helper()
	c.Eventually(func() error {
		list, err := c.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).List(c.ctx, metav1.ListOptions{LabelSelector: recordLabel})
		c.Must(err)
		var text strings.Builder
		for _, object := range list.Items {
			unpacker, err := gzip.NewReader(bytes.NewReader(object.BinaryData["record.json.gz"]))
			c.Must(err)
			content, err := io.ReadAll(unpacker)
			c.Must(err)
			text.Write(content)
		}
		return mentions(text.String(), phrase)
	})
}

// GPUHours is the test's own count, from the binds and ends that it has watched.
func (c *testCluster) GPUHours(w *workload) (hours float64) {
	bound := map[types.UID]time.Time{}
	for _, step := range c.History(w) {
		if step.What == podBound {
			bound[step.Pod.UID] = step.At
		} else if since, ran := bound[step.Pod.UID]; ran && step.What == podEnded {
			asked := step.Pod.Spec.Containers[0].Resources.Limits[harness.GPU]
			hours += float64(asked.Value()) * step.At.Sub(since).Hours()
		}
	}
	return hours
}

func TestHistoryTellsOfAWorkloadThatIsGoneAndKeepsOthersNamesFromATenant(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)), queue("shared", limit(gpus(8))))
	train := c.Deploy("train", gangOf(2), gpus(8), in("shared"))
	c.Waits(train, ExceedsQueueLimit)
	c.Update(queue("shared", limit(gpus(16))))
	first := c.Runs(train, 2)[0]
	c.DeletePod(first)
	c.Has(train, 2, isBound, isNot(first))
	admin, tenant := c.AdminShell(), c.TenantShell(historiesResource, usageResource)
	admin.Shows("muster history deployment/train", "Restored")
	secret := c.NewNamespace("secret")
	c.Runs(c.Job("paper", gpus(8), in("shared"), priority(10), inNamespace(secret)), 1)
	c.Delete(train)

	tenant.Omits(tenant.Shows("muster history deploy/train", `in queue "shared":`, "Created", "Waiting ExceedsQueueLimit", "limit of 8", "Started", "Lost 1 pod", first.Name,
		"Restored", `Evicted 2 pods preempted by a gang of queue "shared" in another namespace`, "higher priority", "Ended", "knows every gang since"), "secret", "paper")
	admin.Shows("muster history train", "Evicted", secret+"/job-paper")
	tenant.Omits(tenant.Shows("get ganghistories -o yaml", "deployment-train"), "secret", "paper")
	tenant.Omits(tenant.Shows("muster usage --by user", "Usage from", "USER GPU-HOURS", c.Namespace), "secret")
	if totals := printedJSON[visibilityv1alpha1.UsageTotalList](tenant, "muster usage -o json").Items; len(totals) != 1 || totals[0].Starts != 2 || totals[0].EvictedPods != 2 {
		t.Errorf("the tenant's queues have %+v, want both namespaces' starts and the eviction", totals)
	}
	tenant.Fails("muster history job/paper -n "+secret, "closed to you")
	tenant.Fails("muster usage -A", "closed to you")
	admin.Fails("muster history job/nothing", "nothing on job/nothing", "since")
	admin.Shows("get usagetotals -A --field-selector by=user", "GPU-HOURS", secret)
	admin.Fails("get usagetotals --field-selector since=yesterday", `"yesterday"`)
}

func TestUsageIsWithinOnePercentThroughACrash(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)))
	admin, byAnn := c.AdminShell(), annotation(v1alpha1.UserAnnotation, "=ann")
	long, short := c.Job("long", gangOf(2), gpus(7), byAnn), c.Job("short", gpus(1), byAnn)
	longPods, shortPods := c.Runs(long, 2), c.Runs(short, 1)
	c.Saved("Started")
	c.Finish(shortPods...)
	c.Saved("1 pod succeeded")
	if seconds := c.Scrape()[`muster_resource_seconds_total{pool="",queue="default",resource="nvidia.com/gpu"}`]; seconds < 14 {
		t.Errorf("the metric has %v GPU-seconds", seconds)
	}
	c.RestartScheduler()
	admin.Shows("muster history job/short", "Started", "Ended no pod is left; 1 pod succeeded")
	c.Finish(longPods...)
	admin.Omits(admin.Shows("muster history job/long", "Started", "Ended no pod is left; 2 pods succeeded"), "Lost", "found", "Restored")

	sheet, err := csv.NewReader(strings.NewReader(admin.Shows("muster usage --by user -o csv").stdout)).ReadAll()
	c.Must(err)
	got, err := strconv.ParseFloat(sheet[1][1], 64)
	c.Must(err)
	want := c.GPUHours(long) + c.GPUHours(short)
	if t.Logf("%f GPU-hours were watched", want); len(sheet) != 2 || sheet[1][0] != "'=ann" || sheet[1][4] != "2" || math.Abs(got-want) > want/100 {
		t.Errorf("usage is %q, want 2 starts and %f GPU-hours", sheet, want)
	}
}

func TestAPodThatEndsWhileNobodyLeadsIsCountedToItsEnd(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)))
	train := c.Job("train", gpus(8), annotation(v1alpha1.UserAnnotation, "ann"))
	pods := c.Runs(train, 1)
	c.Saved("Started")
	c.KillScheduler()
	c.NothingHappensFor(5 * time.Second)
	c.Finish(pods...)
	c.NothingHappensFor(3 * time.Second)
	c.StartScheduler()

	admin := c.AdminShell()
	admin.Shows("muster history job/train", "Ended", "found its pods finished")
	totals := printedJSON[visibilityv1alpha1.UsageTotalList](admin, "muster usage --by user -o json").Items
	// A pod's status has whole seconds.
	if want := c.GPUHours(train) * 3600; len(totals) != 1 || totals[0].Name != "ann" || math.Abs(totals[0].AcceleratorSeconds-want) > 2*8 {
		t.Errorf("usage is %+v, want %.1f GPU-seconds of ann's", totals, want)
	}
}

// Waited is the test's own count: for each start, the time from the first pod's creation to the last one's bind.
func (c *testCluster) Waited(w *workload, members int) (waits []float64) {
	var since time.Time
	bound := 0
	for _, step := range c.History(w) {
		if step.What == podCreated && since.IsZero() {
			since = step.At
		}
		if step.What != podBound {
			continue
		}
		if bound++; bound == members {
			waits, since, bound = append(waits, step.At.Sub(since).Seconds()), time.Time{}, 0
		}
	}
	return waits
}

func TestWaitsAndEvictionsAreWithinOnePercentOfThoseWatched(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)))
	victim := c.Deploy("victim", gangOf(2), gpus(8))
	c.Runs(victim, 2)
	urgent := c.Job("urgent", gangOf(2), gpus(8), priority(10))
	urgentPods := c.Runs(urgent, 2)
	patient := c.Job("patient", gpus(8), priority(5))
	// The test's watch and the scheduler's differ by moments, which must be less than a hundredth of the waits.
	c.NothingHappensFor(30 * time.Second)
	c.Finish(urgentPods...)
	c.Finish(c.Runs(patient, 1)...)
	c.Runs(victim, 2)

	waits, sum := slices.Concat(c.Waited(victim, 2), c.Waited(urgent, 2), c.Waited(patient, 1)), 0.0
	for _, wait := range waits {
		sum += wait
	}
	evicted := slices.DeleteFunc(c.History(victim), func(step podStep) bool { return step.What != podEvicted })
	admin := c.AdminShell()
	c.Eventually(func() error {
		got := printedJSON[visibilityv1alpha1.UsageTotalList](admin, "muster usage -o json").Items[0]
		if int(got.Starts) != len(waits) || math.Abs(got.WaitSeconds/sum-1) > 0.01 || math.Abs(got.LongestWaitSeconds/slices.Max(waits)-1) > 0.01 ||
			got.Evictions != 1 || int(got.EvictedPods) != len(evicted) {
			return fmt.Errorf("usage is %+v, want waits of %.2f s and one eviction of %d pods", got, waits, len(evicted))
		}
		t.Logf("waits of %.2f s are on record, and %.2f s were watched", got.WaitSeconds, sum)
		return nil
	})
	admin.Shows("get ganghistories --chunk-size 1", "deployment-victim", "job-patient", "job-urgent")
}

func TestPodsThatOutliveTheirOwnerAreStillItsUsers(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)))
	llm := c.Deploy("llm", gpus(8), annotation(v1alpha1.UserAnnotation, "ann"), neverExits())
	pods := c.Runs(llm, 1)
	c.Must(c.Client.AppsV1().Deployments(c.Namespace).Delete(c.ctx, "llm", metav1.DeleteOptions{}))
	c.Has(llm, 1, isTerminating)
	c.LetExit(pods...)
	admin := c.AdminShell()
	admin.Shows("muster history deployment/llm", `of user "ann"`, "Ended")
	admin.Omits(admin.Shows("muster usage --by user", "ann"), c.Namespace)
}

func TestARestartKeepsTheShares(t *testing.T) {
	remembers := func(q *v1alpha1.QueueSpec) { q.UsageHalfLife = &metav1.Duration{Duration: time.Hour} }
	c := cluster(t, nodes(1, gpus(8)), queue("org", remembers), queue("greedy", parent("org")), queue("modest", parent("org")))
	earlier := c.Runs(c.Job("earlier", gpus(8), in("greedy")), 1)
	c.Saved(`"queue":"greedy","at"`)
	c.Finish(earlier...)
	blocker := c.Runs(c.Job("blocker", gpus(8)), 1)
	older := c.Job("older", gpus(8), in("greedy"))
	c.Waits(older, WaitingForNodes)
	c.NextSecond()
	younger := c.Job("younger", gpus(8), in("modest"))
	c.Waits(younger, WaitingForNodes)

	c.RestartScheduler()
	c.Gang(younger)
	c.Finish(blocker...)
	c.Runs(younger, 1)
	c.NeverBound(older)
}

func TestAnEstimateIsLearnedFromEarlierRuns(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)))
	admin := c.AdminShell()
	var earlier []*workload
	for _, name := range []string{"sweep-1", "sweep-2", "sweep-3"} {
		earlier = append(earlier, c.Job(name, gpus(1)))
		c.Runs(earlier[len(earlier)-1], 1)
	}
	// The earlier runs have to outlast the question, or the guess would not be theirs.
	c.NothingHappensFor(20 * time.Second)
	for _, w := range earlier {
		c.Finish(c.Runs(w, 1)...)
	}
	c.Runs(c.Job("sweep-4", gpus(1)), 1)
	c.Gang(c.Job("next", gpus(8)), func(s visibilityv1alpha1.GangStatus) bool { return s.EstimatedStart != nil && s.EstimateLearned })
	admin.Shows("muster why job/next", "Start: estimated", "learned from")
}
