package main

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const chartWidth, barsLeft, barsTop, longestBar, barPitch = 720, 230, 66, 400, 34

// chart draws each contender's rate in the burst as SVG, fastest first. It is not ok if none bound a pod.
func chart(saved *results) (svg string, ok bool) {
	type bar struct {
		*contender
		result
	}
	var bars []bar
	for _, c := range []*contender{ceiling, muster, kubeScheduler, nativeGangs} {
		if run := saved.find("burst", c.name); run.Figures[rate] > 0 {
			bars = append(bars, bar{c, run})
		}
	}
	if len(bars) == 0 {
		return "", false
	}
	slices.SortStableFunc(bars, func(a, b bar) int { return cmp.Compare(b.Figures[rate], a.Figures[rate]) })

	var b strings.Builder
	// The background is its own, so that it reads on a dark page too.
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="14" fill="#1f2328">
<title>Pods bound a second in a burst</title>
<rect width="100%%" height="100%%" rx="6" fill="#ffffff"/>
<text x="16" y="28" font-size="16" font-weight="bold">Pods bound a second: one-GPU pods in gangs of 8</text>
<text x="16" y="48" font-size="12" fill="#59636e">Scheduler, API server and etcd share %[3]s</text>
`, chartWidth, barsTop+len(bars)*barPitch+8, html.EscapeString(saved.Machine))
	for i, bar := range bars {
		y, length := barsTop+i*barPitch, longestBar*bar.Figures[rate]/bars[0].Figures[rate]
		colour, label := "#afb8c1", number(bar.Figures[rate])
		if bar.contender == muster {
			colour = "#0969da"
		}
		if bar.Stopped {
			label += fmt.Sprintf(" (stopped after %s pods)", number(bar.Figures[podsBound]))
		}
		fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", barsLeft-10, y+17, bar.title)
		fmt.Fprintf(&b, `<rect x="%d" y="%d" width="%.0f" height="24" fill="%s"/>`+"\n", barsLeft, y, length, colour)
		fmt.Fprintf(&b, `<text x="%.0f" y="%d">%s</text>`+"\n", barsLeft+length+8, y+17, label)
	}
	b.WriteString("</svg>\n")
	return b.String(), true
}
