package install

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"muster.dev/muster/test/harness"
)

const modulePath = "muster.dev/muster"

func TestGoInstall(t *testing.T) {
	m, bin := publish(t), t.TempDir()
	m.env = append(m.env, "GOBIN="+bin)
	m.goIn(t, t.TempDir(), "install", modulePath+"/cmd/...@"+m.version)
	checkPrograms(t, bin, m.version)
}

// TestOwnScheduler builds the example as a module of its own.
func TestOwnScheduler(t *testing.T) {
	m, dir := publish(t), t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(filepath.Join(root(t), "docs/own-scheduler"))))
	// `go mod tidy` would need the network, so the module starts from Muster's requirements.
	for _, name := range []string{"go.mod", "go.sum"} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(read(t, root(t), name)), 0o644))
	}
	m.goIn(t, dir, "mod", "edit", "-module", "example.com/own-scheduler", "-require", modulePath+"@"+m.version)
	m.goIn(t, dir, "build", "-mod=mod", ".")

	c := start(t, harness.Options{})
	c.schedule(harness.SchedulerOptions{Binary: filepath.Join(dir, "own-scheduler"), Config: read(t, dir, "config.yaml")})
	fresh := harness.Node("fresh", 8)
	fresh.Labels["example.com/burn-in"] = "true"
	check(t, c.AddNodes(t.Context(), harness.Node("proven", 8), fresh))
	c.apply(queueAndPriorities)

	c.deploy("llm", "")
	c.waits("llm", 2, "Unschedulable")
	c.kubectl("label", "node", "fresh", "example.com/burn-in-")
	c.runs("llm", 2)
}

// module is the checkout, published as a version of Muster.
type module struct {
	version string
	env     []string
}

func (m module) goIn(t *testing.T, dir string, args ...string) {
	t.Helper()
	c := command(t, dir, "go", args...)
	c.Env = append(c.Env, m.env...)
	run(t, c)
}

// publish writes the checkout into a module proxy on disk. Other modules come from the machine's module cache.
// That cache is shared too, since Kubernetes at any other path would be compiled again; the version is
// removed from it afterwards.
func publish(t *testing.T) module {
	version := fmt.Sprintf("v0.0.1-test%d", time.Now().UnixNano())
	proxy := t.TempDir()
	dir := filepath.Join(proxy, modulePath, "@v")
	check(t, os.MkdirAll(dir, 0o755))
	for name, content := range map[string][]byte{
		"list":            []byte(version + "\n"),
		version + ".info": fmt.Appendf(nil, `{"Version": %q}`, version),
		version + ".mod":  []byte(read(t, root(t), "go.mod")),
		version + ".zip":  zipCheckout(t, modulePath+"@"+version),
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}

	cache := strings.TrimSpace(run(t, command(t, root(t), "go", "env", "GOMODCACHE")))
	downloads := filepath.Join(cache, "cache/download")
	t.Cleanup(func() {
		files, err := filepath.Glob(filepath.Join(downloads, modulePath, "@v", version+".*"))
		for _, name := range append(files, filepath.Join(cache, modulePath+"@"+version)) {
			err = errors.Join(err, os.RemoveAll(name))
		}
		check(t, err)
	})
	return module{version, []string{
		fmt.Sprintf("GOPROXY=file://%s,file://%s", proxy, downloads),
		"GOSUMDB=off", "GOWORK=off", "GOFLAGS=-modcacherw", "CGO_ENABLED=0",
	}}
}

func zipCheckout(t *testing.T, prefix string) []byte {
	var out bytes.Buffer
	w, checkout := zip.NewWriter(&out), os.DirFS(root(t))
	check(t, fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "bin" || name == "dist" || name != "." && strings.HasPrefix(name, ".")):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		file, err := w.Create(path.Join(prefix, name))
		if err == nil {
			_, err = file.Write([]byte(read(t, root(t), name)))
		}
		return err
	}))
	check(t, w.Close())
	return out.Bytes()
}
