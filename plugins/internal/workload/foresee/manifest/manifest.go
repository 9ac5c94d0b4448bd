// Package manifest reads users' manifests, with errors that name the field and the value.
package manifest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"muster.dev/muster/plugins/internal/workload/annotation"
)

// Document is one manifest. It stays untyped until its quantities are known to be safe to parse.
type Document struct{ unstructured.Unstructured }

// Parse passes over empty ones, and takes lists apart.
func Parse(objects []runtime.RawExtension) (documents []*Document, err error) {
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
	return documents, nil
}

// String has its kind and its name.
func (d *Document) String() string {
	name := d.GetName()
	if name == "" {
		name = d.GetGenerateName()
	}
	return d.GetKind() + " " + annotation.Quoted(name)
}

// flatten adds a manifest, or the items of a list.
func flatten(documents []*Document, tree any) (_ []*Document, err error) {
	if tree == nil {
		return documents, nil
	}
	fields, isObject := tree.(map[string]any)
	if !isObject {
		return nil, fmt.Errorf("it is %s, but must be an object with an apiVersion and a kind", Shown(tree))
	}
	d := &Document{Unstructured: unstructured.Unstructured{Object: fields}}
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

// At returns nil if there is nothing at the path. A number in it is an index.
func (d *Document) At(path ...string) any {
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
