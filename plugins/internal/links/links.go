// Package links relates two kinds of things, many to many.
package links

import "k8s.io/apimachinery/pkg/util/sets"

// Pairs can be looked up from either side.
type Pairs[L, R comparable] struct {
	right map[L]sets.Set[R]
	left  map[R]sets.Set[L]
}

// New returns no pairs.
func New[L, R comparable]() Pairs[L, R] {
	return Pairs[L, R]{map[L]sets.Set[R]{}, map[R]sets.Set[L]{}}
}

// Add does nothing for a pair that is there.
func (x Pairs[L, R]) Add(l L, r R) {
	link(x.right, l, r)
	link(x.left, r, l)
}

// RightOf returns all that l is paired with. The caller must not change the set.
func (x Pairs[L, R]) RightOf(l L) sets.Set[R] { return x.right[l] }

// DropLeft drops every pair that has l.
func (x Pairs[L, R]) DropLeft(l L) {
	for r := range x.right[l] {
		unlink(x.left, r, l)
	}
	delete(x.right, l)
}

// DropRight drops every pair that has r.
func (x Pairs[L, R]) DropRight(r R) { Pairs[R, L]{x.left, x.right}.DropLeft(r) }

func link[K, V comparable](links map[K]sets.Set[V], from K, to V) {
	if links[from] == nil {
		links[from] = sets.New[V]()
	}
	links[from].Insert(to)
}

func unlink[K, V comparable](links map[K]sets.Set[V], from K, to V) {
	if links[from].Delete(to).Len() == 0 {
		delete(links, from)
	}
}
