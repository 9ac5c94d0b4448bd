package foresee

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/resource"
	resourcevalidation "k8s.io/kubernetes/pkg/apis/resource/validation"

	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/foresee/admit"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

// claimed is what is known of the namespace's claims. Each part is read when the first pod needs it.
type claimed struct {
	// volumes has the PersistentVolumeClaims that exist, and comingVolumes those that the manifests would create.
	volumes, comingVolumes sets.Set[string]
	// deviceClaims has the ResourceClaims that exist.
	deviceClaims    sets.Set[string]
	storedTemplates *resourcev1.ResourceClaimTemplateList
}

func (c *claimed) expectVolume(name string) {
	if c.comingVolumes == nil {
		c.comingVolumes = sets.New[string]()
	}
	c.comingVolumes.Insert(name)
}

// comingVolume has a claim that a controller makes from a template, unless it exists.
func (c *claimed) comingVolume(template, user string) corev1.Volume {
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: template + "-" + user}
	c.expectVolume(claim.ClaimName)
	return corev1.Volume{Name: template, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}
}

func isClaim(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }

// dropComingVolumes leaves the claims that exist to the volume plugins, and those that nothing would create.
func (r *reader) dropComingVolumes(pod *corev1.Pod) error {
	if !slices.ContainsFunc(pod.Spec.Volumes, isClaim) {
		return nil
	}
	if err := r.lookUpVolumes(); err != nil {
		return err
	}
	pod.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool {
		claim := v.PersistentVolumeClaim
		coming := v.Ephemeral != nil || claim != nil && r.comingVolumes.Has(claim.ClaimName) && !r.volumes.Has(claim.ClaimName)
		if coming {
			r.warnings.Add("%s is tried without its volume %q, whose claim does not exist yet", r.current.label, v.Name)
		}
		return coming
	})
	return nil
}

func (r *reader) lookUpVolumes() error {
	if r.volumes != nil {
		return nil
	}
	list, err := r.client.CoreV1().PersistentVolumeClaims(r.namespace).List(r.ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return admit.LookUpError("PersistentVolumeClaims", err)
	}
	r.volumes = sets.New[string]()
	for i := range list.Items {
		r.volumes.Insert(list.Items[i].Name)
	}
	for _, d := range r.documents {
		if d.kind == volumeClaimKind {
			r.expectVolume(d.GetName())
		}
	}
	return nil
}

func (r *reader) lookUpDevices(spec *corev1.PodSpec) (err error) {
	for _, listed := range spec.ResourceClaims {
		if name := listed.ResourceClaimTemplateName; name != nil && r.templates[*name] == nil {
			r.templates[*name], err = r.claimTemplate(*name)
		} else if name := listed.ResourceClaimName; name != nil && r.claims[*name] == nil {
			err = r.lookUpClaim(*name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) claimTemplate(name string) (*resourcev1.ResourceClaimSpec, error) {
	if d := r.find(claimTemplateKind, name); d != nil {
		return r.claimSpec(d, "spec", "spec")
	}
	if r.storedTemplates == nil {
		list, err := r.client.ResourceV1().ResourceClaimTemplates(r.namespace).List(r.ctx, metav1.ListOptions{})
		if err != nil {
			return nil, admit.LookUpError("ResourceClaimTemplates", err)
		}
		r.storedTemplates = list
	}
	for i := range r.storedTemplates.Items {
		if template := &r.storedTemplates.Items[i]; template.Name == name {
			return &template.Spec.Spec, nil
		}
	}
	return nil, r.missing("ResourceClaimTemplate", name)
}

// lookUpClaim prefers one that exists, since its spec cannot be edited, and it may have its devices.
func (r *reader) lookUpClaim(name string) (err error) {
	if r.deviceClaims == nil {
		list, err := r.client.ResourceV1().ResourceClaims(r.namespace).List(r.ctx, metav1.ListOptions{})
		if err != nil {
			return admit.LookUpError("ResourceClaims", err)
		}
		r.deviceClaims = sets.New[string]()
		for i := range list.Items {
			r.deviceClaims.Insert(list.Items[i].Name)
		}
	}
	if r.deviceClaims.Has(name) {
		return nil
	}
	d := r.find(claimKind, name)
	if d == nil {
		return r.missing("ResourceClaim", name)
	}
	r.claims[name], err = r.claimSpec(d, "spec")
	return err
}

func (r *reader) missing(kind, name string) error {
	return fmt.Errorf("it names the %s %s, which is neither in the manifests nor in the namespace %q", kind, annotation.Quoted(name), r.namespace)
}

// claimSpec validates it, since the allocator counts on that, and runs its selectors.
func (r *reader) claimSpec(d *document, path ...string) (*resourcev1.ResourceClaimSpec, error) {
	spec, err := manifest.Decode[resourcev1.ResourceClaimSpec](d.Document, &r.warnings, path...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d, err)
	}
	claim, internal := &resourcev1.ResourceClaim{ObjectMeta: r.fresh(&metav1.ObjectMeta{Name: d.GetName()}, nil), Spec: *spec}, &resource.ResourceClaim{}
	legacyscheme.Scheme.Default(claim)
	if err := legacyscheme.Scheme.Convert(claim, internal, nil); err != nil {
		return nil, fmt.Errorf("%s: %w", d, err)
	}
	if problems := resourcevalidation.ValidateResourceClaim(internal); len(problems) > 0 {
		return nil, fmt.Errorf("%s: %w", d, field.ErrorList{problems[0]}.ToAggregate())
	}
	return &claim.Spec, nil
}
