package main

import (
	"strings"
	"testing"
	"time"
)

func TestUsageTakesWhatUsersTypeOrNamesTheSlip(t *testing.T) {
	now := time.Date(2027, time.March, 31, 6, 0, 0, 0, time.UTC)
	for flags, want := range map[usageFlags]string{
		{by: "queue", since: "30d"}:                            "queue 2027-03-01 ",
		{by: " Users", since: " 2 W ", output: "CSV"}:          "user 2027-03-17 ",
		{by: "pool", since: "12h"}:                             "pool 2027-03-30 ",
		{by: "pool", since: "2027-02-01", until: "2027-03-01"}: "pool 2027-02-01 2027-03-01",
		{by: "team", since: "30d"}:                             `--by must be one of queue, user, pool, but is "team"`,
		{by: "pool", since: "30"}:                              `--since must be a date such as 2026-11-01, or a time ago such as 30d, 2w or 12h, but is "30"`,
		{by: "pool", since: "-1h"}:                             `but is "-1h"`,
		{by: "pool", since: "2028-01-01"}:                      "has not begun",
		{by: "pool", since: "1d", until: "2d"}:                 "must be a later day",
		{by: "pool", since: "1d", output: "xlsx"}:              `but is "xlsx"`,
	} {
		query, err := flags.query(now)
		got := string(query.By) + " " + query.Since + " " + query.Until
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%+v gives %q, want %q", flags, got, want)
		}
	}
}

func TestNoNameIsAFormulaInASpreadsheet(t *testing.T) {
	const spaced = " =1"
	for name, want := range map[string]string{
		"ann@example.com": "ann@example.com", "team-a": "team-a", "=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)",
		spaced: "'" + spaced, "\t=1": `\t=1`, "a\r=1": `a\r=1`, "a;=1": "a;'=1", "＝1": "'＝1",
	} {
		if got := inert(name); got != want {
			t.Errorf("inert(%q) = %q, want %q", name, got, want)
		}
	}
}
