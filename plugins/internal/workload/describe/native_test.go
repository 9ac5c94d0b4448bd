package describe

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"

	"muster.dev/muster/apis/v1alpha1"
)

func optionally(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// aComposite is no gang if it needs no children.
func aComposite(name, parent string, needs int32, topology string, traits ...string) objects {
	c := &schedulingv1alpha3.CompositePodGroup{ObjectMeta: meta(name, traits...)}
	if c.Spec.ParentCompositePodGroupName = optionally(parent); needs > 0 {
		c.Spec.SchedulingPolicy.Gang = &schedulingv1alpha3.CompositeGangSchedulingPolicy{MinGroupCount: needs}
	}
	if topology != "" {
		c.Spec.SchedulingConstraints = &schedulingv1alpha3.CompositePodGroupSchedulingConstraints{Topology: []schedulingv1alpha3.TopologyConstraint{{Key: topology}}}
	}
	return objects{c}
}

// aChild is a PodGroup and one of its pods. It is no gang if it needs no pods.
func aChild(name, parent string, needs int32, topology string, traits ...string) objects {
	group, pod := &schedulingv1beta1.PodGroup{ObjectMeta: meta(name)}, aPod(name+"-pod", traits...)
	if group.Spec.ParentCompositePodGroupName = optionally(parent); needs > 0 {
		group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: needs}
	}
	if topology != "" {
		group.Spec.SchedulingConstraints = &schedulingv1beta1.PodGroupSchedulingConstraints{Topology: []schedulingv1beta1.TopologyConstraint{{Key: topology}}}
	}
	pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &name}
	return objects{group, pod}
}

func TestCompositePodGroups(t *testing.T) {
	twoOfThree := slices.Concat(aComposite("decode", "c", 2, ""), aChild("a", "decode", 4, "rack"), aChild("b", "decode", 4, "rack"), aChild("d", "decode", 4, "rack"))
	nested := slices.Concat(aComposite("c", "", 2, "block"), aChild("prefill", "c", 2, ""), twoOfThree)
	gangTests{
		"children are roles": {
			slices.Concat(aComposite("c", "", 2, "", inQueue+"q"), aChild("a", "c", 1, ""), aChild("b", "c", 3, "")[:1]), "compositepodgroup-c min=4 keep=0 queue=q a:1/0 b:3/0",
		},
		"some of equal children are groups": {nested, "compositepodgroup-c min=10 keep=0 decode:8/0,by4@rack prefill:2/0 in block"},
		"a parent that asks nothing":        {slices.Concat(aComposite("c", "", 0, ""), aChild("a", "c", 3, "")), "podgroup-a min=3 keep=0"},
	}.run(t)
	if got, want := nested.places(t), "prefill decode#0 decode#4 decode#8"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	refusals(t, v1alpha1.WaitingForMembers, map[string]objects{
		`"c" has 1 of the 2 groups`:                slices.Concat(aComposite("c", "", 2, ""), aChild("a", "c", 1, "")),
		`"gone" above PodGroup "a" does not exist`: slices.Concat(aComposite("c", "gone", 1, ""), aChild("a", "c", 1, "")),
		"form a cycle":                             slices.Concat(aComposite("c", "d", 1, ""), aComposite("d", "c", 1, ""), aChild("a", "c", 1, "")),
	})
	refusals(t, v1alpha1.InvalidSpec, map[string]objects{
		"needs 1 of its 2 groups, which Muster": slices.Concat(aComposite("c", "", 1, ""), aChild("a", "c", 1, ""), aChild("b", "c", 2, "")),
		`only on the topmost one, "c"`:          slices.Concat(aComposite("c", "", 1, ""), aComposite("d", "c", 1, "rack"), aChild("a", "d", 1, "")),
	})
}

func TestAJobsAutomaticPodGroup(t *testing.T) {
	job := func(needs int32, topology string, traits ...string) objects {
		all := aChild("auto", "", needs, topology, "Job/j")
		all[0].SetOwnerReferences(all[1].GetOwnerReferences())
		return append(all, aJob("j", 4, 4, traits...))
	}
	gangTests{
		"leaves the annotation alone": {job(0, "", atLeast+"all"), "job-j min=4 keep=4"},
		"is second to it":             {job(2, "", atLeast+"3"), "job-j min=3 keep=4"},
		"has what the Job asks for":   {job(2, "rack"), "job-j min=2 keep=4 in rack"},
	}.run(t)
	refusals(t, v1alpha1.WaitingForMembers, map[string]objects{`PodGroup "auto" of scheduling.k8s.io does not exist`: job(2, "")[1:]})
}
