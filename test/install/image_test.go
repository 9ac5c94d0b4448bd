//go:build image

package install

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"muster.dev/muster/test/harness"
)

const loopback = "127.0.0.1"

func TestImageRunsAsTheChartsPod(t *testing.T) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		t.Fatalf("this test needs bubblewrap: %v", err)
	}
	dist := t.TempDir()
	run(t, command(t, root(t), "make", "image", "DIST="+dist))
	image := unpackImage(t, dist)

	// The container shares this machine's network, hence these values.
	c, s := start(t, harness.Options{NoCRDs: true}), &harness.Scheduler{SecurePort: freePort(t), VisibilityPort: freePort(t)}
	c.helm("install", "muster", chart, "--create-namespace", "--set", fmt.Sprintf(
		"scheduler.securePort=%d,visibility.port=%d,scheduler.extraFlags={--bind-address=%s}", s.SecurePort, s.VisibilityPort, loopback))
	pod := c.replicaPods()[0]
	container := pod.Spec.Containers[0]
	check(t, says(container.Image, ":"+image.tag))
	check(t, says(strings.Join(container.Args, " "), "--bind-address="+loopback))
	check(t, says(image.User, fmt.Sprint(*pod.Spec.SecurityContext.RunAsUser, ":")))

	running := c.runContainer(image, pod)
	check(t, c.RegisterVisibility(running, s.VisibilityPort))
	c.runMainJob()
	c.checkProbes(container, s)
	eventually(t, func() error { return says(c.kubectl("get", "gangs"), "deployment-urgent") })
}

func freePort(t *testing.T) int {
	t.Helper()
	port, err := harness.FreePort()
	check(t, err)
	return port
}

// runContainer stands in for the kubelet and its runtime. The process sees the image and the pod's volumes, all
// read-only, and has no capabilities, no kubeconfig and none of this process's environment. The context ends with it.
func (c cluster) runContainer(image unpackedImage, pod corev1.Pod) context.Context {
	t, container := c.t, pod.Spec.Containers[0]
	// Within the namespace the user owns every file, which under a real runtime are root's.
	if info, err := os.Stat(filepath.Join(image.root, image.Entrypoint[0])); err != nil || info.Mode()&0o005 != 0o005 {
		t.Fatalf("only its owner can run the entry point: %v", err)
	}
	for _, mountPoint := range []string{"proc", "dev"} {
		check(t, os.Mkdir(filepath.Join(image.root, mountPoint), 0o755))
	}
	for path, files := range c.volumes(pod) {
		dir := filepath.Join(image.root, path)
		check(t, os.MkdirAll(dir, 0o755))
		for name, content := range files {
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		}
	}
	uid, gid, _ := strings.Cut(image.User, ":")
	process := command(t, image.root, "bwrap", slices.Concat([]string{
		"--unshare-user", "--uid", uid, "--gid", gid, "--cap-drop", "ALL", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", pod.Name,
		"--ro-bind", image.root, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/", "--die-with-parent", "--",
	}, image.Entrypoint, container.Args)...)
	var log strings.Builder
	process.Env, process.Stdout, process.Stderr = slices.Concat(image.Env, c.environment(container)), &log, &log
	check(t, process.Start())
	running, ended := context.WithCancelCause(context.Background())
	go func() { ended(process.Wait()) }()
	t.Cleanup(func() {
		if <-running.Done(); t.Failed() {
			t.Logf("the container ended with %v:\n%s", context.Cause(running), &log)
		}
	})
	return running
}

func (c cluster) environment(container corev1.Container) []string {
	server, err := url.Parse(c.Config.Host)
	check(c.t, err)
	variables := []string{"KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port()}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.FieldRef != nil && from.FieldRef.FieldPath == "status.podIP":
			variable.Value = loopback
		default:
			c.t.Fatalf("the test cannot provide the variable %s", variable.Name)
		}
		variables = append(variables, variable.Name+"="+variable.Value)
	}
	return variables
}

// volumes returns the files under each mount path. The harness has no admission plugin to add the ServiceAccount's.
func (c cluster) volumes(pod corev1.Pod) map[string]map[string]string {
	kubeconfig, err := c.KubeconfigForServiceAccount(c.t.Context(), pod.Namespace, pod.Spec.ServiceAccountName)
	check(c.t, err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	check(c.t, err)
	volumes := map[string]map[string]string{
		"/var/run/secrets/kubernetes.io/serviceaccount": {"token": config.BearerToken, "ca.crt": string(config.CAData), "namespace": pod.Namespace},
	}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if volume.ConfigMap == nil {
			c.t.Fatalf("the test cannot provide the volume %s", volume.Name)
		}
		configMap, err := c.Client.CoreV1().ConfigMaps(pod.Namespace).Get(c.t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		check(c.t, err)
		volumes[mount.MountPath] = configMap.Data
	}
	return volumes
}
