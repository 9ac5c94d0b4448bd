package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"muster.dev/muster/test/replay/internal/play"
)

const barWidth = 30

// showProgress redraws one line on a terminal. Elsewhere it writes a new line now and then.
func showProgress(w io.Writer, runs []*play.Run, jobs int) (stop func()) {
	every, before, after, atEnd := 15*time.Second, "", "\n", ""
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		every, before, after, atEnd = 250*time.Millisecond, "\r", "\x1b[K", "\n"
	}
	start := time.Now()
	draw := func() {
		slowest := play.Progress{Started: jobs}
		for _, run := range runs {
			if progress := run.Progress(); progress.Started < slowest.Started {
				slowest = progress
			}
		}
		fmt.Fprint(w, before, bar(slowest, jobs, time.Since(start)), after)
	}

	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(every):
				draw()
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
		draw()
		fmt.Fprint(w, atEnd)
	}
}

func bar(progress play.Progress, jobs int, elapsed time.Duration) string {
	return fmt.Sprintf("[%-*s] %d/%d started, %d waiting, %s", barWidth, strings.Repeat("=", barWidth*progress.Started/jobs),
		progress.Started, jobs, progress.Waiting, elapsed.Round(time.Second))
}
