package trace

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Day is the unit that Go's durations lack.
const Day = 24 * time.Hour

// longest keeps sums of a few times within a time.Duration. It admits Unix times.
const longest = 90 * 365 * Day

// ParseDuration reads a Go duration, or a number of days such as 1.5d. Neither may be negative.
func ParseDuration(text string) (time.Duration, error) {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseFloat(number, 64); err == nil && days >= 0 && days <= float64(longest/Day) {
			return time.Duration(days * float64(Day)), nil
		}
	} else if d, err := time.ParseDuration(text); err == nil && d >= 0 && d <= longest {
		return d, nil
	}
	return 0, fmt.Errorf("%q is not a duration such as 90m, 12h or 14d", text)
}

// FormatDuration rounds a duration to one unit, for reading.
func FormatDuration(d time.Duration) string {
	switch size := d.Abs(); {
	case size < time.Minute:
		return fmt.Sprintf("%d s", d.Round(time.Second)/time.Second)
	case size < time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case size < 7*Day:
		return fmt.Sprintf("%.1f h", d.Hours())
	default:
		return fmt.Sprintf("%.1f d", d.Hours()/24)
	}
}
