package cluster

import (
	"cmp"
	"slices"

	"muster.dev/muster/plugins/internal/core/ordering"
)

// Role is the members that do one job in a gang. Those that have no role are the one with no name.
type Role struct {
	Name string
	// Minimum is zero for a role that has none of its own. It is a multiple of GroupSize, unless Succeeded.
	Minimum int
	// Desired, Keep and Succeeded are as in GangSpec. Once a member has succeeded, groups need not be whole:
	// what is left of a range of indexes starts and goes together, and other pods one by one.
	Desired, Keep int
	Succeeded     bool

	// GroupSize is how many members start, are repaired and are evicted together. Zero is for no groups.
	GroupSize int
	// GroupTopology is a node label key of which each group shares one value.
	GroupTopology string
	// Anywhere means that the gang's required and preferred topology leave the role out.
	Anywhere bool

	// Later means that the owner creates the role's missing pods only after others have started. They are planned like
	// Template, or without one like the role's last pending pod.
	Later    bool
	Template *PodSpec
}

// Together is how many members count only with each other.
func (r *Role) Together() int {
	if r.Succeeded {
		return 1
	}
	return max(1, r.GroupSize)
}

// GroupKey is the node label that each group keeps to. It is empty for none.
func (r *Role) GroupKey() string {
	if r.GroupSize > 1 {
		return r.GroupTopology
	}
	return ""
}

var unlisted = Role{Desired: -1, Keep: MaxMinimum}

// Role returns one that asks for nothing if the spec does not list the name.
func (s *GangSpec) Role(name string) *Role {
	for i := range s.Roles {
		if s.Roles[i].Name == name {
			return &s.Roles[i]
		}
	}
	return &unlisted
}

// Structured means that it matters which members make up the minimum, or where each role runs.
func (s *GangSpec) Structured() bool {
	return slices.ContainsFunc(s.Roles, func(r Role) bool { return r.Minimum > 0 || r.GroupSize > 1 || r.Later || r.Anywhere })
}

// Grouped means that some role's surplus starts in groups.
func (s *GangSpec) Grouped() bool {
	return slices.ContainsFunc(s.Roles, func(r Role) bool { return r.GroupSize > 1 })
}

// KeepsToDomains means that a required topology binds the gang, or some of its groups.
func (s *GangSpec) KeepsToDomains() bool {
	return s.RequiredTopology != "" || slices.ContainsFunc(s.Roles, func(r Role) bool { return r.GroupKey() != "" })
}

// Expected returns a phantom of the role's Template, or nil if it has none.
func (g *Gang) Expected(role *Role) *Pod {
	if role.Template == nil {
		return nil
	}
	like := (&Pod{PodSpec: *role.Template}).Like()
	like.GangKey, like.Role = g.key, role.Name
	return like
}

// Likeness is the same for pods that can take each other's place.
type Likeness struct {
	Role  string
	Shape uint64
}

// Likeness never changes while a pod has a plan.
func (p *PodSpec) Likeness() Likeness { return Likeness{p.Role, p.Shape} }

// Precedence is the order that users give a gang's members. The first starts first and goes last.
func Precedence(a, b *Pod) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), ordering.TrueFirst(a.Leads, b.Leads), cmp.Compare(a.Index, b.Index))
}

// StartsFirst orders any two members.
func StartsFirst(a, b *Pod) int {
	if c := Precedence(a, b); c != 0 {
		return c
	}
	return OlderFirst(a, b)
}
