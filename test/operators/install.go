package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// moduleFile is a file or a directory in a Go module that this program was built with. The modules embed no manifests.
type moduleFile struct{ module, path string }

// locate returns the path in Go's module cache, where the build has left it.
func (f moduleFile) locate(ctx context.Context) (string, error) {
	cache, err := exec.CommandContext(ctx, "go", "env", "GOMODCACHE").Output()
	if err != nil {
		return "", fmt.Errorf("asking go for its module cache, which has the manifests of %s: %w", f.module, err)
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		if i := slices.IndexFunc(build.Deps, func(m *debug.Module) bool { return m.Path == f.module }); i >= 0 {
			return filepath.Join(strings.TrimSpace(string(cache)), f.module+"@"+build.Deps[i].Version, f.path), nil
		}
	}
	return "", fmt.Errorf("this program was not built with the module %s", f.module)
}

// install returns once the operator's kinds are served. The webhooks go first, so that no object gets past them.
func (op operator) install(ctx context.Context, config *rest.Config, port int) error {
	if op.webhooks != nil {
		if err := registerWebhooks(ctx, config, *op.webhooks, port); err != nil {
			return fmt.Errorf("registering the webhooks of %s: %w", op.webhooks.module, err)
		}
	}
	crds := envtest.CRDInstallOptions{ErrorIfPathMissing: true, MaxTime: 3 * time.Minute}
	for _, file := range op.crds {
		path, err := file.locate(ctx)
		if err != nil {
			return err
		}
		crds.Paths = append(crds.Paths, path)
	}
	_, err := envtest.InstallCRDs(config, crds)
	return err
}

// registerWebhooks puts a URL on loopback in place of each webhook's Service.
func registerWebhooks(ctx context.Context, config *rest.Config, source moduleFile, port int) error {
	objects, err := kustomize(ctx, source)
	if err != nil {
		return err
	}
	cluster, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	redirect := func(to *admissionv1.WebhookClientConfig) {
		*to = admissionv1.WebhookClientConfig{URL: new(fmt.Sprintf("https://%s:%d%s", loopback, port, *to.Service.Path)), CABundle: config.CAData}
	}
	for _, object := range objects {
		switch object := object.(type) {
		case *admissionv1.MutatingWebhookConfiguration:
			for i := range object.Webhooks {
				redirect(&object.Webhooks[i].ClientConfig)
			}
		case *admissionv1.ValidatingWebhookConfiguration:
			for i := range object.Webhooks {
				redirect(&object.Webhooks[i].ClientConfig)
			}
		default:
			continue
		}
		// Both operators give theirs the same names, and add a prefix in a later step.
		object.SetName(filepath.Base(source.module) + "-" + object.GetName())
		if err := cluster.Create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

func kustomize(ctx context.Context, source moduleFile) ([]client.Object, error) {
	dir, err := source.locate(ctx)
	if err != nil {
		return nil, err
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, err
	}
	var objects []client.Object
	for _, resource := range built.Resources() {
		text, err := resource.MarshalJSON()
		if err != nil {
			return nil, err
		}
		decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(text, nil, nil)
		if err != nil {
			return nil, err
		}
		if object, ok := decoded.(client.Object); ok {
			objects = append(objects, object)
		}
	}
	return objects, nil
}
