// Package role joins what a gang's owners want of each role with what its annotations ask for.
package role

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

// Unknown is the Size or the Desired of a role whose owner does not say.
const Unknown = -1

// Role is what its owners say of a role. Its Minimum and its groups are those that hold without annotations.
type Role struct {
	cluster.Role
	// Size is what a percentage is taken of.
	Size int
	// Credit is taken off a minimum that annotations state, and Most bounds what is left.
	Credit, Most int
	// Least is the minimum below which the owner gets nowhere, whatever annotations state.
	Least int
	// Leads means that the role keeps its own minimum unless an annotation names it.
	Leads bool
	// Replica is how many pods make a group, where a group topology is stated without a size.
	Replica int
	// Exclusive means that the owner depends on GroupSize and GroupTopology.
	Exclusive bool
	// Present counts the pods that wait or are live. Stale counts those of them that are of another run than the rest.
	Present, Stale int
	// Absent means that only an annotation knows of the role.
	Absent bool

	// exact means that Minimum is a user's number, which is not to be rounded.
	exact bool
}

// Gang is the roles of one. The zero value has none.
type Gang struct {
	roles  []*Role
	byName map[string]*Role
	// Closed means that no pod of another role can come.
	Closed bool
	// Started means that some member is live.
	Started bool
}

// Named returns the role, which it adds with no pods if need be.
func (g *Gang) Named(name string) *Role {
	r := g.byName[name]
	if r == nil {
		if g.byName == nil {
			g.byName = map[string]*Role{}
		}
		r = &Role{Role: cluster.Role{Name: name}, Most: math.MaxInt32}
		g.roles, g.byName[name] = append(g.roles, r), r
	}
	return r
}

// Has reports whether the role has been added.
func (g *Gang) Has(name string) bool { return g.byName[name] != nil }

// Size is Unknown for a role that has not been added.
func (g *Gang) Size(name string) int {
	if r := g.byName[name]; r != nil {
		return r.Size
	}
	return Unknown
}

// All is in the order in which they were added.
func (g *Gang) All() []*Role { return g.roles }

// Special reports whether the core has to know of the roles, even if no annotation is about them.
func (g *Gang) Special() bool {
	return slices.ContainsFunc(g.roles, func(r *Role) bool { return r.Later || r.Stale > 0 || r.GroupSize > 0 })
}

// Apply sets the spec's roles. The spec's Minimum is the one for the gang as a whole, which it may correct.
func (g *Gang) Apply(s *annotation.Settings, spec *cluster.GangSpec) explain.Wait {
	problem := g.checkNames(s, spec)
	err := cmp.Or(g.setGroups(s), g.setMinimums(s, spec))
	if problem.Reason == "" && err != nil {
		problem = explain.Waitf(v1alpha1.InvalidSpec, "%v", err)
	}
	spec.Roles, spec.CreatesPodsGradually = make([]cluster.Role, len(g.roles)), false
	for i, r := range g.roles {
		if s.TopologyRoles.Set() && !slices.Contains(s.TopologyRoles.Value, r.Name) {
			if r.Anywhere = true; !r.Exclusive {
				r.GroupTopology = ""
			}
		}
		if r.Stale > 0 {
			r.awaitStale(spec)
		}
		if r.Later = r.Later && (r.Minimum > 0 || r.Exclusive); !r.Later {
			r.Template = nil
		}
		spec.Roles[i], spec.CreatesPodsGradually = r.Role, spec.CreatesPodsGradually || r.Later
	}
	slices.SortFunc(spec.Roles, func(a, b cluster.Role) int { return cmp.Compare(a.Name, b.Name) })
	return problem
}

// awaitStale keeps the gang short of members. A Problem would do so too, but give up the room that a restart keeps.
func (r *Role) awaitStale(spec *cluster.GangSpec) {
	raised := roundUp(max(r.Minimum+r.Stale, r.Present+1), r.GroupSize)
	spec.Minimum += raised - r.Minimum
	r.Minimum, r.Later, r.Desired, spec.Desired = raised, false, Unknown, Unknown
	spec.MembersNote = "some of its pods are of another run, and do not count"
}

// checkNames finds the roles that annotations name and no pod has.
func (g *Gang) checkNames(s *annotation.Settings, spec *cluster.GangSpec) (problem explain.Wait) {
	for _, list := range []struct {
		names      []string
		statement  fmt.Stringer
		hasMinimum bool
	}{
		{slices.Sorted(maps.Keys(s.Minimum.Value.ByRole)), s.Minimum, true},
		{slices.Sorted(maps.Keys(s.GroupSize.Value.ByRole)), s.GroupSize, false},
		{s.TopologyRoles.Value, s.TopologyRoles, false},
	} {
		for _, name := range list.names {
			if g.Has(name) {
				continue
			}
			message := fmt.Sprintf("%s, but no pod has the role %q: %s", list.statement, name, g.known())
			switch {
			case g.Closed:
				problem = cmp.Or(problem, explain.Waitf(v1alpha1.InvalidSpec, "%s", message))
			case list.hasMinimum:
				// Its pods may be on their way, and its minimum makes the gang wait for them.
				r := g.Named(name)
				r.Absent, r.Size, r.Desired, spec.MembersNote = true, Unknown, Unknown, message
			case !g.Started:
				problem = cmp.Or(problem, explain.Waitf(v1alpha1.WaitingForMembers, "%s", message))
			}
		}
	}
	return problem
}

// mostListed is how many roles a message names.
const mostListed = 8

func (g *Gang) known() string {
	var names []string
	for _, r := range g.roles {
		if r.Name != "" && !r.Absent {
			names = append(names, strconv.Quote(r.Name))
		}
	}
	if slices.Sort(names); len(names) == 0 {
		return "give its pods the label " + v1alpha1.RoleKey
	} else if len(names) > mostListed {
		names = append(names[:mostListed], "and more")
	}
	return "the gang's roles are " + strings.Join(names, ", ")
}

// title words the role for a message.
func (r *Role) title() string {
	if r.Name == "" {
		return "the gang"
	}
	return fmt.Sprintf("the role %q", r.Name)
}

func (g *Gang) setGroups(s *annotation.Settings) (err error) {
	sizes, grouped := s.GroupSize.Value, false
	for _, r := range g.roles {
		size := sizes.ByRole[r.Name].Pods
		if lone := r.Leads && r.Size == 1; !lone {
			size = max(size, sizes.Pods)
		}
		switch {
		case r.Exclusive && size > 0 && size != r.GroupSize:
			err = fmt.Errorf("%s, but with exclusive placement each Job of %s is a group of %d", s.GroupSize, r.title(), r.GroupSize)
		case size > 0:
			r.GroupSize = size
		case s.GroupTopology.Set() && !s.GroupSize.Set():
			r.GroupSize = cmp.Or(r.GroupSize, r.Replica)
		}
		if r.GroupSize > 0 {
			r.GroupTopology, grouped = cmp.Or(r.GroupTopology, s.GroupTopology.Value), true
		}
	}
	if s.GroupTopology.Set() && !s.GroupSize.Set() && !grouped {
		return fmt.Errorf("%s, but nothing says how large a group is: add %s", s.GroupTopology, v1alpha1.GroupSizeAnnotation)
	}
	return err
}
