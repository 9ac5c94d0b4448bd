package describe

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
)

const (
	atLeast  = v1alpha1.MinMemberAnnotation + ": "
	inQueue  = v1alpha1.QueueAnnotation + ": "
	ofUser   = v1alpha1.UserAnnotation + ": "
	inGang   = v1alpha1.GangLabel + "=g"
	inGroup  = "scheduling.x-k8s.io/pod-group=g"
	inJobSet = operator.JobSetName + "=s"
	volcano  = "scheduling.volcano.sh/"
	revision = "deployment.kubernetes.io/revision: "
)

// summary leaves out what has its usual value.
func summary(key cluster.GangKey, spec Description) string {
	text := fmt.Sprintf("%s min=%d keep=%d", key.GangName(), spec.Minimum, spec.Keep)
	if spec.Queue != v1alpha1.DefaultQueue {
		text += " queue=" + spec.Queue
	}
	if spec.User != "" {
		text += " user=" + spec.User
	}
	if spec.Runtime > 0 {
		text += " runtime=" + spec.Runtime.String()
	}
	if !spec.Deadline.IsZero() {
		text += " deadline=" + spec.Deadline.Sub(dawn).String()
	}
	if spec.Successors > 0 {
		text += fmt.Sprint(" successors=", spec.Successors)
	}
	if spec.Revision != "" {
		text += " revision=" + spec.Revision
	}
	if spec.CreatesPodsGradually {
		text += " ahead"
	}
	return strings.TrimSpace(text + " " + spec.Problem.Message)
}

func timed(j *batchv1.Job) { j.Spec.ActiveDeadlineSeconds = ptr.To[int64](60) }

// timedFrom is a Job whose minute began that long after dawn.
func timedFrom(start time.Duration) func(*batchv1.Job) {
	return func(j *batchv1.Job) {
		timed(j)
		j.Status.StartTime = &metav1.Time{Time: dawn.Add(start)}
	}
}

func aNativeGroup(edit func(*schedulingv1beta1.PodGroupSpec)) objects {
	group := &schedulingv1beta1.PodGroup{ObjectMeta: meta("g")}
	group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: 3}
	edit(&group.Spec)
	return objects{group, with(aPod("p", inGang), func(p *corev1.Pod) { p.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: ptr.To("g")} })}
}

func TestGangs(t *testing.T) {
	leader := []string{operator.LWSName + "=m", operator.LWSGroupIndex + "=1", operator.LWSSize + ": 3", "StatefulSet/m"}
	for name, test := range map[string]struct {
		objects
		want string
	}{
		"a bare pod":                {objects{aPod("p")}, "pod-p min=1 keep=0"},
		"an unknown kind of owner":  {objects{aPod("p", "Rollout/r")}, "pod-p min=1 keep=0"},
		"the namespace's queue":     {objects{aNamespace(inQueue + "q"), aPod("p")}, "pod-p min=1 keep=0 queue=q"},
		"its own queue comes first": {objects{aNamespace(inQueue + "q"), aPod("p", inQueue+"r")}, "pod-p min=1 keep=0 queue=r"},
		"the owner before the pod":  {objects{aReplicaSet("r", 5, atLeast+"50%"), aPod("p", "ReplicaSet/r", atLeast+"1", inQueue+"q")}, "replicaset-r min=3 keep=5 queue=q"},
		"Volcano's aliases":         {objects{aJob("j", 4, 4, volcano+"group-min-member: 2", volcano+"queue-name: q"), aPod("p", "Job/j")}, "job-j min=2 keep=4 queue=q"},
		"Muster's key before them":  {objects{aJob("j", 4, 4, volcano+"group-min-member: 2", atLeast+"3"), aPod("p", "Job/j")}, "job-j min=3 keep=4"},
		"an ordered StatefulSet":    {objects{aStatefulSet("s", 3, atLeast+"all"), aPod("p", "StatefulSet/s")}, "statefulset-s min=3 keep=3 ahead"},
		"a rollout follows the newest revision": {objects{
			aDeployment("d", 4), aReplicaSet("old", 3, "Deployment/d", revision+"9"), aReplicaSet("new", 2, "Deployment/d", revision+"10"),
			aPod("a", "ReplicaSet/new", atLeast+"2"), aPod("b", "ReplicaSet/old", atLeast+"typo"),
		}, "deployment-d min=2 keep=4 revision=new ahead"},
		"the namespace's user":              {objects{aNamespace(ofUser + "ann"), aPod("p")}, "pod-p min=1 keep=0 user=ann"},
		"its own user comes first":          {objects{aNamespace(ofUser + "ann"), aPod("p", ofUser+" bob ")}, "pod-p min=1 keep=0 user=bob"},
		"the owner's user before the pod's": {objects{aJob("j", 1, 1, ofUser+"ann"), aPod("p", "Job/j", ofUser+"bob")}, "job-j min=1 keep=1 user=ann"},
		"a DaemonSet": {objects{
			&appsv1.DaemonSet{ObjectMeta: meta("d", atLeast+"all"), Status: appsv1.DaemonSetStatus{ObservedGeneration: 1, DesiredNumberScheduled: 6}},
			aPod("p", "DaemonSet/d"),
		}, "daemonset-d min=6 keep=6"},

		"a Job's tail, from its status": {objects{
			with(aJob("j", 4, 5, atLeast+"4"), func(j *batchv1.Job) { j.Status.Succeeded = 4 }), aPod("p", "Job/j"),
		}, "job-j min=1 keep=1"},
		"a Job's tail, ahead of its status": {objects{aJob("j", 3, 3, atLeast+"3"), aSuccess("a", "Job/j"), aPod("p", "Job/j")}, "job-j min=2 keep=2"},
		"indexes that have failed for good": {objects{
			with(aJob("j", 4, 4, atLeast+"4"), func(j *batchv1.Job) { j.Status.FailedIndexes = ptr.To("0-1") }), aPod("p", "Job/j"),
		}, "job-j min=2 keep=2"},
		"a work queue after a success": {objects{
			with(aJob("j", 3, 0, atLeast+"3"), func(j *batchv1.Job) { j.Spec.Completions, j.Status.Succeeded, j.Status.Active = nil, 1, 2 }), aPod("p", "Job/j"),
		}, "job-j min=2 keep=0"},
		"a work queue after a success and a failure": {objects{
			with(aJob("j", 3, 0, atLeast+"3"), func(j *batchv1.Job) { j.Spec.Completions, j.Status.Succeeded, j.Status.Active = nil, 1, 1 }), aPod("p", "Job/j"),
		}, "job-j min=1 keep=0"},
		"a suspended Job":     {objects{with(aJob("j", 2, 2), func(j *batchv1.Job) { j.Spec.Suspend = ptr.To(true) }), aPod("p", "Job/j")}, "job-j min=1 keep=0"},
		"a Job's deadline":    {objects{with(aJob("j", 1, 1), timed), aPod("p", "Job/j")}, "job-j min=1 keep=1 runtime=1m0s"},
		"the stated run time": {objects{with(aJob("j", 1, 1, v1alpha1.ExpectedRuntimeAnnotation+": 9s"), timed), aPod("p", "Job/j")}, "job-j min=1 keep=1 runtime=9s"},

		"a label across Jobs": {objects{
			aJob("j", 1, 1), aJob("k", 2, 2), aPod("a", inGang, "Job/j", atLeast+"3"), aPod("b", inGang, "Job/k", atLeast+" 3"),
		}, "gang-g min=3 keep=3"},
		"a PodGroup before a label": {objects{aPodGroup("g", 4, inQueue+"q"), aPod("p", inGroup, inGang, atLeast+"2")}, "podgroup-g min=4 keep=0 queue=q"},
		"a native PodGroup":         {aNativeGroup(func(*schedulingv1beta1.PodGroupSpec) {}), "podgroup-g min=3 keep=0"},
		"a retry":                   {objects{aPodGroup("g", 2), aSuccess("a", inGroup), with(aPod("p", inGroup), later)}, "podgroup-g min=1 keep=0"},
		"a retry after a shutdown": {objects{
			aPodGroup("g", 2), with(aSuccess("a", inGroup), inAShutdown), with(aPod("p", inGroup), later),
		}, "podgroup-g min=2 keep=0"},
		"a shutdown that a Job takes for a completion": {objects{
			aJob("j", 3, 3, atLeast+"3"), with(aSuccess("a", "Job/j"), inAShutdown), aPod("p", "Job/j"),
		}, "job-j min=2 keep=2"},
		"a fresh run after one that failed": {objects{
			aSuccess("a", inGang), with(aJob("j", 2, 2), func(j *batchv1.Job) { j.CreationTimestamp.Time = dawn.Add(time.Hour) }),
			with(aPod("p", inGang, "Job/j", atLeast+"2"), later),
		}, "gang-g min=2 keep=2"},
		"a head does not stand for its workers": {objects{aPodGroup("g", 5), aStatefulSet("s", 1), aPod("p", inGroup, "StatefulSet/s")}, "podgroup-g min=5 keep=1"},
		"a fresh run": {objects{
			aPodGroup("g", 2), aSuccess("a", inGroup), aSuccess("b", inGroup), with(aPod("p", inGroup), later),
		}, "podgroup-g min=2 keep=0"},

		"a leader whose workers are due": {objects{aStatefulSet("m", 2), aPod("m-1", leader...)}, "leaderworkerset-m-1 min=3 keep=3"},
		"a leader that starts first":     {objects{aStatefulSet("m", 2), aPod("m-1", append(leader, operator.LWSExclusive+": rack")...)}, "leaderworkerset-m-1 min=3 keep=3 ahead"},
		"a group that is scaled away":    {objects{aStatefulSet("m", 1), aPod("m-1", leader...)}, "leaderworkerset-m-1 min=3 keep=0"},
		"a JobSet's newest attempt": {objects{
			aJob("old", 9, 9, inJobSet), aJob("j", 1, 1, inJobSet, operator.JobSetAttempt+"=1"), aJob("k", 2, 2, inJobSet, operator.JobSetAttempt+"=1"), aPod("p", inJobSet, "Job/j"),
		}, "jobset-s min=3 keep=3"},
		"a JobSet's second stage": {objects{
			aJob("j", 1, 1, inJobSet, atLeast+"1"), aSuccess("a", inJobSet, "Job/j"), aJob("k", 4, 4, inJobSet, atLeast+"3"), aPod("p", inJobSet, "Job/k"),
		}, "jobset-s min=3 keep=4"},
		"a stage that joins another": {objects{
			aJob("j", 1, 1, inJobSet, atLeast+"1"), aJob("k", 4, 4, inJobSet, atLeast+"5"), aPod("p", inJobSet, "Job/k"),
		}, "jobset-s min=5 keep=5"},
		"a number that includes a completed Job": {objects{
			aJob("j", 1, 1, inJobSet, atLeast+"5"), aSuccess("a", inJobSet, "Job/j"), aJob("k", 4, 4, inJobSet, atLeast+"5"), aPod("p", inJobSet, "Job/k"),
		}, "jobset-s min=4 keep=4"},
		"a stage's pod before its Job": {objects{
			aJob("j", 1, 1, inJobSet, atLeast+"1", operator.JobSetGlobalReplicas+"=2"), aPod("p", inJobSet, "Job/k"),
		}, "jobset-s min=2 keep=1"},
		"a JobSet with deadlines": {objects{
			with(aJob("j", 1, 1, inJobSet), timed), with(aJob("k", 1, 1, inJobSet), timed), aPod("p", inJobSet, "Job/j"),
		}, "jobset-s min=2 keep=2 runtime=1m0s"},
		"a JobSet ends with its last Job": {objects{
			with(aJob("j", 1, 1, inJobSet), timedFrom(time.Second)), with(aJob("k", 1, 3, inJobSet), timedFrom(0)), aPod("p", inJobSet, "Job/j"),
		}, "jobset-s min=2 keep=2 runtime=1m0s deadline=1m1s successors=2"},
		"a PodGroup ends with its Job": {objects{
			aPodGroup("g", 1), with(aJob("j", 1, 2), timedFrom(0)), aPod("p", inGroup, "Job/j"),
		}, "podgroup-g min=1 keep=1 runtime=1m0s deadline=1m0s successors=1"},
		"a bare pod outlasts the Job beside it": {objects{
			aPodGroup("g", 2), with(aJob("j", 1, 1), timedFrom(0)), aPod("p", inGroup, "Job/j"), aPod("q", inGroup),
		}, "podgroup-g min=2 keep=1"},
		"a JobSet with one open end": {objects{
			with(aJob("j", 1, 1, inJobSet), timedFrom(0)), aJob("k", 1, 1, inJobSet), aPod("p", inJobSet, "Job/j"),
		}, "jobset-s min=2 keep=2"},
	} {
		if key, spec, err := test.describe(); err != nil || summary(key, spec) != test.want {
			t.Errorf("%s: got %q (%v), want %q", name, summary(key, spec), err, test.want)
		}
	}
}

func TestCountingIndexes(t *testing.T) {
	for list, want := range map[string]int{"": 0, "3": 1, "1,3-5": 4, "5-3": 0, "x,2": 1} {
		if got := countIndexes(list); got != want {
			t.Errorf("%q has %d indexes, want %d", list, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for reason, tests := range map[v1alpha1.Reason]map[string]objects{
		v1alpha1.InvalidSpec: {
			`Job "j" has muster.dev/min-member: "many"`:       {aJob("j", 2, 2, atLeast+"many"), aPod("p", "Job/j", atLeast+"2")},
			`Namespace "ns" has muster.dev/queue: "Team A"`:   {aNamespace(inQueue + "Team A"), aPod("p")},
			`Pod "p" has muster.dev/user: " ", which must be`: {aPod("p", ofUser+" ")},
			`"ann", but Pod "b" has muster.dev/user: "bob"`:   {aPod("a", inGang, atLeast+"2", ofUser+"ann"), aPod("b", inGang, ofUser+"bob")},
			`muster.dev/expected-runtime: "90"`:               {aPod("p", v1alpha1.ExpectedRuntimeAnnotation+": 90")},
			`muster.dev/topology-required: "rack=a"`:          {aPod("p", v1alpha1.TopologyRequiredAnnotation+": rack=a")},
			`"2", but is in no gang`:                          {aPod("p", atLeast+"2")},
			`"2", but Pod "b" has muster.dev/min-member: "3`:  {aPod("a", inGang, atLeast+"2"), aPod("b", inGang, atLeast+"3")},
			"but no annotation muster.dev/min-member":         {aPod("p", inGang)},
			"give a number":                         {aPod("p", inGang, atLeast+"all")},
			`scheduling.k8s.io/group-name: "v"`:     {aPod("p", "scheduling.k8s.io/group-name: v")},
			`pod-group.scheduling.sigs.k8s.io: "v"`: {aPod("p", "pod-group.scheduling.sigs.k8s.io=v")},
			"but the largest is 100000":             {aPodGroup("g", cluster.MaxMinimum+1), aPod("p", inGroup)},
			operator.LWSSize + `: "all"`:            {aPod("m-0", operator.LWSName+"=m", operator.LWSGroupIndex+"=0", operator.LWSSize+": all")},
			`spec.schedulerName: "y"`: {
				with(aPod("a", inGang, atLeast+"2"), func(p *corev1.Pod) { p.Spec.SchedulerName = "x" }),
				with(aPod("b", inGang), func(p *corev1.Pod) { p.Spec.SchedulerName = "y" }),
			},
			"spec.resourceClaims": aNativeGroup(func(s *schedulingv1beta1.PodGroupSpec) {
				s.ResourceClaims = make([]schedulingv1beta1.PodGroupResourceClaim, 1)
			}),
			`spec.priorityClassName to "high"`: aNativeGroup(func(s *schedulingv1beta1.PodGroupSpec) { s.PriorityClassName = "high" }),
		},
		v1alpha1.WaitingForMembers: {
			`job "j", is not known yet`: {aPod("p", "Job/j")},
			`job "k", is not known yet`: {with(aJob("k", 1, 1), func(j *batchv1.Job) { j.UID = "recreated" }), aPod("p", "Job/k")},
			"spec.parentCompositePodGroupName, but the cluster does not serve": aNativeGroup(func(s *schedulingv1beta1.PodGroupSpec) {
				s.ParentCompositePodGroupName = ptr.To("c")
			}),
			`PodGroup "g"`: {aPod("p", inGroup)},
		},
	} {
		for want, test := range tests {
			if _, spec, err := test.describe(); err != nil || spec.Problem.Reason != reason || !strings.Contains(spec.Problem.Message, want) {
				t.Errorf("got %+v (%v), want %s with %q", spec.Problem, err, reason, want)
			}
		}
	}
}
