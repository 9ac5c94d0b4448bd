package main

import (
	"encoding/csv"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// madeUp is for two nodes. The job on line 3 needs both, so it waits for the first to end, and the others
// arrive once room is reserved for it. The one on line 4 would end too late, and the one on line 5 in time.
const madeUp = `timestamp,duration,num_gpus,gpu_time,cluster
2020-03-01 00:00:00,840,8,6720,red
2020-03-01 00:01:00,60,16,960,red
2020-03-01 00:05:00,3600,4,14400,red
2020-03-01 00:05:00,60,1,60,red
`

func writeTrace(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "made-up.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestReplayBackfillsOnlyWhereThePolicyAllows(t *testing.T) {
	out := t.TempDir()
	args := []string{writeTrace(t, madeUp), "--out", out, "--policies=strict,backfill", "--nodes=2", "--speed=60", "--starvation-timeout=1m"}
	if err := run(t.Context(), args, t.Output(), t.Output()); err != nil {
		t.Fatal(err)
	}

	jobs := readFile(t, out, "jobs.csv")
	rows, err := csv.NewReader(strings.NewReader(jobs)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	started, estimated := map[string]int{}, map[string]bool{}
	for _, row := range rows[1:] {
		job := row[0] + " " + row[1]
		estimated[job] = row[5] != ""
		if started[job], err = strconv.Atoi(row[6]); err != nil {
			t.Fatal(err)
		}
	}
	for _, order := range [][2]string{
		{"strict 2", "strict 3"}, {"strict 3", "strict 4"}, {"strict 3", "strict 5"},
		{"backfill 2", "backfill 5"}, {"backfill 5", "backfill 3"}, {"backfill 3", "backfill 4"},
	} {
		if started[order[0]] >= started[order[1]] {
			t.Errorf("%s did not start before %s:\n%s", order[0], order[1], jobs)
		}
	}
	if !estimated["strict 3"] || !estimated["backfill 3"] {
		t.Errorf("the job on line 3 had no estimate:\n%s", jobs)
	}
	for file, want := range map[string]string{"report.md": "| backfill |", "plot.svg": "4 jobs on 16 GPUs"} {
		if got := readFile(t, out, file); !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", file, want, got)
		}
	}
}

func TestDryRunStatesTheAssumptions(t *testing.T) {
	var out strings.Builder
	args := []string{writeTrace(t, madeUp), "--dry-run", "--from=2020-03-01 00:01", "--for=1d", "--max-runtime=30m", "--overstate=1,3"}
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"from 2020-03-01 00:01:00 to 2020-03-01 00:05:00",
		"Jobs: 3, with 4 pods and 2.3 GPU-hours. Cut to 30 min: 1.",
		"Nodes: 2, of 8 GPUs",
		"Runs: strict no-reservations no-backfill backfill strict-3x no-reservations-3x backfill-3x,",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}

func TestDryRunSaysWhichRunsShareAQueue(t *testing.T) {
	for policies, want := range map[string]string{
		"fifo,fair-share": "Queues: one, whose users are the 2 tenants, with",
		"fifo,backfill":   "Queues: in fifo one, whose users are the 2 tenants; else 2, one for each tenant, with",
	} {
		var out strings.Builder
		args := []string{writeTrace(t, madeUp+"2020-03-01 00:06:00,60,1,60,blue\n"), "--dry-run", "--policies", policies}
		if err := run(t.Context(), args, &out, io.Discard); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("no %q (%v) in:\n%s", want, err, &out)
		}
	}
}

func TestBadCommandLinesAreExplained(t *testing.T) {
	path := writeTrace(t, madeUp)
	for _, c := range []struct {
		args []string
		want string
	}{
		{nil, "name one trace"},
		{[]string{writeTrace(t, madeUp+"2020-03-01,x,1,1,red\n")}, `made-up.csv: line 6: duration "x"`},
		{[]string{path, "--nodes=1"}, "line 3: a job of 16 GPUs needs 2 nodes, and the cluster has 1"},
		{[]string{path, "--from=2d"}, "the slice has no jobs"},
		{[]string{path, "--from=Monday"}, `--from: "Monday" is neither`},
		{[]string{path, "--for=-1h"}, `"-1h" is not a duration`},
		{[]string{path, "--speed=NaN"}, "--speed NaN: must be from 1"},
		{[]string{path, "--gpus-per-node=0"}, "--gpus-per-node 0: must be from 1"},
		{[]string{path, "--overstate=0.5"}, "--overstate 0.5: must be from 1"},
		{[]string{path, "--policies=lifo"}, `--policies "lifo": must be among strict,`},
		{[]string{path, "--starvation-timeout=0s"}, "that is the policy no-reservations"},
		{[]string{path, "--out", path}, "--out: "},
	} {
		if err := run(t.Context(), c.args, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.args, err, c.want)
		}
	}
}
