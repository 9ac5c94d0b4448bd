package cluster

// Role is the members that do one job in a gang. Those that have no role are the one with no name.
type Role struct {
	Name string
	// Minimum is zero for a role that has none of its own. It is a multiple of GroupSize, unless Succeeded.
	Minimum int
	// Desired, Keep and Succeeded are as in GangSpec. Once a member has succeeded, groups need not be whole.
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
