package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	batchv1 "k8s.io/api/batch/v1"
)

const (
	trialsResource                         = "trials.visibility.muster.dev"
	nodeUsagesResource, queueViewsResource = "nodeusages.visibility.muster.dev", "queueviews.visibility.muster.dev"
)

// The exit statuses of "kubectl muster try".
const (
	wouldStart   = 0
	noAnswer     = 1
	wouldPreempt = 2
	wouldWait    = 3
	wouldNever   = 4
)

// File saves text, and returns its path.
func (c *testCluster) File(text string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "manifest.yaml")
	c.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// JobText is the manifest of what Job would create.
func (c *testCluster) JobText(name string, options ...workloadOption) string {
	c.t.Helper()
	_, b := c.draft("Job", name, options)
	job := edited(&batchv1.Job{ObjectMeta: b.meta(name), Spec: batchv1.JobSpec{Parallelism: &b.replicas, Completions: &b.replicas, Template: b.template}}, b.job)
	job.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("Job"))
	text, err := json.Marshal(job)
	c.Must(err)
	return string(text) + "\n"
}

// TryJob is the command line that tries what Job would create.
func (c *testCluster) TryJob(name string, options ...workloadOption) string {
	c.t.Helper()
	return "muster try -f " + c.File(c.JobText(name, options...))
}

// Exits is Shows for a command that has to end with one status.
func (s shell) Exits(status int, line string, phrases ...string) (got transcript) {
	s.c.t.Helper()
	s.c.Eventually(func() error {
		if got = s.Run(line); got.status() != status {
			return fmt.Errorf("kubectl %s ended with %d, want %d:\n%s", line, got.status(), status, got)
		}
		return got.hasInTurn(line, phrases)
	})
	s.c.t.Logf("$ kubectl %s\n%s", line, got)
	return got
}

func (t transcript) status() int {
	if exit, exited := errors.AsType[*exec.ExitError](t.err); exited {
		return exit.ExitCode()
	} else if t.err != nil {
		return -1
	}
	return 0
}
