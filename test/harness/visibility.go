package harness

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

const visibilityAPIService = "v1alpha1.visibility.muster.dev"

// visibilityManifest uses an ExternalName Service because Endpoints may not be on loopback.
const visibilityManifest = `
apiVersion: v1
kind: Service
metadata: {name: muster-sandbox-visibility, namespace: kube-system}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: %s}
spec:
  group: visibility.muster.dev
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {name: muster-sandbox-visibility, namespace: kube-system, port: %d}
`

// RegisterVisibility points the visibility APIService at a loopback port, and waits until the API server
// passes requests on to it and lists its resources.
func (c *Cluster) RegisterVisibility(ctx context.Context, port int) error {
	if err := c.Apply(ctx, "", fmt.Appendf(nil, visibilityManifest, visibilityAPIService, port)); err != nil {
		return err
	}
	if err := poll(ctx, c.visibilityServed); err != nil {
		return fmt.Errorf("APIService %s is not available: %w", visibilityAPIService, err)
	}
	return nil
}

func (c *Cluster) visibilityServed(context.Context) error {
	version := visibilityv1alpha1.SchemeGroupVersion
	if _, err := c.discover(version.WithKind("Gang")); err != nil {
		return err
	}
	// kubectl reads the aggregated document, which lags. Other groups' failures do not matter here.
	_, lists, err := c.Client.Discovery().ServerGroupsAndResources()
	for _, list := range lists {
		if list.GroupVersion == version.String() && len(list.APIResources) > 0 {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("discovery does not list %s", version), err)
}

// UnregisterVisibility removes the APIService, if there is one.
func (c *Cluster) UnregisterVisibility(ctx context.Context) error {
	apiServices := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	err := c.Dynamic.Resource(apiServices).Delete(ctx, visibilityAPIService, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
