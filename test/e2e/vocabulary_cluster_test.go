package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/internal/promises"
)

// testCluster is one test's cluster. Its methods fail the test, and so belong on the test's goroutine.
type testCluster struct {
	*harness.Cluster
	// Namespace is where workloads go unless they say otherwise.
	Namespace string
	// Scheduler is nil until one has been started.
	Scheduler *harness.Scheduler

	t   *testing.T
	ctx context.Context
	setup
	observer *promises.Observer
	// resume restarts the observer's clock, which stands while no scheduler runs.
	resume    func()
	history   history
	nodeCount int
}

// setup is what has to be known before a cluster starts.
type setup struct {
	ownPlane    *harness.Options
	operators   bool
	scheduler   harness.SchedulerOptions
	noScheduler bool
	promises    promises.Options
}

// A setting is a setupOption or a fixture.
type setting interface{ isSetting() }

type setupOption func(*setup)

// A fixture creates or replaces objects: nodes, node, queue or manifest.
type fixture func(*testCluster)

func (setupOption) isSetting() {}
func (fixture) isSetting()     {}

// ownControlPlane is for a test that needs other flags, or that harms its control plane. It costs seconds of CPU.
func ownControlPlane(options harness.Options) setupOption {
	return func(s *setup) { s.ownPlane = &options }
}

// schedulerOptions says how to run the scheduler: its flags, its config, whether to register its APIService.
func schedulerOptions(options harness.SchedulerOptions) setupOption {
	return func(s *setup) { s.scheduler = options }
}

// pluginArgs takes the fields of a YAML map.
func pluginArgs(fields string) setupOption {
	return configured(musterProfile + "\n    pluginConfig: [{name: Muster, args: {" + fields + "}}]")
}

func stuckAfter(d time.Duration) setupOption { return pluginArgs("stuckAfter: " + d.String()) }

// noScheduler leaves it to the test to call StartScheduler.
func noScheduler() setupOption { return func(s *setup) { s.noScheduler = true } }

// profiles names Muster's profiles, where they are not just "muster".
func profiles(names ...string) setupOption {
	return func(s *setup) { s.promises.SchedulerNames = names }
}

// manifest applies YAML, into the test's namespace unless it names another.
func manifest(yaml string) fixture {
	return func(c *testCluster) {
		c.t.Helper()
		c.Must(c.Apply(c.ctx, c.Namespace, []byte(yaml)))
	}
}

var (
	parallelTests  sync.Map
	namespaceCount atomic.Int32
)

// cluster makes the test parallel, and returns a cluster with the fixtures in place and the scheduler ready.
func cluster(t *testing.T, settings ...setting) *testCluster {
	t.Helper()
	if _, already := parallelTests.LoadOrStore(t, true); !already {
		t.Parallel()
	}
	// The test's own context ends before the clean-ups, which still have to watch.
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	c := &testCluster{t: t, ctx: ctx}
	var fixtures []fixture
	for _, s := range settings {
		switch s := s.(type) {
		case setupOption:
			s(&c.setup)
		case fixture:
			fixtures = append(fixtures, s)
		}
	}
	// Registered last, so that it runs while the control plane is still there.
	defer t.Cleanup(func() { c.finish(cancel) })
	c.takePlane()
	c.Namespace = c.NewNamespace("test")
	c.recordHistory()
	c.Add(fixtures...)

	var err error
	c.observer, err = promises.Watch(ctx, c.Config, c.promises)
	c.Must(err)
	c.resume = c.observer.Pause()
	if !c.noScheduler {
		c.StartScheduler()
	}
	return c
}

func (c *testCluster) takePlane() {
	c.t.Helper()
	var release func() error
	if c.ownPlane != nil {
		own, err := harness.Start(c.ctx, *c.ownPlane)
		c.Must(err)
		c.Cluster, release = own, own.Stop
	} else {
		shared, err := borrowPlane(c.ctx, c.operators)
		c.Must(err)
		c.Cluster, release = shared.Cluster, shared.giveBack
	}
	c.t.Cleanup(func() {
		if err := release(); err != nil {
			c.t.Errorf("releasing the control plane: %v", err)
		}
	})
}

// finish checks the promises, and shows what a failure needs for its diagnosis.
func (c *testCluster) finish(stopWatching func()) {
	defer stopWatching()
	if c.observer == nil {
		return
	}
	if c.Scheduler != nil && c.resume == nil && c.Scheduler.State() != nil {
		c.t.Errorf("the scheduler ended by itself: %s", c.Scheduler.State())
	}
	violations := c.observer.Violations()
	if !c.t.Failed() {
		ctx, cancel := context.WithTimeout(c.ctx, 3*patience)
		defer cancel()
		var err error
		if violations, err = c.observer.Settle(ctx); err != nil {
			c.t.Error(err)
		}
	}
	for _, v := range violations {
		c.t.Errorf("broken promise: %s", v)
	}
	if c.t.Failed() {
		c.t.Logf("history:\n%s\npods:\n%s", c.history.String(), c.describePods())
		c.showSchedulerLog()
		for _, operator := range c.Operators {
			c.t.Logf("the end of the log of %s:\n%s", operator.Name, operator.LogTail(5))
		}
	}
}

func (c *testCluster) showSchedulerLog() {
	if c.Scheduler == nil {
		return
	}
	c.t.Logf("the end of the scheduler's log:\n%s", c.Scheduler.LogTail(40))
	if dir := os.Getenv("MUSTER_TEST_LOGS"); dir != "" {
		path := filepath.Join(dir, strings.ReplaceAll(c.t.Name(), "/", "-")+".log")
		if err := os.WriteFile(path, []byte(c.Scheduler.Log()), 0o600); err != nil {
			c.t.Error(err)
		}
	}
}

// Must ends the test on an error.
func (c *testCluster) Must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Add creates nodes, queues and other objects.
func (c *testCluster) Add(fixtures ...fixture) {
	c.t.Helper()
	for _, f := range fixtures {
		f(c)
	}
}

// Update replaces the spec of queues, or applies a manifest again.
func (c *testCluster) Update(fixtures ...fixture) {
	c.t.Helper()
	c.Add(fixtures...)
}

// NewNamespace returns the name of a new namespace, which starts with the prefix.
func (c *testCluster) NewNamespace(prefix string, edits ...func(*corev1.Namespace)) string {
	c.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprintf("%s-%d", prefix, namespaceCount.Add(1)), Labels: map[string]string{}, Annotations: map[string]string{},
	}}
	for _, edit := range edits {
		edit(namespace)
	}
	_, err := c.Client.CoreV1().Namespaces().Create(c.ctx, namespace, metav1.CreateOptions{})
	c.Must(err)
	return namespace.Name
}

// StartScheduler starts the scheduler, for the first time or after KillScheduler, and waits until it is ready.
func (c *testCluster) StartScheduler() {
	c.t.Helper()
	if c.Scheduler != nil {
		c.Must(c.Scheduler.Restart(c.ctx))
	} else {
		options := c.scheduler
		if verbosity := os.Getenv("MUSTER_TEST_V"); verbosity != "" {
			options.Args = append([]string{"--v=" + verbosity}, options.Args...)
		}
		var err error
		c.Scheduler, err = c.Cluster.StartScheduler(c.ctx, options)
		c.Must(err)
	}
	if c.resume != nil {
		c.resume()
		c.resume = nil
	}
}

// KillScheduler is kill -9.
func (c *testCluster) KillScheduler() {
	if c.resume == nil {
		c.resume = c.observer.Pause()
	}
	c.Scheduler.Kill()
}

// RestartScheduler is kill -9 and a new start.
func (c *testCluster) RestartScheduler() {
	c.t.Helper()
	c.KillScheduler()
	c.StartScheduler()
}
