package manifest

import (
	"fmt"
	"slices"
	"strings"
)

// Users' text is in both errors and warnings, so these bound the answer.
const maxMessage, maxWarnings = 1000, 32

// Clipped is as long as a message may be.
func Clipped(text string) string {
	if len(text) <= maxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessage], "") + "..."
}

// Warnings has each once.
type Warnings []string

// Add takes a format.
func (w *Warnings) Add(format string, args ...any) {
	if len(*w) > maxWarnings {
		return
	}
	switch text := Clipped(fmt.Sprintf(format, args...)); {
	case slices.Contains(*w, text):
	case len(*w) == maxWarnings:
		*w = append(*w, "further warnings are left out")
	default:
		*w = append(*w, text)
	}
}

// AsCause is for the end of an error.
func (w *Warnings) AsCause() string {
	if len(*w) == 0 {
		return ""
	}
	return ": " + strings.Join(*w, "; ")
}
