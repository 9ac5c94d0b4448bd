package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"muster.dev/muster/test/harness"
)

// sandboxRun is muster-sandbox in a terminal.
type sandboxRun struct {
	t      *testing.T
	cmd    *exec.Cmd
	lines  *bufio.Scanner
	output strings.Builder
}

func sandboxCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	program, err := harness.Binary("muster-sandbox")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = filepath.Join("..", "..")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = patience
	return cmd
}

func startSandbox(t *testing.T, args ...string) *sandboxRun {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	s := &sandboxRun{t: t, cmd: sandboxCommand(t, args...), lines: bufio.NewScanner(reader)}
	s.cmd.Stdout, s.cmd.Stderr = writer, writer
	if err := errors.Join(s.cmd.Start(), writer.Close(), reader.SetReadDeadline(time.Now().Add(4*patience))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = s.cmd.Wait() // For a test that has failed before its Ctrl-C.
		reader.Close()
	})
	return s
}

// readUntil returns all output up to a line with the phrase.
func (s *sandboxRun) readUntil(phrase string) string {
	s.t.Helper()
	for s.lines.Scan() {
		fmt.Fprintln(&s.output, s.lines.Text())
		if strings.Contains(s.lines.Text(), phrase) {
			return s.output.String()
		}
	}
	s.t.Fatalf("the sandbox did not print %q (%v):\n%s", phrase, s.lines.Err(), &s.output)
	return ""
}

// children returns the directories of its child processes under /proc.
func (s *sandboxRun) children() (dirs []string) {
	s.t.Helper()
	all, err := filepath.Glob("/proc/[0-9]*")
	if err != nil {
		s.t.Fatal(err)
	}
	for _, dir := range all {
		status, err := os.ReadFile(filepath.Join(dir, "status"))
		if err == nil && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", s.cmd.Process.Pid)) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// interrupt is Ctrl-C, after which the paths have to be gone.
func (s *sandboxRun) interrupt(paths ...string) {
	s.t.Helper()
	if err := errors.Join(s.cmd.Process.Signal(syscall.SIGINT), s.cmd.Wait()); err != nil {
		s.t.Errorf("after Ctrl-C: %v", err)
	}
	for _, path := range paths {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			s.t.Errorf("%s is left after Ctrl-C", path)
		}
	}
}

func TestSandboxShowsTheDemoAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := startSandbox(t, "--nodes", "6", "--models", "h100,a100", "--dra-nodes", "3", "--apply", "manifests/examples/demo.yaml", "--apply", "manifests/examples/demo-waiting.yaml")
	output := s.readUntil("Ctrl-C stops it")
	for _, line := range []string{
		`deployment-chat .*Running`,
		`deployment-llm .*WaitingForNodes`,
		`kubectl muster why deployment/llm`,
		`kubectl-muster dashboard`,
		`24 nvidia.com/gpu\) in pool "h100", but 1 of 3 pods fit.*no room in pool "a100"`,
		`in a100 +█+ +8 +0 +8 `,
		`deviceclass.resource.kubernetes.io/gpu.example.com .* 8 `,
	} {
		if !regexp.MustCompile(line).MatchString(output) {
			t.Errorf("no line matches %q:\n%s", line, output)
		}
	}
	kubeconfig := regexp.MustCompile(`export KUBECONFIG=(\S+)`).FindStringSubmatch(output)
	if kubeconfig == nil {
		t.Fatalf("no kubeconfig is named:\n%s", output)
	}
	if _, err := os.Stat(kubeconfig[1]); err != nil {
		t.Error(err)
	}
	children := s.children()
	if len(children) != 4 {
		t.Errorf("the sandbox has the processes %v, want etcd, the API server, the controllers and the scheduler", children)
	}
	s.interrupt(append(children, filepath.Dir(kubeconfig[1]))...)
}

func TestSandboxRunsTheOperatorsOnLoopbackOnly(t *testing.T) {
	t.Parallel()
	s := startSandbox(t, "--operators", "--nodes", "6", "-f", "manifests/examples/jobset.yaml", "-f", "manifests/examples/leaderworkerset.yaml")
	output := s.readUntil("Ctrl-C stops it")
	if err := mentions(output, "jobset-pretrain", "leaderworkerset-model-0", "leaderworkerset-model-1"); err != nil {
		t.Error(err)
	}
	children := s.children()
	if len(children) != 7 {
		t.Errorf("the sandbox has the processes %v, want its usual four and three operators", children)
	}
	addresses := listenersOf(t, children)
	if len(addresses) < 3 || slices.ContainsFunc(addresses, func(ip net.IP) bool { return !ip.IsLoopback() }) {
		t.Errorf("the sandbox listens on %v, want loopback only", addresses)
	}
	s.interrupt(children...)
}

// listenersOf takes directories under /proc, and returns the addresses on which their processes accept TCP.
func listenersOf(t *testing.T, dirs []string) (addresses []net.IP) {
	t.Helper()
	open := map[string]bool{}
	for _, dir := range dirs {
		files, _ := filepath.Glob(filepath.Join(dir, "fd", "*")) // The pattern is valid.
		for _, file := range files {
			target, _ := os.Readlink(file) // It fails for one that has been closed since.
			open[target] = true
		}
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		t.Fatal(err)
	}
	v4, err := proc.NetTCP() //nolint:staticcheck // What replaces it is another module, for machines with far more sockets.
	if err != nil {
		t.Fatal(err)
	}
	v6, _ := proc.NetTCP6() //nolint:staticcheck // The same. It fails on a kernel without IPv6.
	const listening = 0x0A
	for _, socket := range append(v4, v6...) {
		if socket.St == listening && open[fmt.Sprintf("socket:[%d]", socket.Inode)] {
			addresses = append(addresses, socket.LocalAddr)
		}
	}
	return addresses
}

func TestSandboxCanBeInterruptedWhileItStarts(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	s.readUntil("Starting etcd")
	var children []string
	for deadline := time.Now().Add(patience); len(children) < 2; children = s.children() {
		if time.Now().After(deadline) {
			t.Fatalf("the sandbox has started only %v", children)
		}
		time.Sleep(pollInterval)
	}
	s.interrupt(children...)
}

func TestSandboxRefusesBadArguments(t *testing.T) {
	t.Parallel()
	for args, phrase := range map[string]string{
		"--nodes -1":           "--nodes is -1",
		"--gpus -1":            "--gpus is -1",
		"--rack-size 0":        "--rack-size is 0",
		"--dra-nodes 5":        "--dra-nodes is 5",
		"--models h100,,a100":  `--models has ""`,
		"--models a,b,c,d,e":   "--models has 5 models",
		"--apply missing.yaml": "missing.yaml",
		"demo.yaml":            "manifests go after --apply",
	} {
		output, err := sandboxCommand(t, strings.Fields(args)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), phrase) {
			t.Errorf("%s: got %q (%v), want a failure that mentions %q", args, output, err, phrase)
		}
	}
}
