package operator

import (
	"cmp"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/plugins/internal/workload/annotation"
)

// NoIndex is for a pod that has none.
const NoIndex = -1

// Member is what a pod's labels say about its place in an operator's workload.
type Member struct {
	// Kind is nil for a pod of no known kind. It may still have a Role.
	Kind *Kind
	// Object is the name of the one that the pod belongs to.
	Object string
	Role   string
	Leads  bool
	// Replica counts the Jobs, groups or multi-host workers of the role, and Index the pods in one of those.
	Replica, Index int
}

// MemberOf reads nothing but the pod.
func (k Kinds) MemberOf(pod *corev1.Pod) Member {
	for _, kind := range k.described {
		if member, is := kind.describedMember(pod); is {
			return member
		}
	}
	labels := pod.Labels
	switch {
	case labels[LWSName] != "" && labels[LWSGroupIndex] != "":
		return leaderWorkerSetMember(pod)
	case labels[JobSetName] != "":
		return Member{
			Kind: JobSet, Object: labels[JobSetName], Role: annotation.RoleName(labels[JobSetReplicatedJob]),
			Replica: ParseIndex(labels[JobSetJobIndex]), Index: ParseIndex(pod.Annotations[batchv1.JobCompletionIndexAnnotation]),
		}
	case labels[kubeflowOperator] != "":
		return ifControlled(pod, kubeflowMember(pod))
	case labels[rayNodeType] != "":
		return ifControlled(pod, rayMember(pod))
	case labels[sparkRole] != "":
		return sparkMember(pod)
	}
	return Member{Index: NoIndex}
}

// ifControlled leaves out the pods that their object has orphaned, and those that only have its labels, like the
// Deployments of a Ray cluster that runs without the operator. They would wait for an object that never comes.
func ifControlled(pod *corev1.Pod, member Member) Member {
	ref := metav1.GetControllerOfNoCopy(pod)
	isLauncher := member.Kind == MPIJob && ref != nil && ref.Kind == "Job"
	if member.Kind != nil && (member.Object == "" || !member.Kind.Is(ref) && !isLauncher) {
		member.Kind = nil
	}
	return member
}

// IndexLabels is what the operator adds to the template's labels on the part's nth pod, for MemberOf to read.
func (o *Object) IndexLabels(part *Part, n int) map[string]string {
	switch {
	case o.Kind.described != nil && o.Kind.described.IndexLabel != "":
		return map[string]string{o.Kind.described.IndexLabel: strconv.Itoa(n)}
	case o.Kind == pyTorchJob, o.Kind == MPIJob && !part.Leads:
		return map[string]string{kubeflowReplicaType: part.Role, kubeflowReplicaIndex: strconv.Itoa(part.FirstIndex + n)}
	case o.Kind == RayCluster && !part.Leads:
		return map[string]string{rayReplicaIndex: strconv.Itoa(n / part.Replica), rayHostIndex: strconv.Itoa(n % part.Replica)}
	}
	return nil
}

// ParseIndex returns NoIndex for anything but a number that is not negative.
func ParseIndex(text string) int {
	if text == "" {
		return NoIndex
	}
	n, err := strconv.ParseUint(text, 10, 30)
	if err != nil {
		return NoIndex
	}
	return int(n)
}

// Ordinal is the number after the last dash of a name, or NoIndex.
func Ordinal(name string) int { return ParseIndex(name[strings.LastIndexByte(name, '-')+1:]) }

const (
	kubeflowPrefix       = "training.kubeflow.org/"
	kubeflowOperator     = kubeflowPrefix + "operator-name"
	kubeflowJobName      = kubeflowPrefix + "job-name"
	kubeflowJobRole      = kubeflowPrefix + "job-role"
	kubeflowReplicaType  = kubeflowPrefix + "replica-type"
	kubeflowReplicaIndex = kubeflowPrefix + "replica-index"

	mpiOperator, pyTorchOperator = "mpi-operator", "pytorchjob-controller"
	launcher, master             = "launcher", "master"
)

func kubeflowMember(pod *corev1.Pod) Member {
	labels := pod.Labels
	member := Member{
		Object: labels[kubeflowJobName], Role: annotation.RoleName(cmp.Or(labels[kubeflowReplicaType], labels[kubeflowJobRole])),
		Index: ParseIndex(labels[kubeflowReplicaIndex]),
	}
	member.Leads = member.Role == launcher || member.Role == master || member.Role == "chief"
	switch labels[kubeflowOperator] {
	case mpiOperator:
		member.Kind = MPIJob
	case pyTorchOperator:
		member.Kind = pyTorchJob
	}
	return member
}
