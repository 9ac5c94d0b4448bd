package promises

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
)

// The prefixes of the operators' labels.
const (
	leaderWorkerSet = "leaderworkerset.sigs.k8s.io/"
	jobSet          = "jobset.sigs.k8s.io/"
	kubeflow        = "training.kubeflow.org/"
)

// operatorKinds has those whose objects are read, for their annotations alone.
var operatorKinds = map[string]schema.GroupVersionKind{
	"leaderworkersets": {Group: "leaderworkerset.x-k8s.io", Version: "v1", Kind: "LeaderWorkerSet"},
	"jobsets":          {Group: "jobset.x-k8s.io", Version: "v1alpha2", Kind: "JobSet"},
	"mpijobs":          {Group: "kubeflow.org", Version: "v2beta1", Kind: "MPIJob"},
}

func asMetadata(kind schema.GroupVersionKind) func(*runtime.Scheme) error {
	return func(scheme *runtime.Scheme) error {
		scheme.AddKnownTypeWithName(kind, &metav1.PartialObjectMetadata{})
		scheme.AddKnownTypeWithName(kind.GroupVersion().WithKind(kind.Kind+"List"), &metav1.PartialObjectMetadataList{})
		metav1.AddToGroupVersion(scheme, kind.GroupVersion())
		return nil
	}
}

// operated is what a pod's labels say of the operator that has made it. It is empty for any other pod.
type operated struct {
	key    gangKey
	object types.NamespacedName
	// size is the fewest pods that the gang can have in all, or 0.
	size int
}

func operatorOf(p *corev1.Pod) operated {
	made := func(kind, name, suffix, size string) operated {
		return operated{gangKey{kind, p.Namespace, name + suffix}, types.NamespacedName{Namespace: p.Namespace, Name: name}, parseCount(size, unknown)}
	}
	switch labels := p.Labels; {
	case labels[leaderWorkerSet+"name"] != "":
		return made("leaderworkerset", labels[leaderWorkerSet+"name"], "/"+labels[leaderWorkerSet+"group-index"], p.Annotations[leaderWorkerSet+"size"])
	case labels[jobSet+"jobset-name"] != "":
		// It counts Jobs, which have at least a pod each.
		return made(byJobSet, labels[jobSet+"jobset-name"], "", labels[jobSet+"global-replicas"])
	case labels[kubeflow+"operator-name"] == "mpi-operator":
		return made("mpijob", labels[kubeflow+"job-name"], "", "")
	}
	return operated{}
}

// mayComeLater reports whether the pod's operator may create some of its peers only once others run.
func mayComeLater(p *corev1.Pod) bool {
	return operatorOf(p) != operated{} || p.Labels["spark-role"] != ""
}

// leads is true of the one pod that an operator makes beside the others, which is in no group.
func leads(p *pod) bool {
	return p.member.gradual && slices.Contains([]string{"leader", "launcher", "driver"}, p.member.role)
}

func roleOf(p *corev1.Pod) string {
	labels, inGroup := p.Labels, ""
	if index, has := labels[leaderWorkerSet+"worker-index"]; index == "0" {
		inGroup = "leader"
	} else if has {
		inGroup = "worker"
	}
	return tidy(cmp.Or(labels[v1alpha1.RoleKey], p.Annotations[v1alpha1.RoleKey], inGroup, labels[jobSet+"replicatedjob-name"],
		labels[kubeflow+"replica-type"], labels[kubeflow+"job-role"], labels["ray.io/group"], labels["spark-role"]))
}

// updateOperator keeps all that an object of that name has ever said, of whatever kind. The least of it is owed.
func (h *history) updateOperator(object *metav1.PartialObjectMetadata) {
	name, said := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}, settingsIn(object)
	if metav1.GetControllerOfNoCopy(object) != nil {
		// The object above it, such as a TrainJob, may say something else.
		said = settings{minimum: "1", groupSize: "1"}
	}
	if !slices.Contains(h.operators[name], said) {
		h.operators[name] = append(h.operators[name], said)
	}
}

// operatorsMinimum is for a gang that an operator has made. Its object or any of its templates may state the minimum.
func (g *gang) operatorsMinimum(p *pod, role string) int {
	var inTemplates, texts []string
	for _, m := range g.members {
		if m.member.minimum != "" && !slices.Contains(inTemplates, m.member.minimum) {
			inTemplates = append(inTemplates, m.member.minimum)
		}
	}
	for _, said := range g.operator {
		if said.minimum != "" || inTemplates == nil {
			texts = append(texts, cmp.Or(said.minimum, "all"))
		}
	}
	if texts = append(texts, inTemplates...); texts == nil {
		texts = []string{"all"}
	}
	least := unknown
	for _, text := range texts {
		least = min(least, parseMinimum(text, role, p.member.operated.size))
	}
	return least
}
