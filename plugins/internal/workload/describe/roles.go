package describe

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/role"
)

func counts(p *cluster.Pod) bool { return p.Waiting() || p.Live() }

// applyRoles comes once the owners' roles and the gang's own minimum are set.
func (d *description) applyRoles() {
	if len(d.pods) == 0 {
		return
	}
	for _, p := range d.pods {
		if !d.roles.Has(p.Role) {
			// No owner speaks of it: its template has changed, or something else has labelled the pod.
			r := d.roles.Named(p.Role)
			r.Size, r.Desired, r.Keep = role.Unknown, role.Unknown, d.spec.Keep
		}
		if counts(p) {
			d.roles.Named(p.Role).Present++
		}
	}
	d.roles.Started = d.started()
	problem := d.roles.Apply(&d.Settings, &d.spec)
	d.spec.Problem = cmp.Or(d.spec.Problem, problem)
	if !d.roles.Started && d.key.Kind != workload.KindComposite {
		d.checkRoles()
	}
}

// checkRoles refuses names that no annotation could refer to, and indexes that would mix two owners' pods in one group.
func (d *description) checkRoles() {
	type slot struct {
		role  string
		index int
	}
	taken, valid := map[slot]*corev1.Pod{}, sets.New("")
	for _, p := range d.pods {
		if !p.Waiting() {
			continue
		}
		if !valid.Has(p.Role) && !annotation.ValidRole(p.Role) {
			d.refuse(v1alpha1.InvalidSpec, "Pod %q has %s: %s, which must be a name such as decode", p.Object.Name, v1alpha1.RoleKey, annotation.Quoted(p.Role))
		}
		valid.Insert(p.Role)
		if r := d.roles.Named(p.Role); !p.Indexed || r.GroupSize == 0 || r.Stale > 0 {
			continue
		}
		if other := taken[slot{p.Role, p.Index}]; other != nil && workload.ControllerUID(other) != workload.ControllerUID(p.Object) {
			d.refuse(v1alpha1.InvalidSpec, "Pods %q and %q have the same role and index, so their groups are not clear: give each owner a %s of its own",
				other.Name, p.Object.Name, v1alpha1.RoleKey)
		}
		taken[slot{p.Role, p.Index}] = p.Object
	}
}

func (d *description) keepNothing() {
	d.spec.Keep = 0
	for i := range d.spec.Roles {
		d.spec.Roles[i].Keep = 0
	}
}

// rolesOf is for a gang with one controller. Its pods have one role, unless something else labels them.
func (d *description) rolesOf(c *controller) {
	for _, p := range d.pods {
		d.roles.Named(p.Role)
	}
	for _, r := range d.roles.All() {
		r.Size, r.Desired, r.Keep, r.Most, r.Later = c.size, c.desired, d.spec.Keep, c.remaining, c.ahead
		if r.Succeeded = d.spec.Succeeded || c.remaining < c.size; len(d.roles.All()) > 1 {
			r.Size, r.Desired = role.Unknown, role.Unknown
		}
	}
	d.roles.Closed = c.size >= 0 && len(d.present()) >= c.size
}

// rolesOfCrew knows a role's size only if one controller makes all its pods.
func (d *description) rolesOfCrew(c crew) {
	makers := map[*role.Role][]*controller{}
	for _, p := range d.pods {
		r := d.roles.Named(p.Role)
		key, _ := workload.ControllerKey(p.Object)
		owner := c.of[d.Top(key)]
		if owner == nil && p.Replaced {
			r.Keep++
		}
		if slices.Contains(makers[r], owner) {
			continue
		}
		makers[r] = append(makers[r], owner)
		r.Size, r.Desired, r.Later = role.Unknown, role.Unknown, false
		if owner == nil {
			continue
		}
		r.Keep, r.Credit = r.Keep+owner.keep(), r.Credit+owner.successes
		if len(makers[r]) == 1 {
			r.Size, r.Desired, r.Later = owner.size, owner.desired, owner.ahead
		}
	}
}

// creditRoles takes the pods that have succeeded off the minimums of their roles, and off that of the gang.
func (d *description) creditRoles(minimum int, succeeded []*corev1.Pod) {
	done := map[string]int{}
	for _, pod := range succeeded {
		done[d.Locate(pod, d.key).Role]++
	}
	for name, n := range done {
		if !d.roles.Has(name) {
			r := d.roles.Named(name)
			r.Size, r.Desired = n, role.Unknown
		}
	}
	for _, r := range d.roles.All() {
		r.Credit = max(r.Credit, done[r.Name])
		r.Succeeded = r.Credit > 0
		minimum, d.spec.Succeeded = minimum-r.Credit, d.spec.Succeeded || r.Succeeded
	}
	d.spec.Minimum = max(1, minimum)
}
