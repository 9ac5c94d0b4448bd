package describe

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

func hasClaims(part operator.Part) bool {
	return part.Template != nil && len(part.Template.Spec.ResourceClaims) > 0
}

// claimDevices gives a role's template the devices that its pods will claim.
func (d *description) claimDevices(r *cluster.Role) {
	d.reads = append(d.reads, workload.DevicesName)
	specs := map[string]*resourcev1.ResourceClaimSpec{}
	for _, listed := range r.Template.Object.Spec.ResourceClaims {
		if listed.ResourceClaimName != nil {
			d.reads = append(d.reads, workload.ClaimName(d.key.Namespace, *listed.ResourceClaimName))
		} else if name := listed.ResourceClaimTemplateName; name != nil {
			d.reads = append(d.reads, workload.ClaimName(d.key.Namespace, *name))
			specs[*name] = d.claimSpec(r, *name)
		}
	}
	if err := d.Devices.ReadTemplate(r.Template, specs, nil); err != nil {
		d.awaitClaim(r, err)
	}
}

// awaitClaim keeps back the first pods, which would run while the others cannot. It takes no gang's room.
func (d *description) awaitClaim(r *cluster.Role, missing error) {
	if d.fresh() {
		d.refuse(v1alpha1.WaitingForMembers, "the pods of the role %q, which come later, could not start: %.*s", r.Name, maxNote, missing)
	}
}

// claimSpec returns that of a ResourceClaimTemplate, or nil if it is not known.
func (d *description) claimSpec(r *cluster.Role, name string) *resourcev1.ResourceClaimSpec {
	store := d.optional(workload.ClaimTemplates)
	if template, cached := workload.Named[*resourcev1.ResourceClaimTemplate](store, d.key.Namespace, name); cached {
		return &template.Spec.Spec
	}
	if store != nil {
		d.awaitClaim(r, fmt.Errorf("ResourceClaimTemplate %q does not exist", name))
	}
	for _, p := range d.pods {
		if claim := claimFrom(p, name); claim != nil {
			return &claim.Spec
		}
	}
	if store == nil && d.fresh() && !slices.ContainsFunc(d.pods, func(p *cluster.Pod) bool { return listing(p, name) != nil }) {
		d.warn(v1alpha1.InvalidSpec, "the scheduler may not read ResourceClaimTemplate %s, so the pods of the role %q are planned without its devices: "+
			"update the scheduler's roles", annotation.Quoted(name), r.Name)
	}
	return nil
}

// listing returns nil unless the pod gets a claim from the template.
func listing(p *cluster.Pod, template string) *corev1.PodResourceClaim {
	for i, listed := range p.Object.Spec.ResourceClaims {
		if ptr.Deref(listed.ResourceClaimTemplateName, "") == template {
			return &p.Object.Spec.ResourceClaims[i]
		}
	}
	return nil
}

// claimFrom returns the pod's claim that was made from the template, if it has one yet.
func claimFrom(p *cluster.Pod, template string) *resourcev1.ResourceClaim {
	listed := listing(p, template)
	if listed == nil || p.Devices == nil {
		return nil
	}
	name, _, _ := resourceclaim.Name(p.Object, listed) // It is nil until the claim is made.
	for _, claim := range p.Devices.Claims {
		if claim.Name == ptr.Deref(name, "") {
			return claim.ResourceClaim
		}
	}
	return nil
}
