package preflight

import (
	"context"
	"errors"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"

	"muster.dev/muster/internal/apiservice"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/record"
)

type laterFeature struct {
	feature string
	rules   []rule
}

// laterFeatures need rights that the first release's roles lack. The scheduler has to run without them.
var laterFeatures = []laterFeature{
	{"naming the cause of an unavailable APIService", []rule{
		{group: "apiregistration.k8s.io", resources: "apiservices", verbs: "get", name: apiservice.Name},
	}},
	{"reading the operators' own objects", operatorRules()},
	{"CompositePodGroups", []rule{{group: "scheduling.k8s.io", resources: "compositepodgroups", verbs: read, optional: true}}},
	{"planning the devices of pods that come later", []rule{
		{group: "resource.k8s.io", resources: "resourceclaimtemplates", verbs: read, gate: features.DynamicResourceAllocation},
	}},
	{"planning a LeaderWorkerSet's group by its own revision", []rule{{group: "apps", resources: "controllerrevisions", verbs: read}}},
	{"trying manifests as admission would change them", []rule{
		{resources: "limitranges resourcequotas", verbs: "list"},
		{group: "scheduling.k8s.io", resources: "priorityclasses", verbs: "list"},
		{group: "node.k8s.io", resources: "runtimeclasses", verbs: "get"},
		{group: "trainer.kubeflow.org", resources: "trainingruntimes clustertrainingruntimes", verbs: "get", optional: true},
	}},
	{"a percentage of the pods of an owner of another kind", []rule{{group: "*", resources: "*/scale", verbs: "get"}}},
	{"trials and the nodes' usage from a replica that does not lead", []rule{
		{group: "visibility.muster.dev", resources: "trials draintrials", verbs: "create relay"},
		{group: "visibility.muster.dev", resources: "nodeusages", verbs: "list"},
	}},
	{"history and usage from a replica that does not lead", []rule{{group: "visibility.muster.dev", resources: "ganghistories usagetotals", verbs: "list"}}},
	{"a tenant's queues from a replica that does not lead", []rule{{group: "visibility.muster.dev", resources: "queueviews", verbs: "list"}}},
}

func keepingTheRecord(namespace string) laterFeature {
	return laterFeature{"keeping history, usage and shares through a restart", []rule{
		{resources: "configmaps", verbs: "list create", namespace: namespace},
		{resources: "configmaps", verbs: "get update", namespace: namespace, name: record.HeadName},
	}}
}

func operatorRules() (rules []rule) {
	for _, kind := range (operator.Kinds{}).All() {
		rules = append(rules, rule{group: kind.Resource.Group, resources: kind.Resource.Resource, verbs: read, optional: true})
	}
	return rules
}

// ReportOldRoles logs each feature that waits for a right. Call it after Adapt, like Check.
func ReportOldRoles(ctx context.Context, cfg *rest.Config, recordNamespace string) {
	logger := klog.FromContext(ctx)
	for _, later := range append(slices.Clip(laterFeatures), keepingTheRecord(recordNamespace)) {
		missing, err := missingRights(ctx, cfg, later.rules)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			logger.Info("Cannot tell whether the scheduler's roles are current; scheduling goes on", "feature", later.feature, "err", err)
		case len(missing) > 0:
			logger.Error(nil, "The scheduler's roles are older than this Muster; scheduling goes on, but a feature waits until they are updated",
				"feature", later.feature, "needs", describe(missing), "fix", "upgrade the chart, or apply manifests/install.yaml")
		default:
			logger.V(2).Info("The scheduler's roles allow a feature", "feature", later.feature)
		}
	}
}

func missingRights(ctx context.Context, cfg *rest.Config, rules []rule) ([]right, error) {
	s, err := connect(cfg)
	if err != nil {
		return nil, err
	}
	var missing []right
	// An upgrade changes the roles and starts the replica at the same moment, so a refusal is asked about again.
	err = insist(ctx, func() error {
		needed, err := s.needed(ctx, rules)
		if err != nil {
			return err
		}
		if missing, err = s.denied(ctx, needed); len(missing) > 0 {
			return errors.New("the roles are old")
		}
		return err
	})
	if len(missing) > 0 {
		return missing, nil
	}
	return nil, err
}
