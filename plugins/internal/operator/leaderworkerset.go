package operator

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The keys on a LeaderWorkerSet's pods.
const (
	lwsPrefix      = "leaderworkerset.sigs.k8s.io/"
	LWSName        = lwsPrefix + "name"
	LWSGroupIndex  = lwsPrefix + "group-index"
	LWSGroupKey    = lwsPrefix + "group-key"
	LWSRevision    = lwsPrefix + "template-revision-hash"
	LWSSize        = lwsPrefix + "size"
	LWSExclusive   = lwsPrefix + "exclusive-topology"
	lwsWorkerIndex = lwsPrefix + "worker-index"
)

// The roles in a LeaderWorkerSet's group. Other operators have workers too.
const (
	Leader = "leader"
	Worker = "worker"
)

type storedLeaderWorkerSet struct {
	Spec struct {
		StartupPolicy string `json:"startupPolicy"`
		Group         struct {
			Size   *int64    `json:"size"`
			Leader *template `json:"leaderTemplate"`
			Worker template  `json:"workerTemplate"`
		} `json:"leaderWorkerTemplate"`
	} `json:"spec"`
}

// readLeaderWorkerSet gives the parts of one group.
func readLeaderWorkerSet(o *Object, stored *storedLeaderWorkerSet) error {
	group, own := &stored.Spec.Group, labels.Set{LWSName: o.Name}
	workers := max(0, count(group.Size, 1)-1)
	o.Parts = []Part{
		{Role: Leader, Size: 1, Minimum: 1, Leads: true, Template: cmp.Or(group.Leader, &group.Worker).read(own)},
		{Role: Worker, Size: workers, Minimum: workers, Later: stored.Spec.StartupPolicy == "LeaderReady", Template: group.Worker.read(own)},
	}
	return nil
}

func leaderWorkerSetMember(pod *corev1.Pod) Member {
	name, group := pod.Labels[LWSName], pod.Labels[LWSGroupIndex]
	member := Member{Kind: LeaderWorkerSet, Object: name, Role: Worker, Replica: ParseIndex(group), Index: NoIndex}
	if pod.Labels[lwsWorkerIndex] == "0" || pod.Name == name+"-"+group {
		member.Role, member.Leads, member.Index = Leader, true, 0
	} else if ordinal := Ordinal(pod.Name); ordinal > 0 {
		member.Index = ordinal - 1
	}
	return member
}
