package plugins

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/features"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/inquiry"
	"muster.dev/muster/plugins/internal/preflight"
	"muster.dev/muster/plugins/internal/record"
	"muster.dev/muster/plugins/internal/scheduler"
	"muster.dev/muster/plugins/internal/visibility"
)

// run does what app.Setup and app.Run do. It cannot call app.Setup, which leaves no way to change the defaults.
func (c *command) run(ctx context.Context) error {
	if err := c.prepare(ctx); err != nil {
		return err
	}
	incomplete, err := c.Config(ctx)
	if err != nil {
		return err
	}
	cc, gangs := incomplete.Complete(), &board.Board{}
	past := record.New(cc.Client.CoreV1().ConfigMaps(c.recordNamespace()))
	driver, err := scheduler.New(ctx, scheduler.Config{
		Client: cc.KubeConfig, Informers: cc.InformerFactory, Recorder: cc.EventBroadcaster.NewRecorder("muster"),
		Board: gangs, Record: past, Elected: cc.LeaderElection != nil, Packs: c.packs,
	})
	if err != nil {
		return err
	}
	desk, err := inquiry.New(driver, cc.KubeConfig, past.Guess)
	if err != nil {
		return err
	}
	sched, err := c.newScheduler(ctx, &cc, driver)
	if err != nil {
		return err
	}
	utilfeature.DefaultMutableFeatureGate.AddMetrics()
	c.ComponentGlobalsRegistry.AddMetrics()

	if c.visibilityPort != 0 {
		monitor := visibility.Monitor{
			Client: cc.Client.Discovery().RESTClient(), Recorder: cc.EventBroadcaster.NewRecorder("muster"), Port: c.visibilityPort,
		}
		go monitor.Run(ctx)
		namespaces := cc.InformerFactory.Core().V1().Namespaces().Lister()
		go func() {
			err := visibility.Run(ctx, visibility.Config{
				Board: gangs, Record: past, BindAddress: c.SecureServing.BindAddress, Port: c.visibilityPort, AdvertiseAddress: c.visibilityAddress,
				Namespaces: namespaces, Desk: desk,
				Authentication: &cc.Authentication, Authorization: &cc.Authorization, Client: cc.KubeConfig, Lease: c.lease(),
			})
			if err != nil && ctx.Err() == nil {
				// With leader election, app.Run would take a cancelled context for a signal and exit with 0.
				klog.FromContext(ctx).Error(err, "Cannot go on")
				klog.FlushAndExit(klog.ExitFlushTimeout, 1)
			}
		}()
	}
	// It returns an error even after a signal.
	if err := app.Run(ctx, &cc, sched); ctx.Err() == nil {
		return err
	}
	return nil
}

func (c *command) lease() *types.NamespacedName {
	election := c.ComponentConfig.LeaderElection
	if !election.LeaderElect {
		return nil
	}
	return &types.NamespacedName{Namespace: election.ResourceNamespace, Name: election.ResourceName}
}

// recordNamespace is the election's, also where there is none.
func (c *command) recordNamespace() string { return c.ComponentConfig.LeaderElection.ResourceNamespace }

// prepare loads the configuration, adapts to the server, and checks what would otherwise hang the start in silence.
func (c *command) prepare(ctx context.Context) error {
	path := c.ConfigFile
	c.ConfigFile = ""
	load := func() error {
		loaded, err := loadConfig(path)
		if err == nil {
			c.ComponentConfig, c.packs = loaded.KubeSchedulerConfiguration, loaded.packs
			c.ApplyDeprecated()
			c.ApplyLeaderElectionTo(c.ComponentConfig)
		}
		return err
	}
	if err := load(); err != nil {
		return err
	}
	client, err := clientcmd.BuildConfigFromFlags(c.Master, c.ComponentConfig.ClientConnection.Kubeconfig)
	if err != nil {
		return fmt.Errorf("cannot find the cluster: give --kubeconfig, or run in a pod: %w", err)
	}
	if err := errors.Join(c.Validate()...); err != nil {
		return err
	}
	if err := preflight.Adapt(ctx, client); err != nil {
		return err
	}
	if utilfeature.DefaultFeatureGate.Enabled(features.GenericWorkload) {
		return fmt.Errorf("--feature-gates has %s=true, but Muster reads PodGroups itself: leave it off here, and on in the API server", features.GenericWorkload)
	}
	// The default plugins follow the feature gates, which Adapt may have changed.
	if err := load(); err != nil {
		return err
	}
	if c.InformerName, err = cache.NewInformerName("kube-scheduler"); err != nil {
		return err
	}
	if err := preflight.Check(ctx, client, c.lease()); err != nil {
		return err
	}
	// They only log, so the start need not wait for them.
	go preflight.ReportOldCRD(ctx, client)
	go preflight.ReportOldRoles(ctx, client, c.recordNamespace())
	return nil
}

func (c *command) newScheduler(ctx context.Context, cc *appconfig.CompletedConfig, driver *scheduler.Driver) (*kubescheduler.Scheduler, error) {
	registry := runtime.Registry{scheduler.Name: driver.NewPlugin}
	for _, register := range c.plugins {
		if err := register(registry); err != nil {
			return nil, err
		}
	}

	var profiles []config.KubeSchedulerProfile
	settings := &cc.ComponentConfig
	sched, err := kubescheduler.New(ctx, cc.Client, cc.InformerFactory, cc.DynInformerFactory,
		func(name string) events.EventRecorderLogger { return cc.EventBroadcaster.NewRecorder(name) },
		kubescheduler.WithComponentConfigVersion(settings.APIVersion),
		kubescheduler.WithKubeConfig(cc.KubeConfig),
		kubescheduler.WithProfiles(settings.Profiles...),
		kubescheduler.WithFrameworkOutOfTreeRegistry(registry),
		kubescheduler.WithParallelism(settings.Parallelism),
		kubescheduler.WithPercentageOfNodesToScore(settings.PercentageOfNodesToScore),
		kubescheduler.WithPodInitialBackoffSeconds(settings.PodInitialBackoffSeconds),
		kubescheduler.WithPodMaxBackoffSeconds(settings.PodMaxBackoffSeconds),
		kubescheduler.WithPodMaxInUnschedulablePodsDuration(cc.PodMaxInUnschedulablePodsDuration),
		kubescheduler.WithBuildFrameworkCapturer(func(profile config.KubeSchedulerProfile) { profiles = append(profiles, profile) }),
	)
	if err != nil {
		return nil, err
	}
	if err := options.LogOrWriteConfig(klog.FromContext(ctx), c.WriteConfigTo, settings, profiles); err != nil {
		return nil, err
	}
	return sched, driver.Attach(sched)
}
