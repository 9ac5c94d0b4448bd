package foresee

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/storage/names"

	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

// document is one manifest. It stays untyped until its quantities are known to be safe to parse.
type document struct {
	unstructured.Unstructured
	// kind is nil for one that has no part in a trial.
	kind *kind
}

func (d *document) String() string {
	name := d.GetName()
	if name == "" {
		name = d.GetGenerateName()
	}
	return d.GetKind() + " " + annotation.Quoted(name)
}

func parse(kinds operator.Kinds, objects []runtime.RawExtension) (documents []*document, err error) {
	for i, object := range objects {
		var tree any
		if len(object.Raw) > 0 {
			err = utiljson.Unmarshal(object.Raw, &tree)
		}
		if err == nil {
			documents, err = flatten(documents, tree)
		}
		if err != nil {
			return nil, fmt.Errorf("manifest %d: %w", i+1, err)
		}
	}
	known := knownKinds(kinds)
	for _, d := range documents {
		if d.kind, err = kindOf(d, known); err != nil {
			return nil, fmt.Errorf("%s: %w", d, err)
		}
	}
	return documents, nil
}

// flatten adds a manifest, or the items of a list.
func flatten(documents []*document, tree any) (_ []*document, err error) {
	if tree == nil {
		return documents, nil
	}
	fields, isObject := tree.(map[string]any)
	if !isObject {
		return nil, fmt.Errorf("it is %s, but must be an object with an apiVersion and a kind", shown(tree))
	}
	d := &document{Unstructured: unstructured.Unstructured{Object: fields}}
	switch {
	case d.GetKind() == "":
		return nil, errors.New("kind is missing")
	case d.GetAPIVersion() == "":
		return nil, fmt.Errorf("%s: apiVersion is missing", d)
	case !strings.HasSuffix(d.GetKind(), "List") || !d.IsList():
		// What kubectl get has added would not be created.
		delete(fields, "status")
		return append(documents, d), nil
	}
	items, _ := fields["items"].([]any)
	for i, item := range items {
		if documents, err = flatten(documents, item); err != nil {
			return nil, fmt.Errorf("items[%d]: %w", i, err)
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
		if _, err := decode[metav1.ObjectMeta](d, new(warnings), "metadata"); err != nil {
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

// at returns nil if there is nothing at the path. A number in it is an index.
func (d *document) at(path ...string) any {
	var value any = d.Object
	for _, step := range path {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[step]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			value = parent[i]
		default:
			return nil
		}
	}
	return value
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
			object, err := decode[T](d, &r.warnings)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", d, err)
			}
			scheme.Default(any(object).(runtime.Object))
			all = append(all, object)
		}
	}
	return all, nil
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
