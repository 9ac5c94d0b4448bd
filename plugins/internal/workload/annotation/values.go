package annotation

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	"muster.dev/muster/plugins/internal/core/cluster"
)

// Count is a number of pods or a percentage of the desired ones. The zero value is not set.
type Count struct{ Pods, Percent int }

// ParseCount reads "4", "50%" or "all".
func ParseCount(text string) (Count, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "all") {
		return Count{Percent: 100}, nil
	}
	digits, isPercent := strings.CutSuffix(text, "%")
	n, err := strconv.ParseUint(digits, 10, 31)
	switch {
	case err != nil && !errors.Is(err, strconv.ErrRange) || n == 0:
		return Count{}, errors.New(`must be a positive integer, a percentage such as "50%", or "all"`)
	case isPercent && n > 100:
		return Count{}, errors.New("must not be above 100%")
	case isPercent:
		return Count{Percent: int(n)}, nil
	case n > cluster.MaxMinimum:
		return Count{}, fmt.Errorf("must not be above %d, the largest minimum", cluster.MaxMinimum)
	default:
		return Count{Pods: int(n)}, nil
	}
}

// Of rounds a percentage up.
func (m Count) Of(desired int) int { return max(1, m.Pods, (desired*m.Percent+99)/100) }

// ValidQueueName reports whether a Queue could have the name.
func ValidQueueName(name string) bool {
	return name != "" && len(validation.IsDNS1123Subdomain(name)) == 0
}

func parseQueue(text string) (string, error) {
	if name := strings.TrimSpace(text); ValidQueueName(name) {
		return name, nil
	}
	return "", errors.New("must be the name of a Queue: lower-case letters, digits, '-' and '.'")
}

// maxUser leaves room for the longest name of a service account, and for an issuer's URL before a subject.
const maxUser = 512

// parseUser keeps the case, as Kubernetes does in users' names.
func parseUser(text string) (string, error) {
	switch name := strings.TrimSpace(text); {
	case name == "":
		return "", errors.New("must be a user's name, such as ann or ann@example.com: leave it out for a gang that belongs to its namespace")
	case len(name) > maxUser:
		return "", fmt.Errorf("is %d bytes long, but a user's name may have at most %d", len(name), maxUser)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", errors.New("must be a user's name on one line, with no invisible characters")
	default:
		return name, nil
	}
}

// MaxRuntime keeps every sum of times far from overflow.
const MaxRuntime = 10 * 365 * 24 * time.Hour

func parseRuntime(text string) (time.Duration, error) {
	runtime, err := time.ParseDuration(strings.ToLower(strings.TrimSpace(text)))
	if err != nil || runtime <= 0 || runtime > MaxRuntime {
		return 0, errors.New("must be a positive duration of at most ten years, such as 90m or 1h30m")
	}
	return runtime, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true":
		return true, nil
	case "false":
		return false, nil
	default:
		return false, errors.New(`must be "true" or "false"`)
	}
}

func parseLabelKey(text string) (string, error) {
	if key := strings.TrimSpace(text); len(validation.IsQualifiedName(key)) == 0 {
		return key, nil
	}
	return "", errors.New("must be the key of a node label, such as topology.kubernetes.io/zone")
}

// maxQuoted is how much of a user's text a message repeats.
const maxQuoted = 100

// Quoted is a user's text, made safe and short for a message.
func Quoted(text string) string {
	if len(text) > maxQuoted {
		return strconv.Quote(strings.ToValidUTF8(text[:maxQuoted], "")) + "..."
	}
	return strconv.Quote(text)
}
