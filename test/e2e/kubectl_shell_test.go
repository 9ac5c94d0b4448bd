package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"muster.dev/muster/test/harness"
)

func withAPIService() setupOption {
	return schedulerOptions(harness.SchedulerOptions{APIService: true})
}

// shell is one user's terminal. It has the real kubectl, with the plugin installed, in the test's namespace.
type shell struct {
	c          *testCluster
	kubeconfig string
	// home has the plugin, and kubectl's cache.
	home string
}

// transcript is what a command printed, with each run of spaces made one so that columns can be quoted.
type transcript struct {
	stdout, stderr string
	err            error
}

func (c *testCluster) AdminShell() shell {
	c.t.Helper()
	plugin, err := harness.Binary("kubectl-muster")
	c.Must(err)
	home := c.t.TempDir()
	for _, name := range []string{"kubectl-muster", "kubectl_complete-muster"} {
		c.Must(os.Symlink(plugin, filepath.Join(home, name)))
	}
	return shell{c, c.Kubeconfig, home}
}

// TenantShell is that of a user who may read these resources, such as "jobs.batch", in the test's namespace only.
func (c *testCluster) TenantShell(resources ...string) shell {
	c.t.Helper()
	return c.shellAllowedTo([]string{"get", "list"}, resources)
}

// SubmitterShell is TenantShell with the right to create them too.
func (c *testCluster) SubmitterShell(resources ...string) shell {
	c.t.Helper()
	return c.shellAllowedTo([]string{"get", "list", "create"}, resources)
}

func (c *testCluster) shellAllowedTo(verbs, resources []string) shell {
	c.t.Helper()
	user := fmt.Sprint("tenant-", namespaceCount.Add(1))
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: user}}
	for _, qualified := range resources {
		resource, group, _ := strings.Cut(qualified, ".")
		role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs})
	}
	_, err := c.Client.RbacV1().Roles(c.Namespace).Create(c.ctx, role, metav1.CreateOptions{})
	c.Must(err)
	_, err = c.Client.RbacV1().RoleBindings(c.Namespace).Create(c.ctx, &rbacv1.RoleBinding{
		ObjectMeta: role.ObjectMeta,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: user},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}, metav1.CreateOptions{})
	c.Must(err)

	s := c.AdminShell()
	s.kubeconfig, err = c.KubeconfigForUser(user)
	c.Must(err)
	s.Shows("auth can-i list "+resources[0], "yes")
	return s
}

// command splits the line at spaces.
func (s shell) command(line string) *exec.Cmd {
	s.c.t.Helper()
	config, err := clientcmd.LoadFromFile(s.kubeconfig)
	s.c.Must(err)
	config.Contexts[config.CurrentContext].Namespace = s.c.Namespace
	kubeconfig := filepath.Join(s.home, "kubeconfig")
	s.c.Must(clientcmd.WriteToFile(*config, kubeconfig))

	command := exec.CommandContext(s.c.ctx, "kubectl", strings.Split(line, " ")...)
	command.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + s.home, "PATH=" + s.home}
	return command
}

var spaces = regexp.MustCompile(" +")

func (s shell) Run(line string) transcript {
	s.c.t.Helper()
	var stdout, stderr strings.Builder
	command := s.command(line)
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	return transcript{spaces.ReplaceAllString(stdout.String(), " "), stderr.String(), err}
}

func (t transcript) String() string { return t.stdout + t.stderr }

// Shows waits until the command succeeds and prints the phrases, in order, and returns what it printed.
func (s shell) Shows(line string, phrases ...string) transcript {
	s.c.t.Helper()
	return s.prints(line, true, phrases)
}

// Fails is Shows for a command that has to fail.
func (s shell) Fails(line string, phrases ...string) transcript {
	s.c.t.Helper()
	return s.prints(line, false, phrases)
}

func (s shell) prints(line string, succeeds bool, phrases []string) (got transcript) {
	s.c.t.Helper()
	s.c.Eventually(func() error {
		if got = s.Run(line); (got.err == nil) != succeeds {
			return fmt.Errorf("kubectl %s ended with %q:\n%s", line, fmt.Sprint(got.err), got)
		}
		return got.hasInTurn(line, phrases)
	})
	s.c.t.Logf("$ kubectl %s\n%s", line, got)
	return got
}

func (t transcript) hasInTurn(line string, phrases []string) error {
	rest := t.String()
	for _, phrase := range phrases {
		var found bool
		if _, rest, found = strings.Cut(rest, phrase); !found {
			return fmt.Errorf("kubectl %s does not show %q in its turn:\n%s", line, phrase, t)
		}
	}
	return nil
}

// Omits checks that none of the phrases was printed.
func (s shell) Omits(got transcript, phrases ...string) {
	s.c.t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(got.String(), phrase) {
			s.c.t.Errorf("%q is in:\n%s", phrase, got)
		}
	}
}

func printedJSON[T any](s shell, line string) (object T) {
	s.c.t.Helper()
	s.c.Must(json.Unmarshal([]byte(s.Shows(line).stdout), &object))
	return object
}
