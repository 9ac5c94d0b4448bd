package controller

import "testing"

func TestCountingIndexes(t *testing.T) {
	for list, want := range map[string]int{"": 0, "3": 1, "1,3-5": 4, "5-3": 0, "x,2": 1} {
		if got := countIndexes(list); got != want {
			t.Errorf("%q has %d indexes, want %d", list, got, want)
		}
	}
}
