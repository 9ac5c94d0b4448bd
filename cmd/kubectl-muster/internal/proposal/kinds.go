package proposal

import (
	"fmt"
	"slices"
	"strings"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/manifest"
)

// part is what an object is to a trial.
type part int

const (
	// none never leaves the user's machine.
	none part = iota
	// referent is known to workloads by its name.
	referent
	// workload may make pods. Of a custom resource, only the scheduler can tell.
	workload
)

var (
	builtInWorkloads = []string{"Pod", "ReplicationController", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"}
	referents        = []string{
		"PodGroup", "CompositePodGroup", "PriorityClass", "RuntimeClass", "LimitRange", "Namespace", "PersistentVolumeClaim",
		"ResourceClaim", "ResourceClaimTemplate", "TrainingRuntime", "ClusterTrainingRuntime",
	}
)

func partOf(o manifest.Object) part {
	group := o.GroupVersionKind().Group
	custom := strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
	switch {
	case slices.Contains(referents, o.Kind):
		return referent
	case strings.Contains(o.Kind, "Secret") || group == musterv1alpha1.SchemeGroupVersion.Group:
		return none
	case custom || slices.ContainsFunc(builtInWorkloads, func(kind string) bool { return strings.EqualFold(kind, o.Kind) }):
		return workload
	}
	return none
}

func label(o manifest.Object) string {
	if o.Name == "" {
		return "a " + o.Kind
	}
	return fmt.Sprintf("%s %q", o.Kind, o.Name)
}

func labels(objects []manifest.Object) (all []string) {
	for _, o := range objects {
		all = append(all, label(o))
	}
	return all
}

// listed is empty for no items, and names the first few of many.
func listed(intro string, items []string) string {
	const most = 8
	switch {
	case len(items) == 0:
		return ""
	case len(items) > most:
		return fmt.Sprintf("%s%s and %d more", intro, strings.Join(items[:most], ", "), len(items)-most)
	}
	return intro + strings.Join(items, ", ")
}
