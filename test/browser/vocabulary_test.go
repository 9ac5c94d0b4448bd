package browser

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"muster.dev/muster/test/harness"
)

const (
	patience     = time.Minute
	pollInterval = 100 * time.Millisecond
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dashboard is kubectl muster dashboard in a terminal.
type dashboard struct {
	t   *testing.T
	cmd *exec.Cmd
	// link is what it printed, and address the part of that before the token.
	link, address string
}

func startDashboard(t *testing.T, kubeconfig string, args ...string) *dashboard {
	t.Helper()
	program, err := harness.Binary("kubectl-muster")
	must(t, err)
	d := &dashboard{t: t, cmd: exec.CommandContext(t.Context(), program, append([]string{"dashboard", "--kubeconfig", kubeconfig, "--port=0", "--interval=500ms"}, args...)...)}
	d.cmd.Stderr = os.Stderr
	out, err := d.cmd.StdoutPipe()
	must(t, err)
	must(t, d.cmd.Start())
	t.Cleanup(func() { _ = d.cmd.Wait() }) // The test's context has killed it, or stop has already waited.
	line, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	d.link = strings.TrimSpace(strings.TrimPrefix(line, "Open "))
	d.address, _, _ = strings.Cut(d.link, "#")
	return d
}

// stop is Ctrl-C, which is no error.
func (d *dashboard) stop() {
	d.t.Helper()
	must(d.t, d.cmd.Process.Signal(os.Interrupt))
	must(d.t, d.cmd.Wait())
}

// tab fails its test on any exception, or breach of the content security policy.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// newBrowser starts Chromium with an empty profile. chromedp turns off its sandbox for root only.
func newBrowser(t *testing.T) *tab {
	t.Helper()
	program, err := exec.LookPath("chromium")
	must(t, err)
	ctx, cancel := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1600, 1400),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Nothing but the dashboard can be reached, whatever the page or Chromium itself might try.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
	)...)
	t.Cleanup(cancel)
	return (&tab{t, ctx}).newTab()
}

func (b *tab) newTab() *tab {
	b.t.Helper()
	ctx, cancel := chromedp.NewContext(b.ctx)
	must(b.t, chromedp.Do(ctx))
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				b.t.Errorf("the page reports %s", message)
			}
		}
	}()
	b.t.Cleanup(func() {
		cancel()
		<-done
	})
	return &tab{b.t, ctx}
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	must(b.t, err)
	return value
}

func evaluate[T any](b *tab, script string) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](script))
}

func (b *tab) open(link string) *tab {
	b.t.Helper()
	run(b, chromedp.Steps(chromedp.Navigate("about:blank"), chromedp.Navigate(link)))
	return b
}

func (b *tab) location() string { return run(b, chromedp.Location()) }

func (b *tab) press(keys string) {
	b.t.Helper()
	run(b, chromedp.KeyEvent(keys))
}

// search uses the shortcut. Unlike a keyboard, chromedp types the slash even though the page has taken it.
func (b *tab) search(text string) {
	b.t.Helper()
	b.press("/" + kb.Backspace + text)
}

func (b *tab) focus(selector string) {
	b.t.Helper()
	run(b, chromedp.Focus(chromedp.CSS(selector)))
}

// follow clicks the first visible link within the element whose text starts so.
func (b *tab) follow(selector, text string) {
	b.t.Helper()
	b.eventually(func() error {
		if !evaluate[bool](b, fmt.Sprintf(`{
			const link = [...document.querySelectorAll(%q)].find((a) => a.checkVisibility() && a.innerText.startsWith(%q));
			link?.click();
			Boolean(link);
		}`, selector+" a", text)) {
			return fmt.Errorf("%s has no link %q: %s", selector, text, b.text(selector))
		}
		return nil
	})
}

// text is what a user can read in the element, with single spaces.
func (b *tab) text(selector string) string {
	b.t.Helper()
	script := fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join(' ')`, selector)
	return strings.Join(strings.Fields(evaluate[string](b, script)), " ")
}

func (b *tab) eventually(check func() error) {
	b.t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			b.t.Fatal(err)
		}
		time.Sleep(pollInterval)
	}
}

// shows waits until the element has all the phrases, and none of those that start with "!".
func (b *tab) shows(selector string, phrases ...string) {
	b.t.Helper()
	b.eventually(func() error {
		text := b.text(selector)
		for _, phrase := range phrases {
			if bare, unwanted := strings.CutPrefix(phrase, "!"); strings.Contains(text, bare) == unwanted {
				return fmt.Errorf("%s does not show %q: %s", selector, phrase, text)
			}
		}
		return nil
	})
}

// allAre waits until each of the overview's panels is in the state.
func (b *tab) allAre(state string) {
	b.t.Helper()
	b.eventually(func() error {
		if n := evaluate[int](b, fmt.Sprintf(`document.querySelectorAll('.panel[data-state=%s]').length`, state)); n != 5 {
			return fmt.Errorf("only %d panels are %s: %s", n, state, b.text("body"))
		}
		return nil
	})
}
