package migrate

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"muster.dev/muster/cmd/kubectl-muster/internal/manifest"
)

const kueueGroup = "kueue.x-k8s.io"

var (
	clusterQueueKind = schema.GroupKind{Group: kueueGroup, Kind: "ClusterQueue"}
	cohortKind       = schema.GroupKind{Group: kueueGroup, Kind: "Cohort"}
	flavorKind       = schema.GroupKind{Group: kueueGroup, Kind: "ResourceFlavor"}
	localQueueKind   = schema.GroupKind{Group: kueueGroup, Kind: "LocalQueue"}
	volcanoQueueKind = schema.GroupKind{Group: "scheduling.volcano.sh", Kind: "Queue"}
	elasticQuotaKind = schema.GroupKind{Group: "scheduling.x-k8s.io", Kind: "ElasticQuota"}

	versions = map[schema.GroupKind][]string{
		clusterQueueKind: {"v1beta1", "v1beta2"},
		cohortKind:       {"v1beta1", "v1beta2"},
		flavorKind:       {"v1beta1", "v1beta2"},
		localQueueKind:   {"v1beta1", "v1beta2"},
		volcanoQueueKind: {"v1beta1"},
		elasticQuotaKind: {"v1alpha1"},
	}

	otherKinds = map[schema.GroupKind]string{
		{Group: kueueGroup, Kind: "WorkloadPriorityClass"}: "Muster goes by the pods' priority: create a PriorityClass of the same value, and name it in the pod templates",
		{Group: kueueGroup, Kind: "Topology"}:              "topology needs no object: workloads name a node label in muster.dev/topology-required or muster.dev/topology-preferred",
		{Group: kueueGroup, Kind: "AdmissionCheck"}:        noAdmissionChecks,
	}

	// serverSet is the metadata that says nothing of what a user wants.
	serverSet = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink", "deletionGracePeriodSeconds"}
)

// object is one of the input, with what there is to say about it.
type object struct {
	manifest.Object
	root  *field
	notes []Note
	err   error
}

func newObject(from manifest.Object) *object {
	o := &object{Object: from}
	o.root = &field{object: o, value: from.JSON}
	return o
}

func (o *object) kind() schema.GroupKind { return o.GroupVersionKind().GroupKind() }
func (o *object) spec() *field           { return o.root.at("spec") }
func (o *object) name() *field           { return o.root.at("metadata", "name") }

func (o *object) String() string {
	kind := o.Kind
	if o.kind() == volcanoQueueKind {
		kind = "Volcano Queue"
	}
	if o.Namespace != "" {
		return fmt.Sprintf("%s %s/%s", kind, o.Namespace, o.Name)
	}
	return kind + " " + o.Name
}

// readHead accounts for all but the spec.
func (o *object) readHead(namespace string) {
	known, isImported := versions[o.kind()]
	if !isImported {
		o.root.accounted = true
		o.root.at("kind").note("%s", cmp.Or(otherKinds[o.kind()], "import does not read this kind of "+o.APIVersion+", and leaves the object out"))
		return
	}
	if version := o.root.at("apiVersion"); !slices.Contains(known, o.GroupVersionKind().Version) {
		version.note("this version is not known, and is read as %s", known[len(known)-1])
	}
	for _, key := range []string{"apiVersion", "kind", "status"} {
		o.root.at(key).accounted = true
	}
	o.readNames(namespace)
	metadata := o.root.at("metadata")
	for _, key := range serverSet {
		metadata.at(key).accounted = true
	}
	metadata.at("deletionTimestamp").lose("the object is being deleted, and is imported all the same: remove it from the input if it is not wanted")
	metadata.at("ownerReferences").lose("whatever manages this object will not manage the Queue")
	for _, finalizer := range metadata.at("finalizers").list() {
		if finalizer.text() != kueueGroup+"/resource-in-use" {
			finalizer.note("finalizers are not copied")
		}
	}
	// They tend to say which tool owns the object, and that tool would prune a Queue that it did not make.
	for _, kind := range []string{"labels", "annotations"} {
		for _, key := range metadata.at(kind).keys() {
			entry := metadata.at(kind, key)
			if entry.accounted = true; key != corev1.LastAppliedConfigAnnotation {
				entry.note("%s are not copied: add it to the Queue if you need it", kind)
			}
		}
	}
}

func (o *object) readNames(namespace string) {
	stated := o.root.at("metadata", "namespace")
	o.Namespace = stated.valid(content.IsDNS1123Label)
	switch isNamespaced := o.kind() == localQueueKind || o.kind() == elasticQuotaKind; {
	case !isNamespaced:
		// The API server ignores it too.
		o.Namespace = ""
	case o.Namespace == "" && namespace == "":
		o.Namespace = metav1.NamespaceDefault
		stated.note("it is taken to be in the namespace default: name another with --namespace")
	case o.Namespace == "":
		o.Namespace = namespace
	}
	o.name().required(content.IsDNS1123Subdomain)
}

// readObjects leaves out an object that is given twice alike, as when two exports overlap.
func readObjects(input []manifest.Object, namespace string) ([]*object, error) {
	type identity struct {
		kind            schema.GroupKind
		namespace, name string
	}
	seen := map[identity]*object{}
	var objects []*object
	for _, from := range input {
		o := newObject(from)
		if o.readHead(namespace); o.err != nil {
			return nil, o.err
		}
		id := identity{o.kind(), o.Namespace, o.Name}
		switch first := seen[id]; {
		case first == nil || versions[id.kind] == nil:
			seen[id], objects = o, append(objects, o)
		case !bytes.Equal(first.JSON, o.JSON):
			return nil, fmt.Errorf("%s is given twice, and differently: in %s and in %s", o, first.Source, o.Source)
		}
	}
	return objects, nil
}
