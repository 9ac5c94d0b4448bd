package browser

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

const (
	nodeCount    = 5000
	waitingCount = 10000
	queueCount   = 200

	mostElements = 1500
	mostMapBytes = 400 << 10
	mostBytes    = 32 << 10
)

func gpus(n int) corev1.ResourceList {
	return corev1.ResourceList{harness.GPU: *resource.NewQuantity(int64(n), resource.DecimalSI)}
}

func queueName(i int) string { return fmt.Sprintf("team-%03d", i%queueCount) }

// largeCluster has a running gang on each node. Grouped by the label "host", each node is a group.
func largeCluster(now time.Time) map[string]runtime.Object {
	var (
		queues musterv1alpha1.QueueList
		gangs  visibilityv1alpha1.GangList
		nodes  visibilityv1alpha1.NodeUsageList
		usage  = visibilityv1alpha1.UsageTotalList{Coverage: visibilityv1alpha1.Coverage{Since: metav1.NewTime(now)}}
	)
	named := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(now.Add(-time.Hour))}
	}
	in := func(minutes int) metav1.Time { return metav1.NewTime(now.Add(time.Duration(minutes) * time.Minute)) }
	addGang := func(name string, status visibilityv1alpha1.GangStatus) {
		gang := visibilityv1alpha1.Gang{ObjectMeta: named(name), Status: status}
		gang.Namespace, gang.Status.MinMember, gang.Status.Members, gang.Status.Requests = "ml", 1, 1, gpus(8)
		gangs.Items = append(gangs.Items, gang)
	}
	for i := range queueCount {
		queues.Items = append(queues.Items, musterv1alpha1.Queue{
			ObjectMeta: named(queueName(i)), Spec: musterv1alpha1.QueueSpec{Guaranteed: gpus(100)}, Status: musterv1alpha1.QueueStatus{Used: gpus(i)},
		})
		usage.Items = append(usage.Items, visibilityv1alpha1.UsageTotal{ObjectMeta: named(queueName(i)), AcceleratorSeconds: float64(3600 * i)})
	}
	for i := range nodeCount {
		name, pool, queue, used := fmt.Sprint("job-running-", i), fmt.Sprint("pool-", i%3), queueName(i/25), min(i%11+1, 8)
		addGang(name, visibilityv1alpha1.GangStatus{Queue: queue, Phase: visibilityv1alpha1.Running, Bound: 1})
		nodes.Items = append(nodes.Items, visibilityv1alpha1.NodeUsage{
			ObjectMeta: named(fmt.Sprint("gpu-node-", i)), Pool: pool, Group: pool, Accelerator: harness.GPU, Capacity: gpus(8), Used: gpus(used), Free: gpus(8 - used),
			Occupants: []visibilityv1alpha1.Occupant{{Namespace: "ml", Gang: name, Queue: queue, Pods: 1, Requests: gpus(used), Since: in(-i), Until: in(10 + i)}},
		})
	}
	for i := range waitingCount {
		addGang(fmt.Sprint("job-waiting-", i), visibilityv1alpha1.GangStatus{
			Queue: queueName(i), Phase: visibilityv1alpha1.Pending, Position: int32(i/queueCount + 1), EstimatedStart: new(in(10 + i)),
			Reason: musterv1alpha1.WaitingForNodes, Message: "no node has room for its pod of 8 nvidia.com/gpu",
		})
	}
	byHost := nodes.DeepCopy()
	for i := range byHost.Items {
		byHost.Items[i].Group = byHost.Items[i].Name
	}
	return map[string]runtime.Object{
		"queues": &queues, "queueviews": &visibilityv1alpha1.QueueViewList{}, "gangs": &gangs, "usagetotals": &usage,
		"nodeusages": &nodes, "nodeusages by=host": byHost,
	}
}

// serve stands in for an API server with these lists, and returns the path of a kubeconfig for it.
func serve(t *testing.T, lists map[string]runtime.Object) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		list, ok := lists[name+" "+r.URL.Query().Get("fieldSelector")]
		if !ok {
			list = lists[name]
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(list) // It fails when the test ends during a read.
	}))
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"large": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"large": {Cluster: "large"}},
		CurrentContext: "large",
	}, kubeconfig))
	return kubeconfig
}

// isBounded checks the page as it is, and each answer since the last call.
func (b *tab) isBounded() {
	b.t.Helper()
	elements := evaluate[int](b, `document.querySelectorAll('*').length`)
	sizes := evaluate[map[string]int](b, `{
		const sizes = {};
		for (const { name, decodedBodySize } of performance.getEntriesByType('resource')) {
			const route = new URL(name).pathname;
			if (route.startsWith('/api/')) sizes[route] = Math.max(sizes[route] ?? 0, decodedBodySize);
		}
		performance.clearResourceTimings();
		sizes;
	}`)
	b.t.Logf("%s: %d elements, bytes %v", b.location(), elements, sizes)
	if elements > mostElements || len(sizes) == 0 {
		b.t.Errorf("%s has %d elements from %d routes, want at most %d", b.location(), elements, len(sizes), mostElements)
	}
	for route, size := range sizes {
		if size > mostMapBytes || size > mostBytes && route != "/api/nodes" {
			b.t.Errorf("%s has %d bytes", route, size)
		}
	}
}

func TestDashboardStaysSmallWith5000NodesAnd10000WaitingGangs(t *testing.T) {
	d := startDashboard(t, serve(t, largeCluster(time.Now())), "--interval=2s")
	page := newBrowser(t).open(d.link)
	page.allAre("ok")
	page.shows("#tiles", "on 5,000 nodes", "Gangs running 5,000", "Gangs waiting 10,000")
	page.isBounded()

	for _, view := range [][2]string{
		{"Queues", "1–40 of 200"}, {"Usage", "1–50 of 200"}, {"Timeline", "1–20 of 10,000"}, {"Line", "1–50 of 10,000"},
	} {
		page.follow("#views", view[0])
		page.shows("main", view[1])
		page.isBounded()
	}
	page.follow("#line", "Next")
	page.shows("#line", "51–100 of 10,000", "job-waiting-50 ")
	page.search("waiting-9999")
	page.shows("#line", "team-199 position 50 job-waiting-9999", "!of 10,000")

	page.open(d.address+"#view=nodes").shows("#nodes", "pool-2")
	page.isBounded()
	page.focus("#nodes canvas")
	page.press(kb.End + kb.Enter)
	page.shows("#drawer", "Node gpu-node-4998", "job-running-4998")
	page.open(d.address+"#view=nodes&by=host").shows("#nodes", "1–24 of 5,000")
	page.isBounded()
}

func TestDashboardAsksNothingWhileItsTabIsHidden(t *testing.T) {
	d := startDashboard(t, serve(t, map[string]runtime.Object{"gangs": &visibilityv1alpha1.GangList{}}))
	page := newBrowser(t).open(d.link + "&view=line")
	page.shows("#line", "No gang is waiting.")
	// A headless tab is always visible. The page's timers are counted in place of waiting for what must not come.
	got := evaluate[string](page, `{
		let requests = 0, timers = 0;
		const { fetch, setTimeout } = window;
		window.fetch = (...args) => (requests++, fetch(...args));
		window.setTimeout = (...args) => (timers++, setTimeout(...args));
		[true, false].map((value) => {
			Object.defineProperty(document, 'hidden', { value, configurable: true });
			document.dispatchEvent(new Event('visibilitychange'));
			return [requests > 0, timers];
		}).join(' ');
	}`)
	if want := "false,0 true,1"; got != want {
		t.Errorf("requests and timers when hidden and when visible again: got %s, want %s", got, want)
	}
}
