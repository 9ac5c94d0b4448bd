package foresee

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/foresee/admit"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

type document struct {
	*manifest.Document
	// kind is nil for one that has no part in a trial.
	kind *kind
}

func parse(kinds operator.Kinds, objects []runtime.RawExtension) (documents []*document, err error) {
	parsed, err := manifest.Parse(objects)
	if err != nil {
		return nil, err
	}
	known := knownKinds(kinds)
	for _, one := range parsed {
		d := &document{Document: one}
		documents = append(documents, d)
		if d.kind, err = kindOf(d, known); err != nil {
			return nil, fmt.Errorf("%s: %w", d, err)
		}
	}
	return documents, nil
}

func checkNames(documents []*document, namespace string) error {
	seen := sets.New[[2]string]()
	for _, d := range documents {
		if d.kind == nil {
			continue
		}
		if _, err := manifest.Decode[metav1.ObjectMeta](d.Document, new(manifest.Warnings), "metadata"); err != nil {
			return fmt.Errorf("%s: %w", d, err)
		}
		id := [2]string{d.GroupVersionKind().GroupKind().String(), d.GetName()}
		switch stated := d.GetNamespace(); {
		case d.GetName() == "" && d.GetGenerateName() == "":
			return fmt.Errorf("a %s has no metadata.name", d.GetKind())
		case stated != "" && stated != namespace && !d.kind.clusterScoped:
			return fmt.Errorf("%s: metadata.namespace is %s, but the trial is in the namespace %q", d, annotation.Quoted(stated), namespace)
		case d.GetName() != "" && seen.Has(id):
			return fmt.Errorf("%s is in the manifests twice", d)
		}
		seen.Insert(id)
	}
	return nil
}

// find returns nil if the manifests have no such object.
func (r *reader) find(k *kind, name string) *document {
	for _, d := range r.documents {
		if d.kind == k && d.GetName() == name {
			return d
		}
	}
	return nil
}

// each decodes the manifests of a kind that others refer to.
func each[T any](r *reader, k *kind) (all []*T, err error) {
	for _, d := range r.documents {
		if d.kind == k {
			object, err := manifest.Decode[T](d.Document, &r.warnings)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", d, err)
			}
			legacyscheme.Scheme.Default(any(object).(runtime.Object))
			all = append(all, object)
		}
	}
	return all, nil
}

// lookUpPolicies lets the manifests' own come before those that exist.
func (r *reader) lookUpPolicies() (err error) {
	priorities, prioritiesErr := each[schedulingv1.PriorityClass](r, priorityClassKind)
	runtimes, runtimesErr := each[nodev1.RuntimeClass](r, runtimeClassKind)
	limits, limitsErr := each[corev1.LimitRange](r, limitRangeKind)
	if err := cmp.Or(prioritiesErr, runtimesErr, limitsErr); err != nil {
		return err
	}
	stated := admit.Stated{PriorityClasses: priorities, RuntimeClasses: runtimes, LimitRanges: limits}
	r.server, err = admit.NewServer(r.ctx, r.client, r.namespace, stated, &r.warnings)
	return err
}

// fresh is the metadata of an object that has just been created. It keeps nothing of one that the manifest was saved from.
func (r *reader) fresh(stated *metav1.ObjectMeta, owner *metav1.OwnerReference) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Namespace: r.namespace, Name: stated.Name, UID: uuid.NewUUID(), Generation: 1, Labels: stated.Labels, Annotations: stated.Annotations,
	}
	if meta.Name == "" {
		meta.Name = names.SimpleNameGenerator.GenerateName(stated.GenerateName)
	}
	if owner != nil {
		meta.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	return meta
}
