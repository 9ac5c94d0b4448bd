package harness

import (
	"slices"
	"strings"
)

// Etcd returns the cluster's etcd and its client URL, for a benchmark that fills it directly.
func (c *Cluster) Etcd() (etcd *Process, url string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	etcd = c.processes[slices.IndexFunc(c.processes, func(p *Process) bool { return p.Name == "etcd" })]
	return etcd, strings.TrimSuffix(etcd.readyURL, "/health")
}

// LaunchKubeScheduler is LaunchScheduler for a kube-scheduler that is a program of its own. The built-in one
// shares its program with the control plane, which would count towards its memory.
func (c *Cluster) LaunchKubeScheduler(binary string, options SchedulerOptions) (*Scheduler, error) {
	if err := freePorts(&options.SecurePort); err != nil {
		return nil, err
	}
	flags, err := c.schedulerFlags(options)
	if err != nil {
		return nil, err
	}
	s := &Scheduler{SecurePort: options.SecurePort}
	s.Process = &Process{
		Name: "kube-scheduler", command: append([]string{binary}, flags...), env: options.Env, readyURL: s.URL() + "/readyz",
	}
	if err := c.launch(s.Process); err != nil {
		return nil, err
	}
	return s, nil
}
