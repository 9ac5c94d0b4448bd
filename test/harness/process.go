package harness

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// startTimeout only catches a hang. A start takes seconds, but many more on a loaded machine.
const startTimeout = 3 * time.Minute

// Process is a server that runs as a child of this process, and can be started again with the same command.
type Process struct {
	// Name is the program's name.
	Name string
	// LogPath collects the output of all its runs.
	LogPath string

	command []string
	env     []string
	// readyURL answers 200 once the server is ready.
	readyURL string

	mu      sync.Mutex
	current *run
}

// run is one life of a Process.
type run struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// launch starts a process that ends with the cluster.
func (c *Cluster) launch(p *Process) (err error) {
	if p.LogPath, err = c.WriteFile(p.Name+"-*.log", nil); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := p.spawn(); err != nil {
		return err
	}
	c.processes = append(c.processes, p)
	return nil
}

func (p *Process) spawn() error {
	log, err := os.OpenFile(p.LogPath, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer log.Close()

	r := &run{cmd: exec.Command(p.command[0], p.command[1:]...), exited: make(chan struct{})}
	r.cmd.Stdout, r.cmd.Stderr = log, log
	r.cmd.Env = append(os.Environ(), p.env...)
	r.cmd.SysProcAttr = childAttributes()
	started := make(chan error)
	go func() {
		// The kernel kills the child when the thread that started it ends, so that thread has to stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(r.exited)
		err := r.cmd.Start()
		started <- err
		if err == nil {
			_ = r.cmd.Wait() // State reports how it ended.
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current = r
	return nil
}

func (p *Process) run() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// PID is the process id of the latest run.
func (p *Process) PID() int { return p.run().cmd.Process.Pid }

// Exited is closed when the latest run has ended.
func (p *Process) Exited() <-chan struct{} { return p.run().exited }

// State has the exit code and the CPU time of the latest run. It is nil until that has ended.
func (p *Process) State() *os.ProcessState {
	r := p.run()
	select {
	case <-r.exited:
		return r.cmd.ProcessState
	default:
		return nil
	}
}

// Signal sends a signal and does not wait.
func (p *Process) Signal(signal os.Signal) error { return p.run().cmd.Process.Signal(signal) }

// Kill is kill -9. It returns when the process is gone.
func (p *Process) Kill() {
	r := p.run()
	_ = r.cmd.Process.Kill() // It fails only if the process has ended already.
	<-r.exited
}

// Terminate sends SIGTERM and waits for the process to exit.
func (p *Process) Terminate(ctx context.Context) error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("terminating %s: %w", p.Name, err)
	}
	select {
	case <-p.Exited():
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s did not exit on SIGTERM: %w", p.Name, ctx.Err())
	}
}

// Restart kills the process if it still runs, starts it again, and waits until it is ready.
func (p *Process) Restart(ctx context.Context) error {
	p.Kill()
	if err := p.spawn(); err != nil {
		return err
	}
	return p.WaitReady(ctx)
}

// WaitReady waits for the server's health endpoint. If the process exits first, the error has its last words.
func (p *Process) WaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	// Schedulers make their own certificates, and the probe sends no credentials.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: 10 * time.Second}
	for {
		err := probe(ctx, client, p.readyURL)
		if err == nil {
			return nil
		}
		select {
		case <-p.Exited():
			return fmt.Errorf("%s ended before it was ready (%s):\n%s", p.Name, p.State(), p.LogTail(20))
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w: %w\n%s", p.Name, ctx.Err(), err, p.LogTail(20))
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func probe(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return err
}

// Log returns all that the process has written, or why that cannot be read.
func (p *Process) Log() string {
	content, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(content)
}

// LogTail returns the last lines of Log.
func (p *Process) LogTail(lines int) string {
	all := strings.Split(strings.TrimRight(p.Log(), "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
