package trace_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"muster.dev/muster/test/trace"
)

const (
	itpHeader    = "job_id,submission_time,duration,num_gpu\n"
	phillyHeader = "timestamp,duration,num_gpus,gpu_time,cluster\n"

	itp    = itpHeader + "a,5000,600,16\nb,5060,30,1\n"
	philly = phillyHeader +
		"2020-03-02 10:00:00,90.5,2,181.0,red\n" +
		"2020-03-01 10:00:00,60.0,8,480.0,blue\n" +
		"\n" +
		"2020-03-02 10:00:00,90.5,2,181.0,red\n"
)

func read(t *testing.T, text string) trace.Trace {
	t.Helper()
	got, err := trace.Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestReadsITP(t *testing.T) {
	want := trace.Trace{Jobs: []trace.Job{
		{Line: 2, Runtime: 10 * time.Minute, GPUs: 16},
		{Line: 3, Submitted: time.Minute, Runtime: 30 * time.Second, GPUs: 1},
	}}
	if diff := cmp.Diff(want, read(t, itp)); diff != "" {
		t.Error(diff)
	}
}

func TestReadsPhillyInOrderAndKeepsEqualRows(t *testing.T) {
	want := trace.Trace{Start: time.Date(2020, 3, 1, 10, 0, 0, 0, time.UTC), Jobs: []trace.Job{
		{Line: 3, Runtime: time.Minute, GPUs: 8, Tenant: "blue"},
		{Line: 2, Submitted: trace.Day, Runtime: 90500 * time.Millisecond, GPUs: 2, Tenant: "red"},
		{Line: 5, Submitted: trace.Day, Runtime: 90500 * time.Millisecond, GPUs: 2, Tenant: "red"},
	}}
	if diff := cmp.Diff(want, read(t, philly)); diff != "" {
		t.Error(diff)
	}
}

func TestOtherSpellingsReadTheSame(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(philly) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(philly)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"semicolons":       replace(",", ";"),
		"decimal commas":   replace(",", ";", ".", ","),
		"tabs":             replace(",", "\t"),
		"bars":             replace(",", "|"),
		"spaces":           replace(",", " , "),
		"quotes":           replace("red", `"red"`, "duration", `"duration"`),
		"header case":      replace("timestamp", "TIMESTAMP", "num_gpus", "Num GPUs"),
		"CRLF":             replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"empty columns":    replace("\n", ",,\n"),
		"ISO dates":        replace(" 10:00:00", "T11:00:00+01:00"),
		"slashes":          replace("-0", "/", ":00:00", ":00"),
		"byte-order mark":  "\ufeff" + philly,
		"UTF-16":           utf16,
		"no final newline": strings.TrimSpace(philly),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(read(t, philly), read(t, text)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestMalformedRowIsNamedByItsLine(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", "no header"},
		{"job_id,duration,num_gpu\na,1,1\n", "no header"},
		{itpHeader, "no jobs below the header on line 1"},
		{"submission_time,duration,Duration,num_gpu\n", "line 1: two columns are named duration"},
		{itp + "c,1,soon,1\n", `line 4: duration "soon" is not a number`},
		{"My \"jobs\n\n" + itp + "\r\nc,1,-5,1\n", `line 7: duration "-5" is not a number`},
		{itp + "c,NaN,1,1\n", `line 4: submission_time "NaN" is not a number`},
		{itp + "c,1,1e30,1\n", `line 4: duration "1e30" is above`},
		{itp + "c,1,\"1,200\",1\n", `line 4: duration "1,200" could be thousands`},
		{"submission_time;duration;num_gpu\n1;1.200;1\n", `line 2: duration "1.200" could be thousands`},
		{itp + "c,1,1,0\n", `line 4: num_gpu "0" is not a whole number`},
		{itp + "c,1,1,1.5\n", `line 4: num_gpu "1.5" is not a whole number`},
		{itp + "c,1,1,\x1b[2J\n", `line 4: num_gpu "\x1b[2J"`},
		{itp + "Total,10060,630,17\n", `line 4: "Total" starts a row of totals`},
		{itp + "c,1,1\n", "line 4: 3 fields, but the header has 4"},
		{itp + "c,1,1,200,1\n", "line 4: 5 fields, but the header has 4"},
		{itp + "\"c,1,1,1\nd,1,1,1\n", `line 4: extraneous or missing "`},
		{philly + "01/02/2020 10:00,1,1,1,red\n", `line 6: timestamp "01/02/2020 10:00" is not a time with the year first`},
		{philly + "0001-01-01,1,1,1,red\n", `line 6: timestamp "0001-01-01" is not between 1970 and`},
	} {
		if _, err := trace.Read(strings.NewReader(c.text)); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("reading %q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestSlice(t *testing.T) {
	whole := read(t, philly)
	for _, c := range []struct {
		from   string
		length time.Duration
		want   []time.Duration
	}{
		{"0s", 0, []time.Duration{0, trace.Day, trace.Day}},
		{"0s", trace.Day, []time.Duration{0}},
		{"1d", time.Second, []time.Duration{0, 0}},
		{"2020-03-01", trace.Day, []time.Duration{10 * time.Hour}},
		{"2020-03-02 09:30", 0, []time.Duration{30 * time.Minute, 30 * time.Minute}},
	} {
		from, err := whole.Offset(c.from)
		if err != nil {
			t.Fatal(err)
		}
		slice, err := whole.Slice(from, c.length)
		if err != nil {
			t.Fatal(err)
		}
		var got []time.Duration
		for _, job := range slice.Jobs {
			got = append(got, job.Submitted)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("from %s for %s: %s", c.from, c.length, diff)
		}
	}
}

func TestEmptySliceSaysWhereTheJobsAre(t *testing.T) {
	_, err := read(t, philly).Slice(2*trace.Day, 0)
	if want := "from 2020-03-01 10:00:00 to 2020-03-02 10:00:00"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestBadOffsets(t *testing.T) {
	for _, text := range []string{"2020-03-01", "-1h", "NaNd", "1e9d", "12"} {
		if offset, err := read(t, itp).Offset(text); err == nil {
			t.Errorf("%q was read as %s", text, offset)
		}
	}
}

func TestCappedLeavesTheOriginal(t *testing.T) {
	whole := read(t, itp)
	capped, cut := whole.Capped(time.Minute)
	got := []time.Duration{capped.Jobs[0].Runtime, capped.Jobs[1].Runtime, whole.Jobs[0].Runtime}
	if diff := cmp.Diff([]time.Duration{time.Minute, 30 * time.Second, 10 * time.Minute}, got); diff != "" || cut != 1 {
		t.Errorf("cut %d: %s", cut, diff)
	}
}
