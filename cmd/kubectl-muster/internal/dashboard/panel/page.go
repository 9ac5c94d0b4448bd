// Package panel turns the cluster's answers into what the dashboard's panels show.
//
// A Forest, a Line and a Fleet are made once for each read of the cluster, and never change. Their methods run for
// each request, and return a page of rows. Only the map has an entry for every node.
package panel

import (
	"slices"
	"strings"
)

// Rows selects a page. Limit is at least 1.
type Rows struct{ Offset, Limit int }

// Page is some of Total rows.
type Page[T any] struct {
	Items  []T `json:"items"`
	Offset int `json:"offset"`
	Limit  int `json:"limit"`
	Total  int `json:"total"`
}

// within takes the last page for one past the end, since a list may shrink while somebody looks at it.
func (r Rows) within(total int) Rows {
	if r.Offset >= total {
		r.Offset = max(total-1, 0) / r.Limit * r.Limit
	}
	return r
}

func pageOf[T any](all []T, rows Rows) Page[T] { return cut(all, rows.within(len(all))) }

func cut[T any](all []T, rows Rows) Page[T] {
	items := all[min(rows.Offset, len(all)):min(rows.Offset+rows.Limit, len(all))]
	return Page[T]{Items: append([]T{}, items...), Offset: rows.Offset, Limit: rows.Limit, Total: len(all)}
}

func convert[From, To any](page Page[From], row func(From) To) Page[To] {
	items := make([]To, len(page.Items))
	for i, item := range page.Items {
		items[i] = row(item)
	}
	return Page[To]{Items: items, Offset: page.Offset, Limit: page.Limit, Total: page.Total}
}

// Filter selects what has every word of a search, whatever the case, and is in one of some queues.
type Filter struct {
	words  []string
	queues map[string]bool
}

// NewFilter with no queues allows all.
func NewFilter(search string, queues ...string) Filter {
	f := Filter{words: strings.Fields(strings.ToLower(search)), queues: map[string]bool{}}
	for _, queue := range queues {
		f.queues[queue] = true
	}
	return f
}

// searchable is what a Filter looks in.
type searchable string

func index(texts ...string) searchable { return searchable(strings.ToLower(strings.Join(texts, "\n"))) }

func (f Filter) selects(text searchable, queues ...string) bool {
	inQueue := len(f.queues) == 0 || slices.ContainsFunc(queues, func(queue string) bool { return f.queues[queue] })
	return inQueue && !slices.ContainsFunc(f.words, func(word string) bool { return !strings.Contains(string(text), word) })
}
