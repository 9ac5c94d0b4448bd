package install

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"muster.dev/muster/test/harness"
)

var programs = []string{"muster-scheduler", "kubectl-muster", "muster-sandbox"}

func TestRelease(t *testing.T) {
	const version = "v9.8.7"
	dist := t.TempDir()
	run(t, command(t, root(t), "make", "dist", "image", "DIST="+dist, "VERSION="+version))

	t.Run("archive", func(t *testing.T) {
		name := fmt.Sprintf("muster-%s-%s-%s", version, runtime.GOOS, runtime.GOARCH)
		archive := name + ".tar.gz"
		check(t, says(read(t, dist, "SHA256SUMS"), fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, dist, archive))), archive)))

		dir := filepath.Join(untar(t, filepath.Join(dist, archive)), name)
		check(t, says(read(t, dir, "LICENSE"), "Apache License"))
		check(t, says(read(t, dir, "manifests/install.yaml"), "kind: Deployment"))
		checkPrograms(t, dir, version)
	})

	t.Run("image", func(t *testing.T) {
		image := unpackImage(t, dist)
		user, _, _ := strings.Cut(image.User, ":")
		check(t, says(read(t, root(t), "manifests/install.yaml"),
			fmt.Sprintf("image: \"muster-scheduler:%s\"", image.tag), "runAsUser: "+user))

		entrypoint := filepath.Join(image.root, image.Entrypoint[0])
		check(t, says(run(t, command(t, dist, entrypoint, "--version")), version))
		c := start(t, harness.Options{})
		c.schedule(harness.SchedulerOptions{Binary: entrypoint})
		c.runMainJob()
	})
}

// unpackedImage has its whole filesystem under root.
type unpackedImage struct {
	oci.ImageConfig
	tag, root string
}

func unpackImage(t *testing.T, dist string) unpackedImage {
	t.Helper()
	layout := untar(t, filepath.Join(dist, "muster-scheduler.tar"))
	blob := func(d oci.Descriptor) string { return filepath.Join(layout, "blobs/sha256", d.Digest.Encoded()) }
	top := readJSON[oci.Index](t, filepath.Join(layout, "index.json")).Manifests[0]
	manifest := readJSON[oci.Manifest](t, blob(top))
	image := unpackedImage{readJSON[oci.Image](t, blob(manifest.Config)).Config, top.Annotations[oci.AnnotationRefName], t.TempDir()}
	for _, layer := range manifest.Layers {
		run(t, command(t, image.root, "tar", "-xpf", blob(layer)))
	}
	return image
}

// checkPrograms runs the main job with nothing but the programs in a directory.
func checkPrograms(t *testing.T, dir, version string) {
	for _, program := range programs {
		check(t, says(run(t, command(t, dir, filepath.Join(dir, program), "--version")), version))
	}
	check(t, says(run(t, command(t, dir, filepath.Join(dir, "muster-scheduler"), "--version")), "(Kubernetes v1.37."))

	c := start(t, harness.Options{Bin: dir})
	c.schedule(harness.SchedulerOptions{APIService: true})
	c.runMainJob()
	eventually(t, func() error {
		gangs := command(t, dir, filepath.Join(dir, "kubectl-muster"), "gangs", "--kubeconfig", c.Kubeconfig, "--cache-dir", t.TempDir())
		return says(run(t, gangs), "deployment-second", "WaitingForQuota")
	})
	check(t, says(c.kubectl("get", "gangs"), "deployment-urgent"))
}

func untar(t *testing.T, archive string) string {
	t.Helper()
	dir := t.TempDir()
	run(t, command(t, dir, "tar", "-xf", archive))
	return dir
}

func readJSON[T any](t *testing.T, path string) (document T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(read(t, path)), &document))
	return document
}
