package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

var (
	firstTrialSeed = flag.Uint64("trials.seed", 1, "the first seed of TestRandomWorkloadsDoWhatTheirTrialsSay")
	trialSeeds     = flag.Uint64("trials.seeds", 3, "how many seeds it plays")
)

// candidate is a random workload. Pods in a PodGroup stay, to be in the way of later ones. An owner is deleted once it
// has been compared: it would replace its victims, and their replacements' evictions are no part of any trial.
type candidate struct {
	*workload
	// owner has the PodGroup, or what controls the pods.
	owner, pods string
	count       int
	// held, if any, is the owner with a minimum that it cannot reach. Its surplus then exists when its minimum starts.
	held string
}

type gambler struct {
	*testCluster
	*rand.Rand
	// priorities has one for each workload. Among victims of one priority the choice would change with the time.
	priorities []int
}

func oneOf[T any](g *gambler, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *gambler) options(step int) []workloadOption {
	options := []workloadOption{in(oneOf(g, "a", "a", "b", "b", "strict", "strict")), gpus(oneOf[int64](g, 2, 4, 4, 8, 8)), priority(int32(g.priorities[step]))}
	switch g.IntN(10) {
	case 0, 1:
		return append(options, inOneRack())
	case 2:
		return append(options, selecting(model("").key, oneOf(g, "h100", "a100")))
	case 3:
		return append(options, annotation(v1alpha1.PreemptibleAnnotation, "false"))
	case 4:
		return append(options, politePriority(int32(g.priorities[step])))
	}
	return options
}

func (g *gambler) yaml(object metav1.Object) string {
	text, err := yaml.Marshal(object)
	g.Must(err)
	return string(text)
}

func (g *gambler) candidate(step int) *candidate {
	name, kind, minimum := fmt.Sprint("w", step), oneOf(g, "Pod", "Pod", "Pod", "Pod", "Job", "Deployment"), oneOf(g, 1, 1, 2, 2, 3, 4)
	options, count := g.options(step), minimum+oneOf(g, 0, 0, 1, 2)
	if kind == "Pod" {
		return g.grouped(name, minimum, count, options)
	}
	// An owner is no victim, and so may have another's priority.
	w, b := g.draft(kind, name, append(options, priority(int32(g.priorities[g.IntN(step+1)]))))
	owner := func(minimum int) string {
		minMember(minimum)(b)
		meta, replicas := b.meta(name), int32(count)
		if kind == "Job" {
			return "apiVersion: batch/v1\nkind: Job\n" + g.yaml(&batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Parallelism: &replicas, Template: b.template}})
		}
		spec := appsv1.DeploymentSpec{Replicas: &replicas, Selector: selectorOf(name), Template: b.template}
		return "apiVersion: apps/v1\nkind: Deployment\n" + g.yaml(&appsv1.Deployment{ObjectMeta: meta, Spec: spec})
	}
	made := &candidate{workload: w, count: count, owner: owner(minimum)}
	if count > minimum {
		made.held = owner(count + 1)
	}
	return made
}

func (g *gambler) grouped(name string, minimum, count int, options []workloadOption) *candidate {
	options = append(options, memberOfGroup(name))
	w, b := g.draft("Pod", name, options)
	group := &coscheduling.PodGroup{ObjectMeta: b.meta(name), Spec: coscheduling.PodGroupSpec{MinMember: int32(minimum)}}
	hasRoles := minimum > 1 && g.IntN(3) == 0
	if hasRoles {
		group.Annotations[v1alpha1.MinMemberAnnotation] = fmt.Sprint("head=1,worker=", minimum-1)
	}
	made := &candidate{workload: w, count: count, owner: "apiVersion: scheduling.x-k8s.io/v1alpha1\nkind: PodGroup\n" + g.yaml(group)}
	for i := range count {
		pod := (&blueprint{namespace: b.namespace, template: *b.template.DeepCopy()}).pod(fmt.Sprint(name, "-", i))
		if hasRoles {
			pod.Labels[v1alpha1.RoleKey] = "worker"
		}
		if hasRoles && i == 0 {
			pod.Labels[v1alpha1.RoleKey], pod.Spec.Containers[0].Resources = "head", corev1.ResourceRequirements{Limits: resourceList(gpus(1))}
		}
		made.pods += "apiVersion: v1\nkind: Pod\n" + g.yaml(pod) + "---\n"
	}
	return made
}

// submit lets the scheduler see all pods before any may start, as a trial does.
func (g *gambler) submit(made *candidate) {
	if first := cmp.Or(made.pods, made.held); first != "" {
		g.Add(manifest(first))
		g.Gang(made.workload, func(s visibilityv1alpha1.GangStatus) bool { return int(s.Members) == made.count })
	}
	g.Add(manifest(made.owner))
}

// atRest fails while the scheduler has yet to see a change, or to act on one.
func (g *gambler) atRest() error {
	members, bound := map[string]int32{}, map[string]int32{}
	for _, pod := range g.everyPod() {
		if !isLive(pod) {
			return fmt.Errorf("pod %s is still there", pod.Name)
		}
		if members[pod.Labels[workloadLabel]]++; isBound(pod) {
			bound[pod.Labels[workloadLabel]]++
		}
	}
	gangs := g.Gangs()
	if len(gangs) != len(members) {
		return fmt.Errorf("there are %d gangs, but the pods are of %v", len(gangs), members)
	}
	for _, gang := range gangs {
		_, name, _ := strings.Cut(gang.Name, "-")
		if gang.Status.Members != members[name] || gang.Status.Bound != bound[name] {
			return fmt.Errorf("%s has %d of %d pods bound, but its status is %+v", gang.Name, bound[name], members[name], gang.Status)
		}
		if bound[name] == members[name] {
			continue
		}
		trial, err := g.postTrial(visibilityv1alpha1.TrialSpec{Gang: gang.Name})
		if err != nil {
			return err
		} else if trial.Gangs[0].Status.Bound != bound[name] {
			return fmt.Errorf("%s has %d pods bound, but its trial says %+v", gang.Name, bound[name], trial.Gangs)
		}
	}
	return nil
}

// evictedAsForeseen takes how many evictions there were before the workload was submitted.
func (g *gambler) evictedAsForeseen(before int, tried visibilityv1alpha1.TrialGang) error {
	got, want := map[string]int32{}, map[string]int32{}
	for _, step := range g.Steps(podEvicted)[before:] {
		got["podgroup-"+step.Pod.Labels[workloadLabel]]++
	}
	for _, victim := range tried.Victims {
		want[victim.Gang] += victim.Pods
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("%s has evicted %v, but the trial said %v", tried.Name, got, want)
	}
	return nil
}

func (g *gambler) play(step int) visibilityv1alpha1.Outcome {
	made := g.candidate(step)
	g.NextSecond()
	g.Eventually(g.atRest)
	tried, before := g.Foresees(made.pods + made.owner).Gangs[0], len(g.Steps(podEvicted))
	g.t.Logf("%s of %d pods in %s: %s %s, on %v, with %d victims", tried.Name, made.count, tried.Status.Queue, tried.Outcome, tried.Status.Reason, tried.Nodes, len(tried.Victims))
	g.submit(made)
	g.Eventually(func() error {
		return cmp.Or(g.atRest(), g.AsForeseen(made.workload, tried), g.InPoolsAsForeseen(made.workload, tried), g.evictedAsForeseen(before, tried))
	})
	g.makeRoom(made, tried)
	return tried.Outcome
}

// makeRoom keeps the line short, and lets some work end.
func (g *gambler) makeRoom(made *candidate, tried visibilityv1alpha1.TrialGang) {
	switch {
	case made.Kind != "Pod":
		g.Delete(made.workload)
	case tried.Outcome == visibilityv1alpha1.Never || g.IntN(6) == 0:
		g.DeletePod(g.PodsOf(made.workload)...)
	default:
		return
	}
	g.Has(made.workload, 0)
}

func TestRandomWorkloadsDoWhatTheirTrialsSay(t *testing.T) {
	t.Parallel()
	const steps = 16
	outcomes := make(chan visibilityv1alpha1.Outcome, steps**trialSeeds)
	t.Cleanup(func() {
		close(outcomes)
		seen := sets.New[visibilityv1alpha1.Outcome]()
		for outcome := range outcomes {
			seen.Insert(outcome)
		}
		if *trialSeeds > 1 && len(seen) < 4 {
			t.Errorf("the seeds have come only to the outcomes %v", sets.List(seen))
		}
	})
	for seed := *firstTrialSeed; seed < *firstTrialSeed+*trialSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			in := func(pool, rack string) fixture { return nodes(2, gpus(8), model(pool), label(rackLabel, rack)) }
			c := cluster(t, withAPIService(), operatorCRD(), in("h100", "r1"), in("h100", "r2"), in("a100", "r3"),
				queue("a", listing("h100", guaranteed(gpus(16)), limit(gpus(24))), listing("a100")),
				queue("b", listing("a100", guaranteed(gpus(8))), listing("h100", guaranteed(gpus(8))), limit(gpus(28))),
				queue("strict", strictFIFO(), listing("a100", guaranteed(gpus(8))), listing("h100"), limit(gpus(20))))
			g := &gambler{testCluster: c, Rand: rand.New(rand.NewPCG(seed, 0))}
			g.priorities = g.Perm(steps)
			for step := range steps {
				outcomes <- g.play(step)
			}
		})
	}
}
