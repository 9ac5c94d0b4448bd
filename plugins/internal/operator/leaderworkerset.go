package operator

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/tools/cache"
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
	LWSWorkerIndex = lwsPrefix + "worker-index"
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

// Revisions has the templates that a LeaderWorkerSet has had. A group's workers are made from those of its leader's time.
var Revisions = appsv1.SchemeGroupVersion.WithResource("controllerrevisions")

// RevisionSelector leaves out the revisions of its StatefulSets, which have its labels too.
const RevisionSelector = LWSName + ",!controller.kubernetes.io/hash"

// ReadRevision reads one of the Revisions as the LeaderWorkerSet that it is a part of. It has no Parts if that fails.
func ReadRevision(meta *metav1.ObjectMeta, data []byte) metav1.Object {
	var stored struct {
		Data storedLeaderWorkerSet `json:"data"`
	}
	o := &Object{ObjectMeta: metav1.ObjectMeta{Name: meta.Labels[LWSName]}, Kind: LeaderWorkerSet}
	if err := cmp.Or(utiljson.Unmarshal(data, &stored), readLeaderWorkerSet(o, &stored.Data)); err != nil {
		o.Parts, o.Unreadable = nil, err.Error()
	}
	o.ObjectMeta = *meta
	o.ManagedFields = nil
	return o
}

const byRevision = "revision"

// RevisionIndexers is for the cache of the Revisions.
var RevisionIndexers = cache.Indexers{byRevision: func(object any) ([]string, error) {
	revision := object.(*Object)
	if ref := metav1.GetControllerOfNoCopy(revision); ref != nil && len(revision.Parts) > 0 {
		return []string{revision.Namespace + "/" + string(ref.UID) + "/" + revision.Labels[LWSRevision]}, nil
	}
	return nil, nil
}}

// AtRevision returns the LeaderWorkerSet with the templates that it had then, or as it is if those are not cached.
func (o *Object) AtRevision(revisions cache.Indexer, hash string) *Object {
	found, _ := revisions.ByIndex(byRevision, o.Namespace+"/"+string(o.UID)+"/"+hash) // It fails only without the index.
	if len(found) == 0 || len(o.Parts) == 0 {
		return o
	}
	old := *o
	old.Parts = slices.Clone(o.Parts)
	for i := range old.Parts {
		old.Parts[i].Template = found[0].(*Object).Parts[i].Template
	}
	return &old
}

func leaderWorkerSetMember(pod *corev1.Pod) Member {
	name, group := pod.Labels[LWSName], pod.Labels[LWSGroupIndex]
	member := Member{Kind: LeaderWorkerSet, Object: name, Role: Worker, Replica: ParseIndex(group), Index: NoIndex}
	if pod.Labels[LWSWorkerIndex] == "0" || pod.Name == name+"-"+group {
		member.Role, member.Leads, member.Index = Leader, true, 0
	} else if ordinal := Ordinal(pod.Name); ordinal > 0 {
		member.Index = ordinal - 1
	}
	return member
}
