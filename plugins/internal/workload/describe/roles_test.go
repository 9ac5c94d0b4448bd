package describe

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/workload"
)

const (
	as           = v1alpha1.RoleKey + "="
	inGroupsOf   = v1alpha1.GroupSizeAnnotation + ": "
	eachGroupIn  = v1alpha1.GroupTopologyAnnotation + ": "
	topologyOnly = v1alpha1.TopologyRolesAnnotation + ": "
	atIndex      = batchv1.JobCompletionIndexAnnotation + ": "
)

// roleSummary words each role as name:minimum/keep, and then what is not as usual.
func roleSummary(spec Description) (text string) {
	for _, r := range spec.Roles {
		text += fmt.Sprintf(" %s:%d/%d", r.Name, r.Minimum, r.Keep)
		if r.GroupSize > 0 {
			text += fmt.Sprintf(",by%d", r.GroupSize)
		}
		if r.GroupTopology != "" {
			text += "@" + r.GroupTopology
		}
		if r.Anywhere {
			text += ",anywhere"
		}
		if r.Later {
			text += ",later"
		}
		if r.Template != nil {
			text += fmt.Sprintf("(%d GPUs)", r.Template.Request.Accelerators())
		}
	}
	if spec.RequiredTopology != "" {
		text += " in " + spec.RequiredTopology
	}
	return text
}

type gangTests map[string]struct {
	objects
	want string
}

func (tests gangTests) run(t *testing.T) {
	t.Helper()
	for name, test := range tests {
		key, spec, err := test.describe()
		if got := summary(key, spec) + roleSummary(spec); err != nil || got != test.want {
			t.Errorf("%s:\n got %q (%v)\nwant %q", name, got, err, test.want)
		}
	}
}

// refusals checks for each phrase that its gang waits with that reason, and says it.
func refusals(t *testing.T, reason v1alpha1.Reason, tests map[string]objects) {
	t.Helper()
	for want, test := range tests {
		if _, spec, err := test.describe(); err != nil || spec.Problem.Reason != reason || !strings.Contains(spec.Problem.Message, want) {
			t.Errorf("got %+v (%v), want %s with %q", spec.Problem, err, reason, want)
		}
	}
}

func bound(p *corev1.Pod) { p.Spec.NodeName = "node" }

func parallel(s *appsv1.StatefulSet) { s.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }

// serving is a labelled gang of two Deployments' worth of pods.
func serving(traits ...string) objects {
	return objects{
		aReplicaSet("p", 4), aReplicaSet("d", 6),
		aPod("p-a", slices.Concat(traits, []string{inGang, "ReplicaSet/p", as + "prefill"})...),
		aPod("d-a", slices.Concat(traits, []string{inGang, "ReplicaSet/d", v1alpha1.RoleKey + ":  Decode "})...),
	}
}

func aSetOf(replicas int32, traits ...string) objects {
	return objects{aReplicaSet("r", replicas, traits...), aPod("p", "ReplicaSet/r")}
}

func TestRolesAndGroups(t *testing.T) {
	gangTests{
		"roles that nothing is about are left out": {serving(atLeast + "3"), "gang-g min=3 keep=10"},
		"a minimum for each role":                  {serving(atLeast + "prefill=1,decode=50%"), "gang-g min=4 keep=10 decode:3/6 prefill:1/4"},
		"a role that is not named needs none":      {serving(atLeast + "decode=all"), "gang-g min=6 keep=10 decode:6/6 prefill:0/4"},
		"a plain size is for each role":            {serving(inGroupsOf + "2"), "gang-g min=4 keep=10 decode:2/6,by2 prefill:2/4,by2"},
		"a plain minimum is met by any role":       {serving(inGroupsOf+"2", atLeast+"6"), "gang-g min=6 keep=10 decode:0/6,by2 prefill:0/4,by2"},
		"topology for some roles": {
			serving(inGroupsOf+"2", eachGroupIn+"rack", topologyOnly+"decode"), "gang-g min=4 keep=10 decode:2/6,by2@rack prefill:2/4,by2,anywhere",
		},
		"one group by default":         {aSetOf(12, inGroupsOf+"4"), "replicaset-r min=4 keep=12 :4/12,by4"},
		"a percentage in whole groups": {aSetOf(12, inGroupsOf+"4", atLeast+"40%"), "replicaset-r min=8 keep=12 :8/12,by4"},
		"a service scaled to an odd size": {
			objects{aReplicaSet("r", 10, inGroupsOf+"4", atLeast+"all"), with(aPod("p", "ReplicaSet/r"), bound)}, "replicaset-r min=8 keep=10 :8/10,by4",
		},
		"an ordered StatefulSet": {
			objects{aStatefulSet("s", 4, inGroupsOf+"2"), aPod("s-0", "StatefulSet/s")}, "statefulset-s min=2 keep=4 ahead :2/4,by2,later",
		},
		"an ordered StatefulSet with a role of its own": {objects{
			aStatefulSet("s", 3), aJob("j", 1, 1), aPod("s-0", inGang, "StatefulSet/s", as+"ps", atLeast+"ps=all,chief=1"), aPod("c", inGang, "Job/j", as+"chief"),
		}, "gang-g min=4 keep=4 ahead chief:1/1 ps:3/3,later"},
		"a Job's tail need not be a group": {objects{
			with(aJob("j", 4, 5, inGroupsOf+"4", atLeast+"4"), func(j *batchv1.Job) { j.Status.Succeeded = 4 }), aPod("p", "Job/j"),
		}, "job-j min=1 keep=1 :1/1,by4"},
		"a role that has succeeded": {objects{
			aSuccess("a", inGang, v1alpha1.RoleKey+": prepare"), aPod("p", inGang, as+"train", atLeast+"prepare=1,train=2"),
		}, "gang-g min=2 keep=0 prepare:0/0 train:2/0"},
		"roles in a PodGroup": {
			objects{aPodGroup("g", 5, atLeast+"decode=3"), aPod("p", inGroup, as+"decode")}, "podgroup-g min=5 keep=0 decode:3/0",
		},
	}.run(t)
}

func TestAGangWaitsForARoleThatMayStillCome(t *testing.T) {
	_, spec, err := serving(atLeast + "prefill=1,decoder=all").describe()
	const want = `no pod has the role "decoder": the gang's roles are "decode", "prefill"`
	if err != nil || spec.Problem.Reason != "" || !strings.Contains(spec.MembersNote, want) || !strings.Contains(roleSummary(spec), " decoder:1/0") {
		t.Errorf("the roles are%s, with the note %q and the problem %+v (%v)", roleSummary(spec), spec.MembersNote, spec.Problem, err)
	}
}

func TestRolesAndGroupsThatAreRefused(t *testing.T) {
	refusals(t, v1alpha1.InvalidSpec, map[string]objects{
		`no pod has the role "decode": give its pods the label`:      aSetOf(1, atLeast+"decode=1"),
		"minimum of 6 for the gang does not divide into groups of 4": aSetOf(12, inGroupsOf+"4", atLeast+"6"),
		"the gang has 10 pods, which do not divide into groups of 4": aSetOf(10, inGroupsOf+"4", atLeast+"all"),
		`minimum of 3 for the role "decode" does not divide`:         serving(inGroupsOf+"decode=2", atLeast+"decode=3"),
		"minimum of 5 for the gang does not divide":                  serving(inGroupsOf+"2", atLeast+"5"),
		`spec.minMember: "5", and`:                                   {aPodGroup("g", 5, inGroupsOf+"2"), aPod("p", inGroup)},
		"nothing says how large a group is":                          aSetOf(4, eachGroupIn+"rack"),
		`how many pods the role "decode" will have: give a number`:   {aPod("p", inGang, as+"decode", atLeast+"decode=all")},
		`muster.dev/role: "a b", which must be a name`:               {aPod("p", inGang, v1alpha1.RoleKey+": a b", inGroupsOf+"2")},
		`muster.dev/group-size: "2", but is in no gang`:              {aPod("p", inGroupsOf+"2")},
		`muster.dev/min-member: "decode=1", but is in no gang`:       {aPod("p", atLeast+"decode=1")},
		`Pods "s-0" and "t-0" have the same role and index, so their`: {
			with(aStatefulSet("s", 2), parallel), with(aStatefulSet("t", 2), parallel),
			aPod("s-0", inGang, "StatefulSet/s", inGroupsOf+"2"), aPod("t-0", inGang, "StatefulSet/t"),
		},
	})
	refusals(t, v1alpha1.WaitingForMembers, map[string]objects{
		`topology-roles: "decoder", but no pod has the role "decoder"`: serving(atLeast+"2", topologyOnly+"decoder"),
		`how many pods CloneSet "c" wants: it has none`:                {aPod("p", "CloneSet/c", atLeast+"all")},
	})
}

func aScale(replicas int32) *autoscalingv1.Scale {
	return &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
}

func aQueue(name string) *v1alpha1.Queue {
	return &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func TestOtherOwners(t *testing.T) {
	revision := func(name string, replicas int32, n string) *appsv1.ReplicaSet {
		return aReplicaSet(name, replicas, "Rollout/r", rolloutRevision+": "+n, rolloutReplicas+": 4", atLeast+"all")
	}
	kruise := func(p *corev1.Pod) { p.OwnerReferences[0].APIVersion = "apps.kruise.io/v1beta1" }
	gangTests{
		"a percentage of the scale":  {objects{aScale(3), aPod("p", "CloneSet/c", atLeast+"all")}, "cloneset-c min=3 keep=3"},
		"more pods than it has said": {objects{aScale(1), aPod("p", "CloneSet/c", atLeast+"all"), aPod("q", "CloneSet/c", atLeast+"all")}, "cloneset-c min=2 keep=1"},
		"a number needs no scale":    {objects{aPod("p", "CloneSet/c", atLeast+"3")}, "cloneset-c min=3 keep=1"},
		"a minimum of 1 is no gang":  {objects{aPod("p", "CloneSet/c", atLeast+"1")}, "pod-p min=1 keep=0"},
		"a namesake of a known kind": {
			objects{aScale(2), with(aPod("p", "StatefulSet/s", atLeast+"all"), kruise)}, "statefulset.apps.kruise.io-s min=2 keep=2",
		},
		"a canary joins the stable pods": {objects{
			revision("stable", 4, "9"), revision("canary", 1, "10"), with(aPod("a", "ReplicaSet/stable"), bound), aPod("b", "ReplicaSet/canary"),
		}, "rollout-r min=4 keep=4 revision=canary ahead"},
		"a canary that was aborted": {objects{
			revision("stable", 4, "9"), revision("canary", 0, "10"), aPod("a", "ReplicaSet/stable"),
		}, "rollout-r min=4 keep=4 revision=stable"},

		"Kueue's label":        {append(aSetOf(1, kueueLabel+"=q"), aQueue("q"), aNamespace(inQueue+"n")), "replicaset-r min=1 keep=1 queue=q"},
		"an annotation before": {objects{aQueue("q"), aJob("j", 1, 1, kueueLabel+"=q"), aPod("p", "Job/j", inQueue+"r")}, "job-j min=1 keep=1 queue=r"},
	}.run(t)
}

func TestKueuesLabelWithoutItsQueueGetsAWarning(t *testing.T) {
	_, spec, err := append(aSetOf(1, kueueLabel+"=q"), aNamespace(inQueue+"n")).describe()
	const want = `ReplicaSet "r" has kueue.x-k8s.io/queue-name: "q", but there is no Queue of that name, so gang "replicaset-r" is in queue "n"`
	if err != nil || spec.Queue != "n" || spec.Problem.Reason != "" || !strings.HasPrefix(spec.Warning, want) || !slices.Contains(spec.Reads, workload.QueueName("q")) {
		t.Errorf("the gang is in %q and reads %q, with the warning %q and the problem %+v (%v)", spec.Queue, spec.Reads, spec.Warning, spec.Problem, err)
	}
}

// places words each pod's as role#index, with a star if it leads.
func (all objects) places(t *testing.T) string {
	t.Helper()
	w, err := all.world()
	if err != nil {
		t.Fatal(err)
	}
	var places []string
	for _, pod := range w.members {
		place := w.Locate(pod, cluster.GangKey{})
		text := place.Role
		if place.Indexed {
			text += fmt.Sprint("#", place.Index)
		}
		if place.Leads {
			text += "*"
		}
		places = append(places, text)
	}
	return strings.Join(places, " ")
}

func TestIndexes(t *testing.T) {
	fromFive := func(s *appsv1.StatefulSet) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 5} }
	got := objects{
		with(aStatefulSet("s", 3), fromFive), aPod("s-6", "StatefulSet/s", as+"A"), aPod("s-4", "StatefulSet/s", as+"below"),
		aPod("j", "Job/j", atIndex+"3"), aPod("k", "Job/j", atIndex+"-1", as+"bad"), aPod("r-1", "ReplicaSet/r", as+"none"),
		aJob("w-2", 4, 8), aPod("w", "Job/w-2", inJobSet, jobSetKeys+"replicatedjob-name=w", jobSetKeys+"job-index=2", atIndex+"5"),
	}.places(t)
	if want := "a#1 below #3 bad none w#9"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
