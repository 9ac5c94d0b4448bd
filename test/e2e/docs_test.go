package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/yaml"
)

const (
	repositoryRoot = "../.."
	tasksDir       = repositoryRoot + "/docs/tasks"
)

var (
	yamlBlock = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```$")
	// namedFile starts a YAML block that the reader is to save.
	namedFile = regexp.MustCompile(`^# (\S+\.yaml)\n`)
	// shownCommand is a line of a console block with what it prints, or a table's cell.
	shownCommand = regexp.MustCompile("(?m)^\\$ kubectl (.*?)(?: +# exits with (\\d))?\n((?:[^$`].*\n)*)|\\| `kubectl (.*?)` \\|")
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// savedFiles returns a directory with the files of all task pages.
func savedFiles(t *testing.T, pages []string) string {
	t.Helper()
	dir := t.TempDir()
	for _, page := range pages {
		for _, block := range yamlBlock.FindAllStringSubmatch(readPage(t, page), -1) {
			name := namedFile.FindStringSubmatch(block[1])
			if name == nil {
				t.Fatalf("%s has a manifest that does not start with its file's name:\n%s", page, block[1])
			}
			if err := os.WriteFile(filepath.Join(dir, name[1]), []byte(block[1]), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	return dir
}

func TestTheTaskPagesWorkAsWritten(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(tasksDir + "/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no task pages: %v", err)
	}
	files := savedFiles(t, pages)
	for _, page := range pages {
		t.Run(filepath.Base(page), func(t *testing.T) {
			c := cluster(t, withAPIService(), nodes(4, gpus(8)), queue("research"))
			reader, text := c.AdminShell(), readPage(t, page)
			commands := shownCommand.FindAllStringSubmatch(text, -1)
			if n := strings.Count(text, "\n$ ") + strings.Count(text, "| `kubectl "); n == 0 || n != len(commands) {
				t.Fatalf("the page has %d commands, of which %d can be run", n, len(commands))
			}
			for _, command := range commands {
				line := strings.NewReplacer("-f ", "-f "+files+"/", "'", "").Replace(command[1] + command[4])
				status, _ := strconv.Atoi(command[2]) // Without one it has to succeed.
				reader.PrintsLikeThePage(line, status, command[3])
			}
		})
	}
}

// PrintsLikeThePage repeats a command until it ends with the status, and prints the text. Three dots stand for anything.
func (s shell) PrintsLikeThePage(line string, status int, text string) {
	s.c.t.Helper()
	parts := strings.Split(regexp.QuoteMeta(strings.Join(strings.Fields(text), " ")), `\.\.\.`)
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	shown := regexp.MustCompile(strings.Join(parts, ".*"))
	var got transcript
	s.c.Eventually(func() error {
		got = s.Run(line)
		exit, failed := errors.AsType[*exec.ExitError](got.err)
		asShown := got.err == nil && status == 0 || failed && exit.ExitCode() == status
		if !asShown || !shown.MatchString(strings.Join(strings.Fields(got.stdout), " ")) {
			return fmt.Errorf("kubectl %s ended with %q, and printed:\n%s\nThe page has the status %d, and:\n%s", line, fmt.Sprint(got.err), got, status, text)
		}
		return nil
	})
	s.c.t.Logf("$ kubectl %s\n%s", line, got)
}

// unservedGroups have kinds that a plain cluster lacks. operators_published_test.go submits the operators' examples.
var unservedGroups = []string{"kubeflow.org", "trainer.kubeflow.org", "ray.io", "sparkoperator.k8s.io"}

// musterKey is a label or an annotation, and not an API version or another domain's key.
var musterKey = regexp.MustCompile(`[\s{]muster\.dev/([a-z-]+):`)

func TestTheDocsManifestsAreValid(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)))
	c.AdminShell().Shows("get gangs")
	groups, err := restmapper.GetAPIGroupResources(c.Client.Discovery())
	c.Must(err)
	mapper, reference := restmapper.NewDiscoveryRESTMapper(groups), readPage(t, repositoryRoot+"/docs/reference.md")
	pages := []string{repositoryRoot + "/README.md"}
	c.Must(filepath.WalkDir(repositoryRoot+"/docs", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	}))
	for _, page := range pages {
		for _, block := range yamlBlock.FindAllStringSubmatch(readPage(t, page), -1) {
			for _, key := range musterKey.FindAllStringSubmatch(block[1], -1) {
				if !regexp.MustCompile("`muster.dev/" + key[1] + "[`:]").MatchString(reference) {
					t.Errorf("%s has the key muster.dev/%s, which the reference lacks", page, key[1])
				}
			}
			for document := range strings.SplitSeq(block[1], "\n---\n") {
				if err := c.dryRun(mapper, document); err != nil {
					t.Errorf("%s: %v, in:\n%s", page, err, document)
				}
			}
		}
	}
}

// dryRun only parses a fragment, which has no apiVersion.
func (c *testCluster) dryRun(mapper meta.RESTMapper, document string) error {
	object := &unstructured.Unstructured{}
	if err := yaml.UnmarshalStrict([]byte(document), &object.Object); err != nil {
		return err
	}
	kind := object.GroupVersionKind()
	if kind.Kind == "KubeSchedulerConfiguration" {
		c.t.Run("config", func(t *testing.T) {
			configuredAsShown := cluster(t, configured(document), nodes(1))
			configuredAsShown.Runs(configuredAsShown.Pod("pod"), 1)
		})
		return nil
	}
	if kind.Version == "" || slices.Contains(unservedGroups, kind.Group) {
		return nil
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	if object.SetNamespace(""); mapping.Scope == meta.RESTScopeNamespace {
		object.SetNamespace(c.Namespace)
	}
	_, err = c.Dynamic.Resource(mapping.Resource).Namespace(object.GetNamespace()).
		Create(c.ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict})
	return err
}
