// Package terminal writes text that came from a cluster, where anyone may have put escape sequences into it.
package terminal

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Escape spells out, as Go does, whatever a terminal would obey and not show. Line breaks and tabs are among that.
func Escape(text string) string {
	return replaceUnprintable(text, func(r rune) string {
		quoted := strconv.QuoteRuneToASCII(r)
		return quoted[1 : len(quoted)-1]
	})
}

// EscapeJSON does the same to an encoded document and keeps its meaning. Encoders escape only ASCII's controls.
func EscapeJSON(document []byte) []byte {
	return []byte(replaceUnprintable(string(document), func(r rune) string {
		// Higher planes hold no controls, and YAML cannot read the surrogate pairs that they would take.
		if r == '\n' || utf8.RuneLen(r) == utf8.UTFMax {
			return string(r)
		}
		return fmt.Sprintf(`\u%04x`, r)
	}))
}

func replaceUnprintable(text string, replacement func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(replacement(r))
		}
	}
	return out.String()
}

// Table writes the rows in aligned columns, with every cell escaped.
func Table(w io.Writer, rows [][]string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(columns, Escape(cell), "\t")
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush() // A Builder takes everything.
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(w, strings.TrimRight(line, " \n"))
	}
}

// Resources orders resource names with accelerators and other extended resources first.
func Resources(lists ...corev1.ResourceList) []corev1.ResourceName {
	all := corev1.ResourceList{}
	for _, list := range lists {
		maps.Copy(all, list)
	}
	return slices.SortedFunc(maps.Keys(all), func(a, b corev1.ResourceName) int {
		return cmp.Or(cmp.Compare(strings.Count(string(b), "/"), strings.Count(string(a), "/")), cmp.Compare(a, b))
	})
}

// Amounts reads like "8 nvidia.com/gpu, 500m cpu".
func Amounts(list corev1.ResourceList) string {
	var parts []string
	for _, name := range Resources(list) {
		quantity := list[name]
		parts = append(parts, quantity.String()+" "+string(name))
	}
	return strings.Join(parts, ", ")
}

// Amount is one entry of a list, or 0. Bytes that no unit divides are rounded, since a sum of nodes' has a dozen digits.
func Amount(list corev1.ResourceList, name corev1.ResourceName) string {
	quantity := list[name]
	exact := quantity.String()
	if name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage || len(exact) <= len("1023Gi") {
		return exact
	}
	return strconv.FormatFloat(quantity.AsApproximateFloat64()/(1<<30), 'f', 1, 64) + "Gi"
}

// Count reads like "1 pod" or "2 pods".
func Count[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Age is the time since t, as kubectl shows it.
func Age(t metav1.Time, now time.Time) string {
	if t.IsZero() {
		return "?"
	}
	return duration.HumanDuration(max(now.Sub(t.Time), 0))
}

// Until reads like "in 59m".
func Until(t metav1.Time, now time.Time) string {
	if t.Sub(now) < time.Second {
		return "now"
	}
	return "in " + duration.HumanDuration(t.Sub(now))
}
