package trace

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The errors here continue a sentence that starts with a column and its value.

var (
	epoch = time.Unix(0, 0).UTC()

	// Go's parser takes fractions of a second without a layout for them.
	dateLayouts = []string{"2006-1-2 15:04:05", "2006-1-2 15:04:05Z07:00", "2006-1-2 15:04", "2006-1-2"}
	dateSigns   = strings.NewReplacer("/", "-", "T", " ")

	decimal = regexp.MustCompile(`^\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$`)
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
)

// mostGPUs is far above any real job.
const mostGPUs = 1 << 20

func (h header) submission(text string) (time.Duration, error) {
	if !h.dated {
		return h.seconds(text)
	}
	date, err := parseDate(text)
	if err != nil {
		return 0, err
	}
	if since := date.Sub(epoch); since >= 0 && since <= longest {
		return since, nil
	}
	return 0, fmt.Errorf("is not between %d and %d", epoch.Year(), epoch.Add(longest).Year())
}

// parseDate takes only dates that start with the year, since 01/02/2017 could be either of two days.
func parseDate(text string) (time.Time, error) {
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, dateSigns.Replace(text)); err == nil {
			return date, nil
		}
	}
	return time.Time{}, errors.New("is not a time with the year first, such as 2017-10-27 14:05:00")
}

func (h header) seconds(text string) (time.Duration, error) {
	n, err := h.number(text)
	if err != nil {
		return 0, err
	}
	if n > longest.Seconds() {
		return 0, fmt.Errorf("is above %.0f seconds", longest.Seconds())
	}
	return time.Duration(math.Round(n*1000)) * time.Millisecond, nil
}

func (h header) count(text string) (int, error) {
	n, err := h.number(text)
	if err != nil {
		return 0, err
	}
	if n < 1 || n > mostGPUs || n != math.Trunc(n) {
		return 0, fmt.Errorf("is not a whole number from 1 to %d", mostGPUs)
	}
	return int(n), nil
}

// number takes a decimal point or comma. Files with semicolons come from where a point may group thousands.
func (h header) number(text string) (float64, error) {
	if grouped.MatchString(text) && (h.separator == ';' || strings.Contains(text, ",")) {
		return 0, errors.New("could be thousands or a fraction: write numbers with no grouping, and not with three decimals")
	}
	n, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	if err != nil || !decimal.MatchString(text) {
		return 0, errors.New("is not a number of 0 or more, such as 1200 or 66.5")
	}
	return n, nil
}
