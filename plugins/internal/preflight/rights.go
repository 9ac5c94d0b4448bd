package preflight

import (
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-base/featuregate"
	"k8s.io/kubernetes/pkg/features"
)

// rule is a line of the scheduler's role. Its lists are separated by spaces.
type rule struct {
	group, resources, verbs string
	// gate, if set, is the feature without which the rule is not needed.
	gate featuregate.Feature
	// optional rules are needed only where the server has the resource.
	optional        bool
	namespace, name string
}

const read = "list watch"

// clusterRules must be granted by the chart's ClusterRole; the install test fails if they are not.
var clusterRules = []rule{
	{resources: "nodes namespaces services replicationcontrollers", verbs: read},
	{resources: "pods", verbs: "get list watch patch delete"},
	{resources: "pods/binding", verbs: "create"},
	{resources: "pods/status", verbs: "patch update"},
	{resources: "persistentvolumes persistentvolumeclaims", verbs: "list watch update"},
	{group: "events.k8s.io", resources: "events", verbs: "create patch"},
	{group: "apps", resources: "deployments replicasets statefulsets daemonsets", verbs: read},
	{group: "batch", resources: "jobs", verbs: read},
	{group: "policy", resources: "poddisruptionbudgets", verbs: read},
	{group: "storage.k8s.io", resources: "storageclasses csinodes csidrivers csistoragecapacities volumeattachments", verbs: read},
	{group: "authentication.k8s.io", resources: "tokenreviews", verbs: "create"},
	{group: "authorization.k8s.io", resources: "subjectaccessreviews", verbs: "create"},
	{group: "muster.dev", resources: "queues", verbs: read},
	{group: "muster.dev", resources: "queues/status", verbs: "update"},

	{group: "resource.k8s.io", resources: "deviceclasses resourceslices", verbs: read, gate: features.DynamicResourceAllocation},
	{group: "resource.k8s.io", resources: "resourceclaims", verbs: "get list watch update", gate: features.DynamicResourceAllocation},
	{group: "resource.k8s.io", resources: "resourceclaims/status", verbs: "patch update", gate: features.DynamicResourceAllocation},
	{group: "resource.k8s.io", resources: "resourceclaims/binding", verbs: "patch update", gate: features.DRAResourceClaimGranularStatusAuthorization},
	{group: "resource.k8s.io", resources: "resourceclaims", verbs: "create delete", gate: features.DRAExtendedResource},
	{group: "resource.k8s.io", resources: "devicetaintrules", verbs: read, gate: features.DRADeviceTaintRules},

	{group: "scheduling.x-k8s.io", resources: "podgroups", verbs: read, optional: true},
	{group: "scheduling.x-k8s.io", resources: "podgroups/status", verbs: "patch", optional: true},
	{group: "scheduling.k8s.io", resources: "podgroups", verbs: read, optional: true},
}

func leaseRules(lease types.NamespacedName) []rule {
	return []rule{
		// RBAC cannot tie a create to a name.
		{group: "coordination.k8s.io", resources: "leases", verbs: "create", namespace: lease.Namespace},
		{group: "coordination.k8s.io", resources: "leases", verbs: "get update", namespace: lease.Namespace, name: lease.Name},
		// Followers find the leader in a second Lease, and ask it for gangs in their own name.
		{group: "coordination.k8s.io", resources: "leases", verbs: "get update", namespace: lease.Namespace, name: lease.Name + "-visibility"},
		{group: "visibility.muster.dev", resources: "gangs", verbs: "get list"},
	}
}

// right is one verb on one resource.
type right authorizationv1.ResourceAttributes

func (r rule) rights() []right {
	var rights []right
	for _, path := range strings.Fields(r.resources) {
		resource, subresource, _ := strings.Cut(path, "/")
		for _, verb := range strings.Fields(r.verbs) {
			rights = append(rights, right{Verb: verb, Group: r.group, Resource: resource, Subresource: subresource, Namespace: r.namespace, Name: r.name})
		}
	}
	return rights
}

// object words what the right is about, as in "queues.muster.dev/status".
func (r right) object() string {
	text := r.Resource
	if r.Group != "" {
		text += "." + r.Group
	}
	if r.Subresource != "" {
		text += "/" + r.Subresource
	}
	if r.Name != "" {
		text += " named " + r.Name
	}
	if r.Namespace != "" {
		text += " in namespace " + r.Namespace
	}
	return text
}

// describe words rights in their order, as in "list, watch nodes; create pods/binding".
func describe(rights []right) string {
	var text strings.Builder
	for i, r := range rights {
		text.WriteString(r.Verb)
		switch {
		case i+1 == len(rights):
			text.WriteString(" " + r.object())
		case rights[i+1].object() == r.object():
			text.WriteString(", ")
		default:
			text.WriteString(" " + r.object() + "; ")
		}
	}
	return text.String()
}
