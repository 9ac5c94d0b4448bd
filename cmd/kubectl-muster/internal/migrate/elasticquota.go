package migrate

import (
	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// importElasticQuotas names each Queue after the namespace. The objects' own names repeat from one namespace to the
// next, so with those, two separate imports would overwrite each other.
func (im *importer) importElasticQuotas() {
	objects := im.all(elasticQuotaKind)
	together := corev1.ResourceList{}
	for i, o := range objects {
		queue := im.newAside(o.Namespace, "quota")
		least := o.spec().at("min")
		queue.Spec = v1alpha1.QueueSpec{Guaranteed: least.resources(), Limit: o.spec().at("max").resources(), NamespaceSelector: onlyNamespaces(o.Namespace)}
		capGuarantee(&queue.Spec, least)
		for name, amount := range queue.Spec.Guaranteed {
			together[name] = plus(together[name], amount)
		}
		if i > 0 && objects[i-1].Namespace == o.Namespace {
			o.name().note("the namespace has several ElasticQuotas, of which only one was in force: this one is the Queue %s", queue.Name)
			continue
		}
		o.root.at("metadata", "namespace").note("the quota is the Queue %s, which the namespace's pods use once you run: %s",
			queue.Name, annotateNamespace(o.Namespace, queue.Name))
	}
	if len(together) > 0 {
		objects[len(objects)-1].spec().at("min").note("all ElasticQuotas together were held to the sum of their min, %s, while Queues borrow whatever is idle: "+
			"to keep that bound, give them a parent with that limit", terminal.Amounts(together))
	}
}
