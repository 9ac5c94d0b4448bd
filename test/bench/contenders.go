package main

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/test/harness"
)

// clientRate is the requests a second that every contender may make. It is Muster's default.
const clientRate = 2000

// A contender is one way to get pods bound.
type contender struct {
	name, title   string
	schedulerName string
	// config is a KubeSchedulerConfiguration. Muster's may be empty.
	config string
	// podGroups gives every gang a scheduling.k8s.io PodGroup.
	podGroups bool
}

var (
	ceiling = &contender{name: "ceiling", title: "Direct binds, no scheduler", schedulerName: "none"}
	muster  = &contender{name: "muster", title: "Muster", schedulerName: "muster"}
	// baseline is another build of Muster, which --baseline names.
	baseline            = &contender{name: "baseline", title: "Muster, the baseline", schedulerName: "muster"}
	musterMostAllocated = &contender{name: "muster-most-allocated", title: "Muster, MostAllocated", schedulerName: "muster", config: musterMostAllocatedConfig}
	kubeScheduler       = &contender{
		name: "kube-scheduler", title: "kube-scheduler, no gangs", schedulerName: corev1.DefaultSchedulerName,
		config: batchingConfig,
	}
	nativeGangs = &contender{
		name: "native", title: "kube-scheduler, native gangs", schedulerName: corev1.DefaultSchedulerName,
		config: batchingConfig, podGroups: true,
	}
	mostAllocated = &contender{
		name: "most-allocated", title: "kube-scheduler, MostAllocated", schedulerName: corev1.DefaultSchedulerName,
		config: batchingConfig + mostAllocatedArgs,
	}
)

// batchingConfig is kube-scheduler at its fastest: default spreading would turn its batching off.
var batchingConfig = fmt.Sprintf(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {qps: %[1]d, burst: %[1]d}
profiles:
- schedulerName: default-scheduler
  pluginConfig:
  - name: PodTopologySpread
    args: {defaultingType: List}
`, clientRate)

const mostAllocatedArgs = `
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: MostAllocated
        resources: [{name: nvidia.com/gpu, weight: 1}]
`

// musterMostAllocatedConfig states the scores that Muster otherwise uses only to break ties, and so turns its packing off.
const musterMostAllocatedConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: muster
  plugins: {multiPoint: {enabled: [{name: Muster}]}}
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: MostAllocated
        resources: [{name: nvidia.com/gpu, weight: 20}, {name: cpu, weight: 1}, {name: memory, weight: 1}]
`

func (c *contender) launch(cluster *harness.Cluster, o options, elects bool) (*harness.Scheduler, error) {
	options := harness.SchedulerOptions{Config: c.config, LeaderElect: elects}
	if c == baseline {
		options.Binary = o.baseline
	}
	if c.schedulerName == muster.schedulerName {
		return cluster.LaunchScheduler(options)
	}
	if c.podGroups {
		options.Args = []string{harness.NativePodGroupsGate}
	}
	return cluster.LaunchKubeScheduler(o.kubeScheduler, options)
}
