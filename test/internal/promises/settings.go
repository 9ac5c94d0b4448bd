package promises

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

// settings is what the annotations of one object say about a gang's shape.
type settings struct{ minimum, groupSize, groupTopology, topologyRoles string }

func settingsIn(object metav1.Object) settings {
	annotations := object.GetAnnotations()
	return settings{
		minimum:       cmp.Or(annotations[v1alpha1.MinMemberAnnotation], annotations["scheduling.volcano.sh/group-min-member"]),
		groupSize:     annotations[v1alpha1.GroupSizeAnnotation],
		groupTopology: strings.TrimSpace(annotations[v1alpha1.GroupTopologyAnnotation]),
		topologyRoles: annotations[v1alpha1.TopologyRolesAnnotation],
	}
}

// over takes from the other what s leaves out.
func (s settings) over(other settings) settings {
	return settings{
		cmp.Or(s.minimum, other.minimum), cmp.Or(s.groupSize, other.groupSize),
		cmp.Or(s.groupTopology, other.groupTopology), cmp.Or(s.topologyRoles, other.topologyRoles),
	}
}

// everyone stands for a whole gang where a role is expected.
const everyone = ""

func tidy(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// byRole splits a list such as "prefill=1,decode=all". A value that names no role is everyone's.
func byRole(text string) map[string]string {
	values := map[string]string{}
	for item := range strings.SplitSeq(text, ",") {
		if role, value, named := strings.Cut(item, "="); named {
			values[tidy(role)] = tidy(value)
		} else if tidy(item) != "" {
			values[everyone] = tidy(item)
		}
	}
	return values
}

// parseMinimum returns the least that a text can mean for a role or for everyone. desired is the whole gang's, so a
// share of a role counts as none.
func parseMinimum(text, role string, desired int) int {
	values := byRole(text)
	if role != everyone {
		return parseCount(values[role], unknown)
	}
	sum := 0
	for role, value := range values {
		if role != everyone {
			sum += parseCount(value, unknown)
		}
	}
	return max(1, sum, parseCount(values[everyone], desired))
}

// parseCount returns 0 for what it cannot work out.
func parseCount(text string, desired int) int {
	if text == "all" {
		text = "100%"
	}
	digits, percentage := strings.CutSuffix(text, "%")
	n, err := strconv.ParseInt(digits, 10, 32)
	switch {
	case err != nil, percentage && desired == unknown:
		return 0
	case percentage:
		return (int(n)*desired + 99) / 100
	default:
		return int(n)
	}
}

// grouping is the groups of one role. Its size is below 2 if there are none to judge.
type grouping struct {
	size     int
	topology string
}

func (s settings) groupingOf(role string) grouping {
	sizes := byRole(s.groupSize)
	g := grouping{size: parseCount(cmp.Or(sizes[role], sizes[everyone]), unknown)}
	isRole := func(listed string) bool { return tidy(listed) == role }
	if s.topologyRoles == "" || role != "" && slices.ContainsFunc(strings.Split(s.topologyRoles, ","), isRole) {
		g.topology = s.groupTopology
	}
	return g
}
