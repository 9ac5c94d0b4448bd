package migrate

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

const noAdmissionChecks = "Muster has no admission checks: hold pods back with a scheduling gate, and let the autoscaler react to those that wait"

// kueue is the part of an import that is Kueue's.
type kueue struct {
	*importer
	flavors                map[string]*flavor
	clusterQueues, cohorts map[string]*member
	// members has both of those, in a fixed order.
	members []*member
	// weights has a field, set or not, for each Queue that is made here.
	weights map[*v1alpha1.Queue]*field
}

// member is a ClusterQueue or a cohort.
type member struct {
	queue *v1alpha1.Queue
	// name is where the member is named. For a cohort that has no object, that is in one of its children.
	name     *field
	isCohort bool
	parent   *member
	children []*member
	// groups has the flavors of each resource group, in order of preference.
	groups []resourceGroup
	quotas map[flavorResource]*quota
}

func (im *importer) importKueue() {
	k := &kueue{
		importer: im, flavors: map[string]*flavor{}, clusterQueues: map[string]*member{}, cohorts: map[string]*member{},
		weights: map[*v1alpha1.Queue]*field{},
	}
	k.readFlavors()
	for _, o := range k.all(clusterQueueKind) {
		m := k.newMember(k.queueFor(o, "kueue"), o.name())
		k.clusterQueues[o.Name] = m
		k.readMember(m, o)
		readPolicy(o, &m.queue.Spec)
		readPreemption(o)
	}
	// Before the cohorts, whose names no workload knows.
	locals := k.importLocalQueues()
	for _, o := range k.all(cohortKind) {
		k.readMember(k.cohort(o.name()), o)
	}
	for _, o := range k.all(clusterQueueKind) {
		k.join(k.clusterQueues[o.Name], cohortOf(o))
	}
	for _, o := range k.all(cohortKind) {
		k.join(k.cohorts[o.Name], o.spec().at("parentName"))
	}
	k.choosePools()
	k.setQuotas()
	for _, local := range locals {
		// So that, as under Kueue, the members of one role share a flavor.
		for _, pool := range k.queues[local.Spec.Parent].Spec.Pools {
			local.Spec.Pools = append(local.Spec.Pools, v1alpha1.PoolQuota{Name: pool.Name})
		}
	}
	k.setWeights()
}

func (k *kueue) newMember(queue *v1alpha1.Queue, name *field) *member {
	m := &member{queue: queue, name: name, quotas: map[flavorResource]*quota{}}
	k.members = append(k.members, m)
	return m
}

func (k *kueue) readMember(m *member, o *object) {
	k.readResourceGroups(m, o.spec().at("resourceGroups"))
	k.weights[m.queue] = o.spec().at("fairSharing", "weight")
}

func cohortOf(clusterQueue *object) *field {
	if clusterQueue.GroupVersionKind().Version == "v1beta1" {
		return clusterQueue.spec().at("cohort")
	}
	return clusterQueue.spec().at("cohortName")
}

// cohort returns the one that the field names, which need not have an object.
func (k *kueue) cohort(named *field) *member {
	name := named.text()
	if k.cohorts[name] == nil {
		m := k.newMember(k.newAside(name, "cohort"), named)
		m.isCohort, k.cohorts[name], k.weights[m.queue] = true, m, &field{}
		if m.queue.Name != name {
			named.note("that name is taken, so the cohort is the Queue %s", m.queue.Name)
		}
	}
	return k.cohorts[name]
}

func (k *kueue) join(m *member, named *field) {
	if named.valid(content.IsDNS1123Subdomain) == "" {
		return
	}
	if parent := k.cohort(named); k.setParent(m.queue, parent.queue.Name, named) {
		m.parent, parent.children = parent, append(parent.children, m)
	}
}

func readPolicy(o *object, spec *v1alpha1.QueueSpec) {
	spec.Order = v1alpha1.Order(o.spec().at("queueingStrategy").oneOf(string(v1alpha1.BestEffortFIFO), string(v1alpha1.StrictFIFO)))
	const byUsage = "UsageBasedAdmissionFairSharing"
	switch mode := o.spec().at("admissionScope", "admissionMode"); {
	case mode.oneOf("NoAdmissionFairSharing", byUsage) != byUsage:
	case spec.Order == v1alpha1.StrictFIFO:
		mode.note("a Queue has one order, and StrictFIFO is kept: for turns by usage, set order to FairShare")
	default:
		spec.Order = v1alpha1.FairShare
		mode.note("the order is FairShare, by present usage: set usageHalfLife to the usageHalfLifeTime of Kueue's configuration")
	}
	spec.Suspend = isStopped(o.spec().at("stopPolicy"))
	spec.NamespaceSelector = readSelector(o.spec().at("namespaceSelector"))
	o.spec().at("admissionChecks").lose(noAdmissionChecks)
	o.spec().at("admissionChecksStrategy").lose(noAdmissionChecks)
}

func isStopped(stopPolicy *field) bool {
	policy := stopPolicy.oneOf("None", "Hold", "HoldAndDrain")
	if policy == "HoldAndDrain" {
		stopPolicy.note("the Queue is suspended, but gangs that run stay: delete them to drain it")
	}
	return policy != "None"
}

func readSelector(stated *field) *metav1.LabelSelector {
	if !stated.isSet() {
		stated.note("Kueue then admits no namespace, and so does the Queue: remove its namespaceSelector to admit all")
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpDoesNotExist},
		}}
	}
	selector := &metav1.LabelSelector{MatchLabels: stated.at("matchLabels").labels()}
	for _, term := range stated.at("matchExpressions").list() {
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
			Key:      term.at("key").text(),
			Operator: metav1.LabelSelectorOperator(term.at("operator").text()),
			Values:   take[[]string](term.at("values"), "a list of strings"),
		})
	}
	switch parsed, err := metav1.LabelSelectorAsSelector(selector); {
	case err != nil:
		stated.fail(err.Error())
	case parsed.Empty():
		return nil
	}
	return selector
}

// readPreemption says nothing of the values that are what Muster does anyway. Kueue's defaults are not among those.
func readPreemption(o *object) {
	preemption, fungibility := o.spec().at("preemption"), o.spec().at("flavorFungibility")
	switch within := preemption.at("withinClusterQueue"); within.oneOf("Never", "LowerPriority", "LowerOrNewerEqualPriority") {
	case "Never":
		within.note("unlike under Kueue, a gang evicts those of a lower priority in its queue: to prevent that, give its PriorityClass preemptionPolicy: Never")
	case "LowerOrNewerEqualPriority":
		within.note("a gang evicts only those of a lower priority: set maxRuntime to have equals take turns")
	}
	reclaim := preemption.at("reclaimWithinCohort")
	if reclaim.oneOf("Never", "LowerPriority", "Any") != "Any" && cohortOf(o).text() != "" {
		reclaim.note("unlike under Kueue, the queue takes its guarantee back from borrowers of any priority: set minRuntime on the cohort's Queue to give them time")
	}
	const byQueue = "a pod's priority gives no right over other queues: set priority on a Queue whose borrowing should evict that of its siblings"
	if borrow := preemption.at("borrowWithinCohort", "policy"); borrow.oneOf("Never", "LowerPriority") != "Never" {
		borrow.note(byQueue)
	}
	preemption.at("borrowWithinCohort", "maxPriorityThreshold").lose(byQueue)

	const firstWithRoom = "a gang takes the first pool that has room, borrowed or not, and evicts only if none has"
	if borrow := fungibility.at("whenCanBorrow"); borrow.oneOf("MayStopSearch", "Borrow", "TryNextFlavor") == "TryNextFlavor" {
		borrow.note(firstWithRoom)
	}
	if preempt := fungibility.at("whenCanPreempt"); preempt.oneOf("TryNextFlavor", "MayStopSearch", "Preempt") != "TryNextFlavor" {
		preempt.note(firstWithRoom)
	}
	if preference := fungibility.at("preference"); preference.oneOf("BorrowingOverPreemption", "PreemptionOverBorrowing") != "BorrowingOverPreemption" {
		preference.note(firstWithRoom)
	}
}

func (k *kueue) setWeights() {
	siblings := map[string][]*v1alpha1.Queue{}
	for _, name := range slices.Sorted(maps.Keys(k.queues)) {
		if queue := k.queues[name]; k.weights[queue] != nil {
			siblings[queue.Spec.Parent] = append(siblings[queue.Spec.Parent], queue)
		}
	}
	for _, parent := range slices.Sorted(maps.Keys(siblings)) {
		k.scaleWeights(siblings[parent])
	}
}

// scaleWeights keeps the ratios among siblings, since Kueue's weights may be fractions and a Queue's may not.
func (k *kueue) scaleWeights(siblings []*v1alpha1.Queue) {
	weights := slices.Repeat([]float64{1}, len(siblings))
	for i, queue := range siblings {
		if stated := k.weights[queue].quantity(); stated != nil {
			weights[i] = stated.AsApproximateFloat64()
		}
	}
	factor, largest := 1.0, slices.Max(weights)
	isFraction := func(weight float64) bool {
		return math.Abs(weight*factor-math.Round(weight*factor)) > 1e-12*weight*factor
	}
	for slices.ContainsFunc(weights, isFraction) && largest*factor*10 <= math.MaxInt32 {
		factor *= 10
	}
	for largest*factor > math.MaxInt32 {
		factor /= 10
	}
	for i, queue := range siblings {
		whole := int32(math.Round(weights[i] * factor))
		if weights[i] > 0 {
			whole = max(whole, 1)
		}
		if whole != 1 {
			queue.Spec.Weight = &whole
		}
		if stated := k.weights[queue]; stated.isSet() && float64(whole) != weights[i] {
			stated.note("weights are whole numbers, so it is %d, and those of its siblings are multiplied by %g too", whole, factor)
		}
	}
}
