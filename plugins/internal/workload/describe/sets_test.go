package describe

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/operator"
)

const jobSetKeys = "jobset.sigs.k8s.io/"

// anObject takes the spec and the status in YAML, in which GPU and CPU stand for two pod templates.
func anObject(kind, name, fields string, traits ...string) *operator.Object {
	data, err := yaml.YAMLToJSON([]byte(strings.NewReplacer(
		"GPU", "{spec: {containers: [{name: c, resources: {limits: {nvidia.com/gpu: 8}}}]}}",
		"CPU", "{spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}").Replace(fields)))
	if err != nil {
		panic(err)
	}
	return testKinds.Of(&metav1.OwnerReference{APIVersion: versions[kind], Kind: kind}).Read(new(meta(name, traits...)), data)
}

// aGroup is a LeaderWorkerSet of size 3, and the leader of its second group.
func aGroup(spec, workers string, leader []string, traits ...string) objects {
	return objects{
		anObject("LeaderWorkerSet", "m", fmt.Sprintf("spec: {%s leaderWorkerTemplate: {size: 3, leaderTemplate: CPU, workerTemplate: %s}}", spec, workers), traits...),
		aStatefulSet("m", 2, "LeaderWorkerSet/m"), inGroupOne("m-1", append(leader, "StatefulSet/m")...),
	}
}

func inGroupOne(name string, traits ...string) *corev1.Pod {
	return aPod(name, append(traits, operator.LWSName+"=m", operator.LWSGroupIndex+"=1", operator.LWSSize+": 3")...)
}

func workersOf(leader string) *appsv1.StatefulSet {
	return with(aStatefulSet("m-1", 2, "Pod/"+leader), func(s *appsv1.StatefulSet) { s.UID = "workers" })
}

const leaderReady = "startupPolicy: LeaderReady,"

func TestLeaderWorkerSets(t *testing.T) {
	const group, hour = "leaderworkerset-m-1 ", v1alpha1.ExpectedRuntimeAnnotation + ": 1h"
	queued := "{metadata: {annotations: {muster.dev/queue: small}}, spec: {containers: [{name: c}]}}"
	gangTests{
		"workers that come at once":  {aGroup("", "GPU", nil, inQueue+"q"), group + "min=3 keep=3 queue=q leader:1/1 worker:2/2"},
		"workers that come later":    {aGroup(leaderReady, "GPU", nil), group + "min=3 keep=3 ahead leader:1/1 worker:2/2,later(8 GPUs)"},
		"workers that are under way": {append(aGroup(leaderReady, "GPU", nil), workersOf("m-1")), group + "min=3 keep=3 leader:1/1 worker:2/2"},
		"a lower minimum":            {aGroup("", "GPU", nil, atLeast+"2"), group + "min=2 keep=3 leader:1/1 worker:1/2"},
		"groups leave the leader out": {
			aGroup("", "GPU", nil, inGroupsOf+"2", eachGroupIn+"rack"), group + "min=3 keep=3 leader:1/1 worker:2/2,by2@rack",
		},
		"exclusive topology": {
			aGroup("", "GPU", []string{operator.LWSExclusive + ": rack"}), group + "min=3 keep=3 ahead leader:1/1 worker:2/2,later(8 GPUs) in rack",
		},
		"a queue on the workers' template": {aGroup(leaderReady, queued, nil), group + "min=3 keep=3 queue=small ahead leader:1/1 worker:2/2,later(0 GPUs)"},
		"an old worker neither counts nor disagrees": {append(aGroup(leaderReady, "GPU", []string{v1alpha1.ExpectedRuntimeAnnotation + ": 2h"}),
			workersOf("old"), with(inGroupOne("m-1-1", "StatefulSet/workers", hour), bound),
		), group + "min=4 keep=3 runtime=2h0m0s leader:1/1 worker:3/2"},
	}.run(t)

	disagreeing := aGroup("", "GPU", nil)
	disagreeing[0] = anObject("LeaderWorkerSet", "m", "spec: {leaderWorkerTemplate: {size: 3, workerTemplate: "+queued+
		", leaderTemplate: {metadata: {annotations: {muster.dev/queue: big}}}}}")
	refusals(t, v1alpha1.InvalidSpec, map[string]objects{
		`"big", but the worker template of LeaderWorkerSet "m" has muster.dev/queue: "small"`: disagreeing,
		`no pod has the role "workers": the gang's roles are "leader", "worker"`:              aGroup("", "GPU", nil, atLeast+"workers=2"),
		`LeaderWorkerSet "m" cannot be read: a pod template asks for "1e999999999", which must`: aGroup("",
			`{spec: {containers: [{resources: {limits: {cpu: "1e999999999"}}}]}}`, nil),
	})
	refusals(t, v1alpha1.WaitingForMembers, map[string]objects{
		`LeaderWorkerSet "m", is not known yet`: append(aGroup("", "GPU", nil)[1:], anObject("LeaderWorkerSet", "other", "{}")),
	})
}

func TestALabelNumbersTheGroupsOfALeaderWorkerSetThrough(t *testing.T) {
	pods := func(traits ...string) objects {
		return append(aGroup("", "GPU", traits), inGroupOne("m-1-1", traits...), inGroupOne("m-1-2", traits...))
	}
	if got, want := pods().places(t)+", "+pods(inGang).places(t), "leader#0* worker#0 worker#1, leader#1* worker#2 worker#3"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The core takes a spec that differs for news, and tries the gang again.
func TestTemplatesAreTheSameEachTime(t *testing.T) {
	w, err := aGroup(leaderReady, "{spec: {containers: [{resources: {limits: {a.io/x: 1, b.io/y: 1, c.io/z: 1}}}]}}", nil).world()
	if err != nil {
		t.Fatal(err)
	}
	first := w.gangs()
	for range 10 {
		if diff := cmp.Diff(first, w.gangs(), cmp.AllowUnexported(resource.Quantity{})); diff != "" {
			t.Fatal(diff)
		}
	}
}

func replicated(name string, jobs, pods int, template, more string) string {
	return fmt.Sprintf("{name: %s, replicas: %d, %s template: {spec: {parallelism: %[4]d, completions: %[4]d, template: %s}}}", name, jobs, more, pods, template)
}

func aJobSet(fields string, jobs []string, traits ...string) *operator.Object {
	return anObject("JobSet", "s", fmt.Sprintf("{%s spec: {replicatedJobs: [%s]}}", fields, strings.Join(jobs, ", ")), traits...)
}

// jobOfSet returns a Job and its first pod. The traits are for both.
func jobOfSet(role string, index int, pods int32, traits ...string) objects {
	name := fmt.Sprint(role, "-", index)
	traits = append(traits, inJobSet, operator.JobSetUID+"=s", operator.JobSetReplicatedJob+"="+role, fmt.Sprint(jobSetKeys, "job-index=", index))
	return objects{
		aJob(name, pods, pods, append(slices.Clone(traits), "JobSet/s")...),
		aPod(name+"-0", append(slices.Clone(traits), "Job/"+name, atIndex+"0")...),
	}
}

func completed(job objects) objects {
	job[0].(*batchv1.Job).Status.Succeeded = 1
	return job[:1]
}

func TestJobSets(t *testing.T) {
	const exclusive, second = operator.JobSetExclusive + ": rack", operator.JobSetAttempt + "=1"
	workers := []string{replicated("w", 2, 2, "GPU", "")}
	after := func(status string) []string {
		return []string{replicated("i", 1, 1, "CPU", ""), replicated("w", 2, 2, "GPU", "dependsOn: [{name: i, status: "+status+"}],")}
	}
	join := func(set *operator.Object, jobs ...objects) objects { return append(slices.Concat(jobs...), set) }
	elsewhere := append(after("Ready")[:1], replicated("w", 1, 2, "{spec: {schedulerName: other}}", ""))
	gangTests{
		"a Job that is missing": {join(aJobSet("", workers, inQueue+"q"), jobOfSet("w", 0, 2)), "jobset-s min=4 keep=4 queue=q w:4/4"},
		"exclusive placement": {
			join(aJobSet("", workers), jobOfSet("w", 0, 2, exclusive), jobOfSet("w", 1, 2, exclusive)), "jobset-s min=4 keep=4 ahead w:4/4,by2@rack,later(0 GPUs)",
		},
		"it waits for the first pod of each Job": {
			join(aJobSet("", workers), jobOfSet("w", 0, 2, exclusive), jobOfSet("w", 1, 2, exclusive)[:1]), "jobset-s min=4 keep=4 w:4/4,by2@rack",
		},
		"each Job is a group":               {join(aJobSet("", workers, eachGroupIn+"rack"), jobOfSet("w", 0, 2)), "jobset-s min=4 keep=4 w:4/4,by2@rack"},
		"Jobs that join the first":          {join(aJobSet("", after("Ready")), jobOfSet("i", 0, 1)), "jobset-s min=5 keep=5 ahead i:1/1 w:4/4,later(8 GPUs)"},
		"a number for the first":            {join(aJobSet("", after("Ready")), jobOfSet("i", 0, 1, atLeast+"1")), "jobset-s min=1 keep=5 i:1/1 w:0/4"},
		"a stage keeps the next one's room": {join(aJobSet("", after("Complete")), jobOfSet("i", 0, 1)), "jobset-s min=1 keep=5 i:1/1 w:0/4"},
		"the next stage": {
			join(aJobSet("", after("Complete")), completed(jobOfSet("i", 0, 1)), jobOfSet("w", 0, 2, atLeast+"4")), "jobset-s min=4 keep=4 i:0/0 w:4/4",
		},
		"a pod of the last attempt does not count": {
			join(aJobSet("status: {restarts: 1},", workers), jobOfSet("w", 0, 2), jobOfSet("w", 1, 2, second)), "jobset-s min=5 keep=4 w:5/4",
		},
		"one that has failed keeps nothing": {
			join(aJobSet("status: {conditions: [{type: Failed, status: 'True'}]},", workers), jobOfSet("w", 0, 2)), "jobset-s min=4 keep=0 w:4/0",
		},
		"Jobs of another scheduler": {join(aJobSet("", elsewhere), jobOfSet("i", 0, 1), jobOfSet("w", 0, 2)[:1]), "jobset-s min=1 keep=1 i:1/1"},
		"a TrainJob's PodGroup counts its initializer too": {append(
			join(aJobSet("", after("Complete"), "TrainJob/t", inQueue+"old"), jobOfSet("i", 0, 1, inGroup)),
			anObject("TrainJob", "t", "{}", inQueue+"q"), aPodGroup("g", 5, "TrainJob/t"),
		), "podgroup-g min=1 keep=5 queue=q i:1/1 w:0/4"},
	}.run(t)
}
