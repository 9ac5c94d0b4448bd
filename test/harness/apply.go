package harness

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // for the CRDs
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
)

// crds is a copy of manifests/crds, so that an installed muster-sandbox needs no checkout.
//
//go:embed zz_generated.crds.yaml
var crds []byte

func (c *Cluster) installCRDs(ctx context.Context) error {
	if c.options.NoCRDs {
		return nil
	}
	return c.Apply(ctx, "", crds)
}

// ApplyFile is Apply for the content of a file.
func (c *Cluster) ApplyFile(ctx context.Context, namespace, path string) error {
	manifest, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := c.Apply(ctx, namespace, manifest); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Apply creates or updates each object of a YAML stream, in order, as `kubectl apply --server-side` does.
// Objects that name no namespace go into the given one, or into "default". Unknown fields are errors.
// A CRD is served by the time Apply returns.
func (c *Cluster) Apply(ctx context.Context, namespace string, manifest []byte) error {
	objects, err := decode(manifest)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := c.applyObject(ctx, namespace, object); err != nil {
			return fmt.Errorf("applying %s %q: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func decode(manifest []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest))
	for document := 1; ; document++ {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("document %d: %w", document, err)
		case object != nil:
			objects = append(objects, object)
		}
	}
}

func (c *Cluster) applyObject(ctx context.Context, namespace string, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	resource, err := c.discover(kind)
	if err != nil {
		return err
	}
	all := c.Dynamic.Resource(kind.GroupVersion().WithResource(resource.Name))
	var client dynamic.ResourceInterface = all
	if resource.Namespaced {
		client = all.Namespace(cmp.Or(object.GetNamespace(), namespace, metav1.NamespaceDefault))
	}
	applied, err := client.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "muster-sandbox", Force: true})
	if err != nil || kind.Kind != "CustomResourceDefinition" {
		return err
	}
	return c.waitServed(ctx, applied)
}

// discover asks for one group only, so that an APIService that is down elsewhere does no harm.
func (c *Cluster) discover(kind schema.GroupVersionKind) (metav1.APIResource, error) {
	list, err := c.Client.Discovery().ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if err != nil {
		return metav1.APIResource{}, fmt.Errorf("looking up %s: %w", kind.GroupVersion(), err)
	}
	for _, resource := range list.APIResources {
		if subresource := strings.Contains(resource.Name, "/"); resource.Kind == kind.Kind && !subresource {
			return resource, nil
		}
	}
	return metav1.APIResource{}, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
}

func (c *Cluster) waitServed(ctx context.Context, object *unstructured.Unstructured) error {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
		return err
	}
	return poll(ctx, func(context.Context) error {
		for _, version := range crd.Spec.Versions {
			_, err := c.discover(schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind})
			if version.Served && err != nil {
				return err
			}
		}
		return nil
	})
}
