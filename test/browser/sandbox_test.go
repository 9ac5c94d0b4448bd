package browser

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"muster.dev/muster/test/harness"
)

// sandbox is what `make demo` runs: three nodes of 8 H100s and three of 8 A100s.
type sandbox struct {
	*harness.Cluster
	t         *testing.T
	scheduler *harness.Scheduler
}

func newSandbox(t *testing.T) *sandbox {
	t.Helper()
	cluster, err := harness.Start(t.Context(), harness.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	scheduler, err := cluster.StartScheduler(t.Context(), harness.SchedulerOptions{APIService: true})
	must(t, err)
	return &sandbox{cluster, t, scheduler}
}

func (s *sandbox) addNodes() {
	s.t.Helper()
	for i, model := range []string{"h100", "h100", "h100", "a100", "a100", "a100"} {
		node := harness.Node(fmt.Sprint("node-", i+1), 8)
		node.Labels[harness.ModelLabel], node.Labels["rack"] = model, fmt.Sprint("rack-", i/2+1)
		must(s.t, s.AddNodes(s.t.Context(), node))
	}
}

func (s *sandbox) applyExample(name string) {
	s.t.Helper()
	must(s.t, s.ApplyFile(s.t.Context(), "", filepath.Join("..", "..", "manifests", "examples", name)))
}

func (s *sandbox) apply(manifest string, args ...any) {
	s.t.Helper()
	must(s.t, s.Apply(s.t.Context(), "", fmt.Appendf(nil, manifest, args...)))
}

// job submits pods of 8 GPUs that start together and expect to run for an hour.
func (s *sandbox) job(namespace, name, queue, user string, pods int) {
	s.t.Helper()
	s.apply(`
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: %[1]s
  name: %[2]s
  annotations: {muster.dev/min-member: all, muster.dev/queue: %[3]q, muster.dev/user: %[4]q, muster.dev/expected-runtime: 1h}
spec:
  parallelism: %[5]d
  completions: %[5]d
  template:
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers: [{name: main, image: main, resources: {limits: {nvidia.com/gpu: 8}}}]
`, namespace, name, queue, user, pods)
}

func TestDashboardFollowsTheDemo(t *testing.T) {
	s := newSandbox(t)
	d := startDashboard(t, s.Kubeconfig)
	page := newBrowser(t).open(d.link)
	page.allAre("ok")
	page.shows("main", "The cluster has no nodes.", "No gang is waiting.", "No gang runs or waits.", "Nothing was used in this period.")

	s.addNodes()
	s.applyExample("demo.yaml")
	page.shows("#tiles", "50% 24 of 48 on 6 nodes", "Gangs running 2")
	s.applyExample("demo-waiting.yaml")
	page.shows("#queues", "Queue All pools a100 h100", "serving 16 16 guaranteed – 16 16 guaranteed 1 0", "research 0 24 at most")
	page.shows("#line", "research position 1 deployment-llm default · 3 pods · 24 GPUs Waiting for nodes", "no estimate")
	page.shows("#nodes", "h100 16 of 24 GPUs used · 8 free fits 1 pod of 8 GPUs", "a100 8 of 24 GPUs used")
	page.shows("#timeline", "deployment-chat no known end", "1 waiting gang with no estimate")
	page.shows("#usage", "serving", "batch")

	page.follow("#line", "deployment-llm")
	page.shows("#drawer", "default/deployment-llm", "Short of 16 nvidia.com/gpu", "Created")
	must(t, s.Client.AppsV1().Deployments("default").Delete(t.Context(), "chat", metav1.DeleteOptions{}))
	page.shows("#drawer", "Phase Running", "node-1 · 1 pod", "Started")
	page.press(kb.Escape)
	page.shows("#queues", "research 24 (24 borrowed) 24 at most")

	// With the keyboard alone: the history of a gang that has ended, and a node on the map.
	page.search("default/deployment-chat")
	page.follow("#line", "Look for default/deployment-chat")
	page.shows("#drawer", "No gang of this name runs or waits now.", "Ended")
	page.press(kb.Escape)
	page.shows("body", "!No gang of this name")
	page.focus("#by")
	page.press("rack" + kb.Enter)
	page.shows("#nodes", "rack-1 16 of 16 GPUs used", "0 of 6 nodes match")
	page.focus("#nodes canvas")
	page.press(kb.ArrowRight)
	page.shows("#tooltip", "node-2, 8 GPUs 8 used by research")
	page.press(kb.Enter)
	page.shows("#drawer", "Node node-2", "deployment-llm research 1 pod")

	// A colleague with a dashboard of their own sees the same behind the link, which has no token.
	shared := page.location()
	if strings.Contains(shared, "token") {
		t.Errorf("the address is %s", shared)
	}
	colleague := newBrowser(t).open(shared)
	colleague.shows("body", "Locked", "Open the link that kubectl muster dashboard printed.", "!deployment-llm")
	colleague.newTab().open(d.link).allAre("ok")
	colleague.open(shared).shows("body", "Node node-2", "deployment-llm research 1 pod", "rack-3", "0 of 6 nodes match")

	page.open(d.address).allAre("ok")
	s.scheduler.Kill()
	page.shows("#line", "Not live", "the visibility API is down", "No gang is waiting.")
	page.shows("#queues", "Current only while the scheduler runs", "research 24")
	page.follow("#usage", "User")
	page.shows("#usage", "This cannot be shown.", "!serving")
	must(t, s.scheduler.Restart(t.Context()))
	page.allAre("ok")
	page.shows("#liveness", "Live")
	d.stop()
	page.allAre("stale")
	page.shows("body", "Disconnected", "research 24")
}

const markup = `<img src=x onerror=alert(1)><b>ann`

func TestDashboardShowsEachUserWhatTheyMayRead(t *testing.T) {
	s := newSandbox(t)
	s.addNodes()
	s.apply(`
{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: shared}}
---
{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: unrelated}}`)
	admin := newBrowser(t).open(startDashboard(t, s.Kubeconfig).link)
	s.job("private", "undisclosed", "shared", "eve", 6)
	admin.shows("#timeline", "job-undisclosed ends in")
	s.job("vision", "train", "shared", markup, 2)
	admin.shows("#timeline", "Expected · 1 job-train starts in")
	admin.shows("#line", markup+" · 2 pods")
	admin.follow("#line", "job-train")
	admin.shows("#drawer", "User "+markup, "Starts in")
	if n := evaluate[int](admin, `document.querySelectorAll('main img, #drawer img').length`); n > 0 {
		t.Errorf("a user's name has made %d images", n)
	}

	narrowed := newBrowser(t).open(startDashboard(t, s.Kubeconfig, "-n", "vision").link)
	narrowed.allAre("ok")
	narrowed.shows("body", "namespace vision", "unrelated", "48 of 48 on 6 nodes")
	narrowed.shows("#line", "job-train")
	narrowed.shows("#timeline", "job-train", "!undisclosed")
	narrowed.follow("#usage", "User")
	narrowed.shows("#usage", "!eve")

	kubeconfig, err := s.KubeconfigForUser("ann")
	must(t, err)
	config, err := clientcmd.LoadFromFile(kubeconfig)
	must(t, err)
	config.Contexts[config.CurrentContext].Namespace = "vision"
	must(t, clientcmd.WriteToFile(*config, kubeconfig))
	d := startDashboard(t, kubeconfig)
	tenant := admin.open(d.link)
	tenant.allAre("forbidden")
	tenant.shows("body", "No access", "You may not see this.", "muster-viewer")

	s.installViewerRole()
	s.apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: vision, name: ann}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-viewer}
subjects: [{kind: User, name: ann}]`)
	tenant.allAre("ok")
	tenant.shows("body", "namespace vision", "shared 48", "job-train", "48 of 48 on 6 nodes", "!undisclosed", "!private", "!unrelated")
	tenant.open(d.address+"#node=node-1").shows("#drawer", "in another namespace shared", "!undisclosed")
	tenant.open(d.address+"#gang=private/job-undisclosed").shows("#history", "You may not see this.")
	tenant.shows("#gang", "only the gangs of namespace vision")

	tenant.open(d.address).allAre("ok")
	must(t, s.Client.RbacV1().RoleBindings("vision").Delete(t.Context(), "ann", metav1.DeleteOptions{}))
	tenant.allAre("forbidden")
	tenant.shows("body", "!job-train")
}

// installViewerRole takes it from the released manifest, so that the test fails if that lacks a right.
func (s *sandbox) installViewerRole() {
	s.t.Helper()
	manifest, err := os.ReadFile(filepath.Join("..", "..", "manifests", "install.yaml"))
	must(s.t, err)
	for document := range strings.SplitSeq(string(manifest), "\n---\n") {
		if strings.Contains(document, "\n  name: muster-viewer\n") {
			s.apply("%s", document)
		}
	}
}
