package plugins

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

const twoProfiles = defaultConfig + `
  - schedulerName: default-scheduler
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const jobs = 30

// The scheduler runs in the test's own process here, so that the race detector sees its handlers, cycles, writers and trials together.
func TestTheSharedStateUnderChurn(t *testing.T) {
	ctx := t.Context()
	cluster, err := harness.Start(ctx, harness.Options{})
	must(t, err)
	defer func() { must(t, cluster.Stop()) }()
	must(t, cluster.Apply(ctx, "", []byte(`{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: default}, spec: {limit: {nvidia.com/gpu: 24}, starvationTimeout: 1s}}`)))
	_, err = cluster.Client.SchedulingV1().PriorityClasses().Create(ctx, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 10}, metav1.CreateOptions{})
	must(t, err)
	config, err := cluster.WriteFile("config.yaml", []byte(twoProfiles))
	must(t, err)

	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	// The whole command would set up logging, which the harness is using by now.
	c := &command{Options: options.NewOptions()}
	c.ConfigFile, c.SecureServing.BindAddress = config, net.IPv4(127, 0, 0, 1)
	c.Authentication.RemoteKubeConfigFile, c.Authorization.RemoteKubeConfigFile = cluster.Kubeconfig, cluster.Kubeconfig
	for _, port := range []*int{&c.SecureServing.BindPort, &c.visibilityPort} {
		*port, err = harness.FreePort()
		must(t, err)
	}
	must(t, c.Flags.FlagSet("deprecated").Set("kubeconfig", cluster.Kubeconfig))
	must(t, c.Flags.FlagSet("leader election").Set("leader-elect", "false"))
	go func() { stopped <- c.run(running) }()
	defer func() {
		stop()
		must(t, <-stopped)
	}()

	must(t, cluster.RegisterVisibility(ctx, c.visibilityPort))
	// There is advice only for a gang that waits, and this one always will.
	stuck := randomJob(rand.New(rand.NewPCG(3, 3)), -1)
	stuck.Name, stuck.Spec.Template.Spec.SchedulerName, stuck.Spec.Template.Spec.NodeSelector = "stuck", "muster", map[string]string{"model": "none"}
	_, err = cluster.Client.BatchV1().Jobs(metav1.NamespaceDefault).Create(ctx, stuck, metav1.CreateOptions{})
	must(t, err)
	var asker sync.WaitGroup
	var churned atomic.Bool
	asker.Go(func() { askUntilAnswered(ctx, t, cluster, &churned) })
	defer asker.Wait()
	defer churned.Store(true)

	random := rand.New(rand.NewPCG(1, 1))
	for i := range jobs {
		if i%10 == 0 {
			must(t, cluster.AddNodes(ctx, harness.Node(fmt.Sprint("node-", i), 8)))
		}
		_, err := cluster.Client.BatchV1().Jobs(metav1.NamespaceDefault).Create(ctx, randomJob(random, i), metav1.CreateOptions{})
		must(t, err)
		time.Sleep(100 * time.Millisecond)
	}

	var complete int
	err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		list, err := cluster.Client.BatchV1().Jobs(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "status.successful=3"})
		complete = len(list.Items)
		return complete == jobs, err
	})
	if err != nil {
		t.Errorf("%d of %d Jobs are complete: %v", complete, jobs, err)
	}
}

// askUntilAnswered puts each kind of question in turn, until the churn is over and each has had an answer. Trials are
// rationed by the time that they take, so on a slow machine that may be later.
func askUntilAnswered(ctx context.Context, t *testing.T, cluster *harness.Cluster, churned *atomic.Bool) {
	const root = "/apis/visibility.muster.dev/v1alpha1/"
	client, random, answered := cluster.Client.Discovery().RESTClient(), rand.New(rand.NewPCG(2, 2)), map[string]int{}
	post := func(path, kind, spec string) *rest.Request {
		return client.Post().AbsPath(root, path).SetHeader("Content-Type", runtime.ContentTypeJSON).
			Body(fmt.Appendf(nil, `{"apiVersion": "visibility.muster.dev/v1alpha1", "kind": %q, "spec": %s}`, kind, spec))
	}
	err := wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, 10*time.Minute, true, func(ctx context.Context) (bool, error) {
		job := randomJob(random, jobs)
		job.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("Job"))
		manifest, _ := json.Marshal(job) // Any Job can be.
		var line visibilityv1alpha1.GangList
		// Without a line, there is no advice to ask for.
		listed, _ := client.Get().AbsPath(root, "gangs").Param("fieldSelector", "status.phase=Pending").DoRaw(ctx)
		questions := map[string]*rest.Request{
			"manifests": post("namespaces/default/trials", "Trial", fmt.Sprintf(`{"objects": [%s]}`, manifest)),
			"drain":     post("draintrials", "DrainTrial", `{"nodes": ["node-0"]}`),
			"nodes":     client.Get().AbsPath(root, "nodeusages"),
		}
		if json.Unmarshal(listed, &line) == nil && len(line.Items) > 0 {
			questions["advice"] = post("namespaces/default/trials", "Trial", fmt.Sprintf(`{"gang": %q}`, line.Items[len(line.Items)-1].Name))
		}
		for name, question := range questions {
			if churned.Load() && answered[name] > 0 {
				continue
			}
			switch err := question.MaxRetries(0).Do(ctx).Error(); {
			case err == nil:
				answered[name]++
			case ctx.Err() != nil, apierrors.IsTooManyRequests(err), apierrors.IsServiceUnavailable(err):
			case apierrors.IsInvalid(err): // The gang has started meanwhile, the node is not there yet, or the time ran out.
			default:
				t.Errorf("asking about %s: %v", name, err)
			}
		}
		return churned.Load() && len(answered) == len(questions) && answered["advice"] > 0, nil
	})
	if err != nil {
		t.Errorf("only these questions were answered: %v", answered)
	}
}

func randomJob(random *rand.Rand, i int) *batchv1.Job {
	pod := corev1.PodSpec{SchedulerName: "muster", RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "c", Image: "c"}}}
	switch random.IntN(6) {
	case 0:
		pod.SchedulerName = corev1.DefaultSchedulerName
	case 1:
		pod.PriorityClassName = "urgent"
	}
	pod.Containers[0].Resources.Limits = corev1.ResourceList{harness.GPU: *resource.NewQuantity(1+random.Int64N(4), resource.DecimalSI)}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("job-", i), Annotations: map[string]string{
			v1alpha1.MinMemberAnnotation: strconv.Itoa(1 + random.IntN(3)), v1alpha1.ExpectedRuntimeAnnotation: "1s",
		}},
		Spec: batchv1.JobSpec{
			Parallelism: new(int32(3)), Completions: new(int32(3)), BackoffLimit: new(int32(1000)),
			// With a limit for each index, an evicted pod's back-off does not grow with its siblings'.
			CompletionMode: new(batchv1.IndexedCompletion), BackoffLimitPerIndex: new(int32(100)),
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{harness.RunForAnnotation: "500ms"}}, Spec: pod},
		},
	}
}
