package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

const clearScreen = "\x1b[H\x1b[2J"

// display shows an answer once, or again whenever it changes. It polls, because gangs have no watch.
type display struct {
	format   format
	watch    bool
	interval time.Duration
}

func (d *display) addTo(command *cobra.Command) {
	d.format.addTo(command)
	command.Flags().BoolVarP(&d.watch, "watch", "w", false, "Keep running, and show the answer again whenever it changes")
	command.Flags().DurationVar(&d.interval, "interval", 2*time.Second, "How often --watch asks")
}

// show fails if the first question does. After that a watch reports errors and goes on.
func (d *display) show(command *cobra.Command, ask func(context.Context) (answer, error)) error {
	if d.interval <= 0 {
		return fmt.Errorf("--interval must be positive, but is %s", d.interval)
	}
	ctx := command.Context()
	latest, err := ask(ctx)
	if err != nil {
		return err
	}
	if !d.watch {
		return d.format.print(command, latest)
	}
	screen := screen{format: d.format, command: command, redraw: d.format.isText() && printers.AllowsColorOutput(command.OutOrStdout())}
	for ctx.Err() == nil {
		if err != nil {
			screen.fail(cluster.Worded(err))
		} else if err := screen.update(latest); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(d.interval):
			latest, err = ask(ctx)
		}
	}
	return nil
}

// screen is the output of a watch. A terminal is redrawn, and anything else gets each new answer after the last.
type screen struct {
	format  format
	command *cobra.Command
	redraw  bool
	// shown identifies the last answer or error. It is not the text, whose ages change all the time.
	shown string
}

func (s *screen) update(a answer) error {
	if a.identity == nil {
		a.identity = a.object
	}
	identity, err := json.Marshal([]any{a.identity, a.notices})
	if err != nil {
		return err
	}
	out := s.command.OutOrStdout()
	switch {
	case s.redraw:
		fmt.Fprint(out, clearScreen)
	case string(identity) == s.shown:
		return nil
	case s.shown != "" && s.format == "yaml":
		fmt.Fprintln(out, "---")
	case s.shown != "" && s.format.isText():
		fmt.Fprintln(out)
	}
	s.shown = string(identity)
	return s.format.print(s.command, a)
}

func (s *screen) fail(err error) {
	if err.Error() != s.shown {
		s.shown = err.Error()
		fmt.Fprintln(s.command.ErrOrStderr(), "error:", terminal.Escape(s.shown))
	}
}
