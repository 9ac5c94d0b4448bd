package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// On the first day three jobs run for an hour each, and four small ones for two. On the second, one of the large kind
// waits for another from 00:10 to 01:00.
const twoDays = `timestamp,duration,num_gpus,cluster
2020-01-01 00:00:00,3600,8,a
2020-01-01 01:00:00,3600,8,a
2020-01-01 02:00:00,3600,8,a
2020-01-01 03:00:00,7200,1,a
2020-01-01 03:00:00,7200,1,a
2020-01-01 03:00:00,7200,1,a
2020-01-01 03:00:00,7200,1,a
2020-01-02 00:00:00,3600,8,a
2020-01-02 00:05:00,3600,8,a
`

func TestEachPredictorIsJudgedByWhatItKnewThen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.csv")
	if err := os.WriteFile(path, []byte(twoDays), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	const want = "| all | 2 | 1 | 0 / 0 | none / none | 60 / 60 | 60 / 60 | 0 / 0 |"
	if err := run([]string{"--trace", path, "--from", "2020-01-02"}, &out); err != nil || !strings.Contains(out.String(), want) {
		t.Errorf("it printed\n%s(%v), want the row\n%s", &out, err, want)
	}
	for args, phrase := range map[string]string{"--from 2021-01-01": "have no jobs", "--days 0": "above 0", "--from soon": `"soon"`} {
		if err := run(append([]string{"--trace", path}, strings.Fields(args)...), &out); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s gives the error %v, want %q", args, err, phrase)
		}
	}
}
