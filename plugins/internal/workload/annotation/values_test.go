package annotation

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/plugins/internal/core/cluster"
)

// minimums gives each text's minimum of seven desired pods, or zero if it is refused.
var minimums = map[string]int{
	"4": 4, " 4\r\n": 4, "\u00a04": 4, "010": 10, "100000": 100000,
	"all": 7, " ALL ": 7, "100%": 7, "50%": 4, "1%": 1,
	"": 0, "0": 0, "0%": 0, "-1": 0, "+4": 0, "4.0": 0, "1,000": 0, "1e3": 0, "0x4": 0, "four": 0, `"4"`: 0, "４": 0, "\ufeff4": 0,
	"%": 0, "50 %": 0, "12.5%": 0, "101%": 0, "100001": 0, "99999999999999999999": 0, "99999999999999999999%": 0,
}

func TestMinimums(t *testing.T) {
	for text, want := range minimums {
		got, err := ParseCount(text)
		if (err != nil) != (want == 0) || err == nil && got.Of(7) != want {
			t.Errorf("%q gives %d of 7 (%v), want %d", text, got.Of(7), err, want)
		}
	}
}

func FuzzMinimum(f *testing.F) {
	for text := range minimums {
		f.Add(text, uint16(7))
	}
	f.Fuzz(func(t *testing.T, text string, desired uint16) {
		got, err := ParseCount(text)
		if err != nil {
			return
		}
		canonical, n := strconv.Itoa(got.Pods), got.Of(int(desired))
		if got.Percent > 0 {
			canonical = fmt.Sprintf("%d%%", got.Percent)
			if asked := int(desired) * got.Percent; desired > 0 && (n*100 < asked || (n-1)*100 >= asked) {
				t.Errorf("%q of %d is %d, which is not rounded up", text, desired, n)
			}
		}
		if n < 1 || n > cluster.MaxMinimum {
			t.Errorf("%q of %d is %d", text, desired, n)
		}
		for _, same := range []string{canonical, "\t" + strings.ToUpper(text) + " "} {
			if again, err := ParseCount(same); again != got {
				t.Errorf("%q is %+v, but %q is %+v (%v)", text, got, same, again, err)
			}
		}
	})
}

// runtimes has zero for a text that is refused.
var runtimes = map[string]time.Duration{
	"90m": 90 * time.Minute, " 1H30M\n": 90 * time.Minute, "1.5h": 90 * time.Minute, "45s": 45 * time.Second, "87600h": MaxRuntime,
	"": 0, "90": 0, "0s": 0, "-5m": 0, "1,5h": 0, "90 min": 0, "01:30:00": 0, "2d": 0, "PT90M": 0, "87601h": 0, "9999999999h": 0,
}

func TestRuntimes(t *testing.T) {
	for text, want := range runtimes {
		if got, err := parseRuntime(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gives %s (%v), want %s", text, got, err, want)
		}
	}
}

func FuzzRuntime(f *testing.F) {
	for text := range runtimes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseRuntime(text)
		if err != nil {
			return
		}
		if again, _ := parseRuntime(got.String()); again != got || got <= 0 || got > MaxRuntime {
			t.Errorf("%q gives %s, which gives %s", text, got, again)
		}
	})
}

var names = []struct{ text, queue, labelKey string }{
	{"research", "research", "research"},
	{" team.a-1\r\n", "team.a-1", "team.a-1"},
	{"Research", "", "Research"},
	{"team_a", "", "team_a"},
	{"topology.kubernetes.io/zone", "", "topology.kubernetes.io/zone"},
	{"", "", ""},
	{"rack=a", "", ""},
	{"zone,rack", "", ""},
	{strings.Repeat("a", 254), "", ""},
}

func TestNames(t *testing.T) {
	for _, want := range names {
		if got, err := parseQueue(want.text); got != want.queue || (err != nil) != (got == "") {
			t.Errorf("%q is the queue %q (%v), want %q", want.text, got, err, want.queue)
		}
		if got, err := parseLabelKey(want.text); got != want.labelKey || (err != nil) != (got == "") {
			t.Errorf("%q is the label key %q (%v), want %q", want.text, got, err, want.labelKey)
		}
	}
}

func TestUsers(t *testing.T) {
	longest := "system:serviceaccount:" + strings.Repeat("n", 63) + ":" + strings.Repeat("a", 253)
	for text, want := range map[string]string{
		"ann": "ann", " Ann@example.com\r\n": "Ann@example.com", "Zoë Li": "Zoë Li", "https://id.example.com#42": "https://id.example.com#42", longest: longest,
		"": "", " ": "", "ann\nbob": "", "ann\u200b": "", "\x1b[1mann": "", "\xff": "", strings.Repeat("a", maxUser+1): "",
	} {
		if got, err := parseUser(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q is the user %q (%v), want %q", text, got, err, want)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, name := range names {
		f.Add(name.text)
	}
	f.Add(strings.Repeat("é", maxQuoted) + "\xff\n")
	f.Fuzz(func(t *testing.T, text string) {
		if queue, err := parseQueue(text); err == nil && (queue == "" || strings.ContainsAny(queue, "/% \n") || !strings.Contains(text, queue)) {
			t.Errorf("%q is the queue %q", text, queue)
		}
		if user, err := parseUser(text); err == nil && (user == "" || len(user) > maxUser || strings.ContainsAny(user, "\r\n\t") || !strings.Contains(text, user)) {
			t.Errorf("%q is the user %q", text, user)
		}
		if key, err := parseLabelKey(text); err == nil {
			if _, err := labels.ValidatedSelectorFromSet(labels.Set{key: "a"}); err != nil {
				t.Errorf("%q is accepted, but no node can have that label: %v", text, err)
			}
		}
		// An escape takes up to four characters for each byte.
		if shown := Quoted(text); !utf8.ValidString(shown) || strings.ContainsAny(shown, "\r\n") || len(shown) > 4*maxQuoted+len(`""...`) {
			t.Errorf("%q is quoted as %s", text, shown)
		}
	})
}
