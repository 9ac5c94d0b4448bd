package role

import (
	"cmp"
	"fmt"
	"slices"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/ordering"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

func roundUp(n, size int) int {
	if size == 0 {
		return n
	}
	return (n + size - 1) / size * size
}

func (g *Gang) sum() (n int) {
	for _, r := range g.roles {
		n += r.Minimum
	}
	return n
}

func (g *Gang) setMinimums(s *annotation.Settings, spec *cluster.GangSpec) (err error) {
	switch stated := s.Minimum.Value; {
	case stated.ByRole != nil:
		err = g.byRole(s)
	case s.Minimum.Set():
		g.share(spec.Minimum, stated.Pods > 0)
	case g.sum() == 0:
		for _, r := range g.roles {
			r.Minimum = min(r.GroupSize, r.Most)
		}
	}
	for _, r := range g.roles {
		if r.Least > r.Minimum {
			r.Minimum, r.exact = r.Least, false
		}
	}
	// What no role has to provide, any may.
	open := max(0, spec.Minimum-g.sum())
	for _, r := range g.roles {
		err = cmp.Or(err, r.makeWhole(s, g.Started))
	}
	if size := g.commonGroupSize(); size > 0 && open%size != 0 && !spec.Succeeded {
		if s.Minimum.Value.Pods > 0 && s.GroupSize.Set() {
			err = cmp.Or(err, indivisible(s, "the gang", open, size))
		}
		open = roundUp(open, size)
	}
	spec.Minimum = g.sum() + open
	return err
}

func (g *Gang) byRole(s *annotation.Settings) (err error) {
	for _, r := range g.roles {
		count, named := s.Minimum.Value.ByRole[r.Name]
		if !named {
			if !r.Leads {
				r.Minimum = 0
			}
			continue
		}
		if count.Percent > 0 && r.Size == Unknown && !r.Absent {
			err = fmt.Errorf("%s, but without one owner nothing says how many pods %s will have: give a number", s.Minimum, r.title())
		}
		r.Minimum, r.exact = max(0, min(count.Of(r.Size)-r.Credit, r.Most)), count.Pods > 0
	}
	return err
}

// share gives the roles their parts of a plain minimum, as far as those are certain or have to be planned ahead.
func (g *Gang) share(total int, exact bool) {
	var followers []*Role
	wanted, later := 0, false
	for _, r := range g.roles {
		if r.Leads {
			total -= r.Minimum
		} else if r.Minimum = 0; r.Most > 0 {
			followers, wanted, later = append(followers, r), wanted+r.wanted(), later || r.Later
		}
	}
	switch total = max(0, total); {
	case len(followers) == 1:
		followers[0].Minimum, followers[0].exact = total, exact
	case g.Closed && (later || total >= wanted):
		slices.SortStableFunc(followers, func(a, b *Role) int { return ordering.TrueFirst(!a.Later, !b.Later) })
		for _, r := range followers {
			r.Minimum = min(total, r.wanted())
			total -= r.Minimum
		}
	}
}

// wanted is zero if it is not known.
func (r *Role) wanted() int { return max(0, min(r.Size-r.Credit, r.Most)) }

// makeWhole rounds the minimum to whole groups.
func (r *Role) makeWhole(s *annotation.Settings, started bool) error {
	size := r.GroupSize
	if size == 0 || r.Succeeded || r.Minimum%size == 0 {
		return nil
	}
	asked, sizeIsStated := r.Minimum, s.GroupSize.Value.Pods > 0 || s.GroupSize.Value.ByRole[r.Name].Pods > 0
	r.Minimum = roundUp(asked, size)
	switch {
	case !sizeIsStated:
	case r.exact:
		return indivisible(s, r.title(), asked, size)
	case r.Size == Unknown || r.Minimum <= r.Size:
	case started:
		// A service that is scaled to an odd size keeps its whole groups.
		r.Minimum = max(size, r.Minimum-size)
	default:
		return fmt.Errorf("%s, but %s has %s, which do not divide into groups of %d", s.GroupSize, r.title(), explain.Pods(r.Size), size)
	}
	return nil
}

func indivisible(s *annotation.Settings, whose string, minimum, size int) error {
	return fmt.Errorf("%s, and %s: the minimum of %d for %s does not divide into groups of %d", s.Minimum, s.GroupSize, minimum, whose, size)
}

// commonGroupSize is zero unless all roles that do not lead have groups of one size.
func (g *Gang) commonGroupSize() (size int) {
	for _, r := range g.roles {
		if r.Leads || r.Most == 0 {
			continue
		}
		if r.GroupSize == 0 || size > 0 && r.GroupSize != size {
			return 0
		}
		size = r.GroupSize
	}
	return size
}
