package install

import (
	"strings"
	"testing"
)

// The operators are for the tests. In a released program they would be dead weight, and their init functions would
// register flags, feature gates and metrics.
func TestTheOperatorsStayOutOfTheReleasedPrograms(t *testing.T) {
	modules := run(t, command(t, root(t), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "./cmd/...", "./docs/..."))
	check(t, says(modules, "k8s.io/kubernetes"))
	for _, operator := range []string{"sigs.k8s.io/lws", "sigs.k8s.io/jobset", "github.com/kubeflow/", "volcano.sh/", "sigs.k8s.io/controller-runtime"} {
		if strings.Contains(modules, operator) {
			t.Errorf("a released program imports %s: `go mod why -m` shows through what", operator)
		}
	}
}
