package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// SchedulerOptions describe a scheduler. The zero value is muster-scheduler with its documented command line
// for running outside a cluster.
type SchedulerOptions struct {
	// Args come after the harness's own flags, and so override them.
	Args []string
	// Env is added to the environment, as NAME=value.
	Env []string
	// Config is the text of a KubeSchedulerConfiguration. Its clientConnection.kubeconfig is filled in.
	Config string
	// Kubeconfig is the path of the scheduler's kubeconfig. It defaults to the administrator's.
	Kubeconfig string
	// LeaderElect leaves leader election on.
	LeaderElect bool
	// APIService registers the scheduler's visibility API, and has the scheduler look up the cluster's
	// certificate authorities so that it trusts the API server's proxy.
	APIService bool
	// Stock runs an unchanged kube-scheduler in place of Muster.
	Stock bool
	// Binary is another build of muster-scheduler to run.
	Binary string
	// SecurePort and VisibilityPort default to free ones.
	SecurePort, VisibilityPort int
}

// Scheduler is a scheduler process. It keeps its ports through restarts.
type Scheduler struct {
	*Process
	// SecurePort serves health and metrics.
	SecurePort int
	// VisibilityPort serves the visibility API.
	VisibilityPort int
}

// URL is the base of the scheduler's health and metrics endpoints. Its certificate is self-signed.
func (s *Scheduler) URL() string { return "https://" + address(s.SecurePort) }

// VisibilityURL is the base of the scheduler's visibility API. Its certificate is self-signed.
func (s *Scheduler) VisibilityURL() string { return "https://" + address(s.VisibilityPort) }

// StartScheduler starts a scheduler and waits until it is ready.
func (c *Cluster) StartScheduler(ctx context.Context, options SchedulerOptions) (*Scheduler, error) {
	s, err := c.LaunchScheduler(options)
	if err != nil {
		return nil, err
	}
	err = s.WaitReady(ctx)
	if err == nil && options.APIService {
		err = c.RegisterVisibility(ctx, s.VisibilityPort)
	}
	if err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// LaunchScheduler starts a scheduler and does not wait: for timing its start, or for watching that fail.
func (c *Cluster) LaunchScheduler(options SchedulerOptions) (*Scheduler, error) {
	if err := freePorts(&options.SecurePort, &options.VisibilityPort); err != nil {
		return nil, err
	}
	p, err := c.schedulerProgram(options)
	if err != nil {
		return nil, err
	}
	flags, err := c.schedulerFlags(options)
	if err != nil {
		return nil, err
	}
	s := &Scheduler{Process: p, SecurePort: options.SecurePort, VisibilityPort: options.VisibilityPort}
	p.command, p.env, p.readyURL = append(p.command, flags...), options.Env, s.URL()+"/readyz"
	if err := c.launch(p); err != nil {
		return nil, err
	}
	return s, nil
}

// StopSchedulers kills every scheduler that was started on the cluster, and removes their logs.
func (c *Cluster) StopSchedulers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.processes = slices.DeleteFunc(c.processes, func(p *Process) bool {
		if !strings.HasSuffix(p.Name, "-scheduler") {
			return false
		}
		p.Kill()
		_ = os.Remove(p.LogPath) // Stop removes it otherwise.
		return true
	})
}

func (c *Cluster) schedulerProgram(options SchedulerOptions) (_ *Process, err error) {
	if options.Stock {
		command, err := c.builtIn("kube-scheduler")
		return &Process{Name: "kube-scheduler", command: command}, err
	}
	const name = "muster-scheduler"
	if options.Binary == "" {
		options.Binary, err = binaryIn(c.options.Bin, name)
	}
	return &Process{Name: name, command: []string{options.Binary, "--visibility-port", strconv.Itoa(options.VisibilityPort)}}, err
}

func (c *Cluster) schedulerFlags(options SchedulerOptions) ([]string, error) {
	kubeconfig := cmp.Or(options.Kubeconfig, c.Kubeconfig)
	flags := []string{
		"--kubeconfig", kubeconfig,
		"--bind-address", loopback,
		"--secure-port", strconv.Itoa(options.SecurePort),
		"--authentication-kubeconfig", kubeconfig,
		"--authorization-kubeconfig", kubeconfig,
	}
	if !options.LeaderElect {
		flags = append(flags, "--leader-elect=false")
	}
	if !options.APIService {
		flags = append(flags, "--authentication-skip-lookup")
	}
	if options.Config != "" {
		path, err := c.writeSchedulerConfig(options.Config, kubeconfig)
		if err != nil {
			return nil, fmt.Errorf("writing the scheduler's config: %w", err)
		}
		flags = append(flags, "--config", path)
	}
	return append(flags, options.Args...), nil
}

// writeSchedulerConfig names the kubeconfig in the config, beside which kube-scheduler ignores --kubeconfig.
// The config is not decoded into its type, so that its mistakes reach the scheduler.
func (c *Cluster) writeSchedulerConfig(text, kubeconfig string) (string, error) {
	var config unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		return "", err
	}
	if err := unstructured.SetNestedField(config.Object, kubeconfig, "clientConnection", "kubeconfig"); err != nil {
		return "", err
	}
	content, err := yaml.Marshal(config.Object)
	if err != nil {
		return "", err
	}
	return c.WriteFile("scheduler-*.yaml", content)
}
