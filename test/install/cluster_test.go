// Package install tests what users install: the chart, the plain manifest, the image, the archives and the module.
package install

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/test/harness"
)

// patience only catches a hang.
const patience = 2 * time.Minute

// cluster is a control plane that ends with its test.
type cluster struct {
	*harness.Cluster
	t *testing.T
}

func start(t *testing.T, options harness.Options) cluster {
	t.Helper()
	c, err := harness.Start(t.Context(), options)
	check(t, err)
	t.Cleanup(func() { check(t, c.Stop()) })
	return cluster{c, t}
}

// step runs a subtest on which the later ones depend.
func (c cluster) step(name string, test func(cluster)) {
	if !c.t.Run(name, func(t *testing.T) { test(cluster{c.Cluster, t}) }) {
		c.t.FailNow()
	}
}

// schedule starts a scheduler whose log is shown if the test fails.
func (c cluster) schedule(options harness.SchedulerOptions) *harness.Scheduler {
	c.t.Helper()
	s, err := c.StartScheduler(c.t.Context(), options)
	check(c.t, err)
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("the scheduler's log ends:\n%s", s.LogTail(30))
		}
	})
	return s
}

func (c cluster) apply(manifest string) {
	c.t.Helper()
	check(c.t, c.Apply(c.t.Context(), "", []byte(manifest)))
}

func (c cluster) kubectl(args ...string) string {
	c.t.Helper()
	return run(c.t, c.kubectlCommand(c.Kubeconfig, args...))
}

func (c cluster) kubectlAs(user string, args ...string) (string, error) {
	kubeconfig, err := c.KubeconfigForUser(user)
	check(c.t, err)
	return output(c.kubectlCommand(kubeconfig, args...))
}

func (c cluster) kubectlCommand(kubeconfig string, args ...string) *exec.Cmd {
	return tool(c.t, "kubectl", append([]string{"kubectl", "--kubeconfig", kubeconfig, "--cache-dir", c.t.TempDir()}, args...)...)
}

func (c cluster) helm(args ...string) {
	c.t.Helper()
	run(c.t, helmCommand(c.t, c.Kubeconfig, args...))
}

func helmCommand(t *testing.T, kubeconfig string, args ...string) *exec.Cmd {
	command := tool(t, "helm", append([]string{"helm", "--kubeconfig", kubeconfig, "--namespace", musterNamespace}, args...)...)
	home := t.TempDir()
	command.Env = append(command.Env, "HELM_CACHE_HOME="+home, "HELM_CONFIG_HOME="+home, "HELM_DATA_HOME="+home, "KUBECACHEDIR="+home)
	return command
}

func (c cluster) pods(namespace, selector string) []corev1.Pod {
	c.t.Helper()
	list, err := c.Client.CoreV1().Pods(namespace).List(c.t.Context(), metav1.ListOptions{LabelSelector: selector})
	check(c.t, err)
	return list.Items
}

// tool returns a command that needs one of the tools of hack/tools.sh.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	return command(t, root(t), filepath.Join(root(t), "hack", "tools.sh"), append([]string{name, "--"}, args...)...)
}

func command(t *testing.T, dir, program string, args ...string) *exec.Cmd {
	c := exec.CommandContext(t.Context(), program, args...)
	c.Dir, c.Env = dir, os.Environ()
	return c
}

// run returns the output of a command that has to succeed.
func run(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	out, err := output(command)
	check(t, err)
	return out
}

func output(command *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", command, err, out, &stderr)
	}
	return string(out), err
}

func root(t *testing.T) string {
	t.Helper()
	dir, err := harness.Root()
	check(t, err)
	return dir
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(content)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for err := try(); err != nil; err = try() {
		select {
		case <-ctx.Done():
			t.Fatalf("after %s: %v", patience, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// says returns an error unless the text has all the phrases.
func says(text string, phrases ...string) error {
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			return fmt.Errorf("want %q in:\n%s", phrase, text)
		}
	}
	return nil
}

// refused returns an error unless err is one, and has all the phrases.
func refused(err error, phrases ...string) error {
	if err == nil {
		return fmt.Errorf("it was accepted; want a refusal that says %q", phrases)
	}
	return says(err.Error(), phrases...)
}
