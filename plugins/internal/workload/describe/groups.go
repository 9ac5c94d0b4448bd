package describe

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/resource"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

// crew is the controllers behind a gang whose pods have several, or none.
type crew struct {
	owners []source
	// size is negative if some pod's controller is not one that Muster can read.
	size      int
	succeeded int
	// of has nil for a controller that is not cached.
	of map[cluster.GangKey]*controller
}

// crew also sets what the controllers say of the gang.
func (d *description) crew() (c crew) {
	c.of = map[cluster.GangKey]*controller{}
	unreadable := false
	var controllers []*controller
	for _, p := range d.pods {
		key, known := workload.ControllerKey(p.Object)
		if !known {
			unreadable = true
			if p.Replaced {
				// Its controller may have been deleted, for all that Muster can tell.
				d.spec.Keep++
				d.spec.Unattended = true
			}
			continue
		}
		key = d.Top(key)
		if _, seen := c.of[key]; seen {
			continue
		}
		owner := d.controller(key)
		if c.of[key] = owner; owner == nil {
			if p.Waiting() {
				d.awaitOwner(key)
			}
			continue
		}
		c.owners, c.size, c.succeeded = append(c.owners, owner.Source), c.size+owner.size, c.succeeded+owner.successes
		d.spec.Keep += owner.keep()
		d.spec.CreatesPodsGradually = d.spec.CreatesPodsGradually || owner.ahead
		d.spec.MembersNote, d.spec.RoomNote = cmp.Or(d.spec.MembersNote, owner.membersNote), cmp.Or(d.spec.RoomNote, owner.roomNote)
		controllers = append(controllers, owner)
	}
	if d.timeBy(controllers); unreadable {
		c.size, d.spec.Runtime, d.spec.Deadline = -1, 0, time.Time{}
	}
	return c
}

// timeBy lets the gang last as long as the longest of its controllers. One with an open end leaves the gang's open.
func (d *description) timeBy(controllers []*controller) {
	spec := &d.spec
	for _, c := range controllers {
		spec.Runtime, spec.Successors = max(spec.Runtime, c.runtime), spec.Successors+c.successors
		if c.deadline.After(spec.Deadline) {
			spec.Deadline = c.deadline
		}
	}
	if slices.ContainsFunc(controllers, func(c *controller) bool { return c.runtime == 0 }) {
		spec.Runtime = 0
	}
	if slices.ContainsFunc(controllers, func(c *controller) bool { return c.deadline.IsZero() }) {
		spec.Deadline = time.Time{}
	}
}

func (d *description) labelled() {
	c := d.crew()
	d.read(true, append([][]source{sources(d.present()), c.owners}, d.objectsOfAll()...)...)
	d.readAutomaticGroup()
	switch {
	case len(d.pods) == 0:
	case !d.Minimum.Set() && !d.GroupSize.Set():
		d.invalid(fmt.Errorf("the pods have the label %s: %s, but no annotation %s", v1alpha1.GangLabel, annotation.Quoted(d.key.Name), v1alpha1.MinMemberAnnotation))
	case d.Minimum.Value.Percent > 0 && (len(c.owners) != 1 || c.size < 0):
		d.invalid(fmt.Errorf("%s, but without one owner nothing says how many pods there will be: give a number", d.Minimum))
	default:
		d.countCrew(d.Minimum.Value.Of(c.size), c, time.Time{})
	}
}

// group is a PodGroup of either kind.
type group struct {
	source
	// minimum is in the field of that name.
	minimum int
	field   string
}

func (g *group) statedMinimum() annotation.Stated[annotation.Counts] {
	count := annotation.Counts{Count: annotation.Count{Pods: max(1, g.minimum)}}
	return annotation.Stated[annotation.Counts]{Value: count, Source: g.source, Key: g.field, Text: strconv.Itoa(g.minimum)}
}

func (d *description) podGroup() {
	var g *group
	var unserved string
	if workload.IsCoscheduling(d.key) {
		if g = d.coschedulingGroup(); d.CoschedulingGroups == nil {
			unserved = ": the cluster lacks the CustomResourceDefinition podgroups.scheduling.x-k8s.io"
		}
	} else if g = d.nativeGroup(); d.NativeGroups == nil {
		unserved = fmt.Sprintf(" in %s, which is the version that Muster reads and the cluster does not serve", schedulingv1beta1.SchemeGroupVersion)
	}
	if g == nil {
		d.read(false, append(d.objectsOfAll(), d.crew().owners, sources(d.present()))...)
		d.spec.Provisional = true
		d.refuse(v1alpha1.WaitingForMembers, "the PodGroup %s of %s does not exist%s", annotation.Quoted(d.key.Name), d.key.UID, unserved)
		return
	}
	if !d.madeByOperator(g) {
		d.handMade(g)
	}
	if g.Meta.DeletionTimestamp != nil {
		d.keepNothing()
	}
}

// handMade describes a PodGroup that may have any pods. An annotation can give its roles minimums, but not replace its own.
func (d *description) handMade(g *group) {
	c := d.crew()
	tiers := slices.Concat([][]source{{g.source}}, d.objectsOfAll(), [][]source{c.owners, sources(d.present())})
	d.read(false, tiers...)
	var err error
	if d.Minimum, err = annotation.MinimumByRole(tiers...); !d.Minimum.Set() {
		d.Minimum = g.statedMinimum()
	}
	d.invalid(err)
	d.countCrew(g.minimum, c, g.Meta.CreationTimestamp.Time)
}

func (d *description) coschedulingGroup() *group {
	stored := d.CoschedulingGroup(d.key)
	if stored == nil {
		return nil
	}
	g := &group{annotation.On("PodGroup", &stored.ObjectMeta), int(stored.Spec.MinMember), "spec.minMember"}
	d.own(coscheduling.SchemeGroupVersion.String(), g.source)
	d.spec.MinResources = resource.AmountsOf(stored.Spec.MinResources, resource.MaxRequest).Plus(nil)
	if stored.Unreadable() != "" {
		d.refuse(v1alpha1.InvalidSpec, "PodGroup %q has %s", stored.Name, stored.Unreadable())
	}
	return g
}

// countCrew sets the minimums of a gang whose pods have several controllers, or none.
func (d *description) countCrew(minimum int, c crew, since time.Time) {
	if !d.NeedRoles() {
		d.creditSuccesses(minimum, c, since)
		return
	}
	d.rolesOfCrew(c)
	if byRole := d.Minimum.Value.ByRole; byRole == nil {
		d.creditSuccesses(minimum, c, since)
		for _, r := range d.roles.All() {
			r.Later, r.Succeeded = d.spec.CreatesPodsGradually, d.spec.Succeeded
		}
	} else {
		whole := 0
		for name, count := range byRole {
			whole += count.Of(d.roles.Size(name))
		}
		d.creditRoles(minimum, d.successes(max(minimum, whole), c, since))
	}
	d.applyRoles()
}

// creditSuccesses sets the minimum, less the members of this run that have succeeded.
func (d *description) creditSuccesses(minimum int, c crew, since time.Time) {
	credit := max(len(d.successes(minimum, c, since)), c.succeeded)
	d.spec.Minimum, d.spec.Succeeded = max(1, minimum-credit), credit > 0
	// Pods to come are planned like those that exist, which is right only if one owner makes them all.
	if d.spec.CreatesPodsGradually && (len(c.owners) != 1 || c.size < d.spec.Minimum) {
		d.spec.CreatesPodsGradually = false
		d.spec.MembersNote = cmp.Or(d.spec.MembersNote,
			"with several owners all members have to exist at once, so a StatefulSet among them needs podManagementPolicy: Parallel")
	}
}

// successes returns the members of this run that have succeeded.
// A run is over when as many have succeeded as the minimum, and every later pod was created after they all had.
func (d *description) successes(minimum int, c crew, since time.Time) []*corev1.Pod {
	if c.size >= 0 && len(c.owners) > 0 {
		// What ended before these owners were created was another run's, even one that failed.
		oldest := slices.MinFunc(c.owners, func(a, b source) int { return olderObject(a.Meta, b.Meta) })
		if created := oldest.Meta.CreationTimestamp.Time; created.After(since) {
			since = created
		}
	}
	done := slices.DeleteFunc(d.finished(), func(pod *corev1.Pod) bool { return !workload.Completes(pod) || workload.FinishedAt(pod).Before(since) })
	slices.SortFunc(done, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var credit int
	var ended time.Time
	joins := func(created metav1.Time) {
		if credit >= minimum && !created.Time.Before(ended) {
			credit = 0
		}
	}
	for _, pod := range done {
		joins(pod.CreationTimestamp)
		if credit++; workload.FinishedAt(pod).After(ended) {
			ended = workload.FinishedAt(pod)
		}
	}
	if present := d.present(); len(present) > 0 {
		joins(present[0].Object.CreationTimestamp)
	}
	// A whole minimum with nothing running is a fresh run, whatever became of the last.
	if waiting := slices.DeleteFunc(d.present(), func(p *cluster.Pod) bool { return !p.Waiting() }); len(waiting) >= minimum && len(waiting) == len(d.present()) {
		credit = 0
	}
	return done[len(done)-credit:]
}
