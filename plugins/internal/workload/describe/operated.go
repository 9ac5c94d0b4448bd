package describe

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/role"
)

// templateUID is on the pods that are made from a template, to plan with.
const templateUID types.UID = "template"

// sibling is a pod that exists, and the template that it was made from, if that is known.
type sibling struct {
	pod      *corev1.Pod
	template *corev1.PodTemplateSpec
}

func (d *description) siblingIn(object *operator.Object, pod *corev1.Pod) sibling {
	if object != nil {
		if part := object.Part(d.Kinds.MemberOf(pod).Role); part != nil {
			return sibling{pod, part.Template}
		}
	}
	return sibling{pod: pod}
}

// joins reports whether a part's pods will be in this gang. It compares templates, so that whatever a webhook or the
// operator does to all pods makes no difference.
func (d *description) joins(part *operator.Part, known sibling) bool {
	if part.Template == nil || known.template == nil || slices.ContainsFunc(d.pods, func(p *cluster.Pod) bool { return p.Role == workload.RoleOf(part) }) {
		return true
	}
	destination := func(t *corev1.PodTemplateSpec) (to [4]string) {
		// An operator that makes a PodGroup also sets the scheduler.
		if d.key.Kind != workload.KindPodGroup {
			to[0] = t.Spec.SchedulerName
		}
		to[1], to[2] = t.Labels[coscheduling.PodGroupLabel], t.Labels[v1alpha1.GangLabel]
		to[3] = ptr.Deref(ptr.Deref(t.Spec.SchedulingGroup, corev1.PodSchedulingGroup{}).PodGroupName, "")
		return to
	}
	return destination(part.Template) == destination(known.template)
}

// plan returns the pod that a part's missing ones are planned like.
func (d *description) plan(part *operator.Part, object *operator.Object, known sibling) *cluster.PodSpec {
	pod := operator.Expected(part.Template, known.pod, known.template)
	pod.Name, pod.UID = d.key.Name+"-"+part.Role, templateUID
	if object != nil {
		pod.OwnerReferences = []metav1.OwnerReference{*object.Reference()}
	}
	spec := workload.Pod(pod, workload.Place{Gang: d.key, Role: workload.RoleOf(part), Leads: part.Leads})
	spec.Replaced = true
	return &spec
}

// templatesToCome returns those of the roles that have no pod to speak for them. It refuses templates that disagree
// before the first pod has started, since the others would be refused when they come.
func (d *description) templatesToCome(object *operator.Object, parts []*operator.Part, pods []*cluster.Pod) (toCome []source) {
	var all []source
	for _, part := range parts {
		if part.Template == nil || part.Size == 0 {
			continue
		}
		meta := part.Template.ObjectMeta
		meta.Name = object.Name
		from := annotation.On(fmt.Sprintf("the %s template of %s", cmp.Or(part.Role, "pod"), object.Kind.Name), &meta)
		if all = append(all, from); !slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return p.Role == workload.RoleOf(part) }) {
			toCome = append(toCome, from)
		}
	}
	if len(toCome) > 0 && d.fresh() {
		d.invalid(new(annotation.Settings).Read(false, []source{sourceOf(object)}, all))
	}
	return toCome
}

// operated describes the gang of an object that lists its roles. g is the PodGroup that its operator made, if any.
func (d *description) operated(g *group) {
	pods := d.present()
	if len(pods) == 0 {
		return
	}
	newest := pods[len(pods)-1].Object
	c, _ := d.findFor(newest)
	object := c.object()
	if object == nil {
		d.read(false, sources(pods))
		d.awaitOwner(d.key)
		return
	}
	d.ownBy(c)
	known := d.siblingIn(object, newest)
	var parts []*operator.Part
	for i := range object.Parts {
		if d.joins(&object.Parts[i], known) {
			parts = append(parts, &object.Parts[i])
		}
	}
	pods = slices.DeleteFunc(pods, func(p *cluster.Pod) bool { return d.leftBy(object, p) })
	d.readUnder(g, c, append(d.speakers(pods), d.templatesToCome(object, parts, pods))...)
	for _, o := range c {
		d.spec.Runtime = cmp.Or(d.spec.Runtime, seconds(o.ActiveDeadlineSeconds))
	}
	if len(parts) == 0 {
		d.sizeUnknown(c)
		return
	}
	for _, part := range parts {
		d.addPart(part, object, known)
	}
	d.countParts(c, g)
	d.applyRoles()
}

// speakers has the newest pod of each role, since a template may have been edited. They have to agree only until the
// gang has started. After that the newest comes first.
func (d *description) speakers(pods []*cluster.Pod) [][]source {
	var newest []*cluster.Pod
	for _, p := range slices.Backward(pods) {
		if !slices.ContainsFunc(newest, func(other *cluster.Pod) bool { return other.Role == p.Role }) {
			newest = append(newest, p)
		}
	}
	if d.fresh() {
		return [][]source{sources(newest)}
	}
	return slices.Collect(slices.Chunk(sources(newest), 1))
}

// readUnder lets only the objects override the minimum of a PodGroup that their operator made.
func (d *description) readUnder(g *group, c chain, below ...[]source) {
	above := c.tiers()
	if g == nil {
		d.read(true, append(above, below...)...)
		return
	}
	above = append([][]source{{g.source}}, above...)
	d.read(false, append(above, below...)...)
	var err error
	if d.Minimum, err = annotation.Minimum(c.tiers()...); err == nil && !d.Minimum.Set() {
		d.Minimum, err = annotation.MinimumByRole(append(above, below...)...)
	}
	d.invalid(err)
}

// leftBy counts a pod of an earlier object of the same name as stale.
func (d *description) leftBy(object *operator.Object, p *cluster.Pod) bool {
	ref := metav1.GetControllerOfNoCopy(p.Object)
	left := object.Kind.Is(ref) && ref.UID != object.UID
	if left && counts(p) {
		d.roles.Named(p.Role).Stale++
	}
	return left
}

// sizeUnknown is for a kind that is described without its roles.
func (d *description) sizeUnknown(c chain) {
	if d.Minimum.Value.Percent > 0 {
		d.invalid(fmt.Errorf("%s, but nothing says how many pods there will be: give a number, or describe the roles of a %s in workloadKinds",
			d.Minimum, c.object().Kind.Name))
	}
	d.countCrew(d.Minimum.Value.Of(0), d.crew(), c.object().CreationTimestamp.Time)
	if c.stopped() {
		d.keepNothing()
	}
}

func (d *description) addPart(part *operator.Part, object *operator.Object, known sibling) {
	r := d.roles.Named(workload.RoleOf(part))
	r.Leads = part.Leads && (r.Leads || r.Size == 0)
	r.Size, r.Minimum = r.Size+part.Size, r.Minimum+part.Minimum
	if part.Replica > 1 {
		r.GroupSize = part.Replica
	}
	if part.Later && part.Size > 0 {
		r.Later, r.Template = true, d.plan(part, object, known)
	}
	if part.Awaited {
		r.Least += part.Size
	}
	if part.Elastic {
		r.Desired = role.Unknown
	}
}

// countParts sets what follows from the roles' sizes and their successes.
func (d *description) countParts(c chain, g *group) {
	object, spec := c.object(), &d.spec
	if object.Completes {
		for _, pod := range d.finished() {
			if name := d.Locate(pod, d.key).Role; workload.Completes(pod) && !workload.FinishedAt(pod).Before(object.CreationTimestamp.Time) && d.roles.Has(name) {
				d.roles.Named(name).Credit++
			}
		}
	}
	size, left, elastic := 0, 0, false
	for _, r := range d.roles.All() {
		wanted := max(0, r.Size-r.Credit)
		if r.Succeeded = r.Credit > 0; r.Succeeded || r.Size == 0 {
			r.Most, r.Minimum = wanted, max(0, r.Minimum-r.Credit)
		}
		if elastic = elastic || r.Desired == role.Unknown; r.Desired != role.Unknown {
			r.Desired = wanted
		}
		if !c.stopped() {
			r.Keep = wanted
		}
		size, left, spec.Keep, spec.Succeeded = size+r.Size, left+wanted, spec.Keep+r.Keep, spec.Succeeded || r.Succeeded
	}
	if spec.Desired = left; elastic {
		spec.Desired = role.Unknown
	}
	whole := object.Minimum
	if d.Minimum.Set() {
		whole = d.Minimum.Value.Of(size)
	} else if g != nil {
		whole = max(whole, min(g.minimum, size))
	}
	spec.Minimum, d.roles.Closed = max(1, whole-(size-left)), true
}
