package visibility

import (
	"reflect"
	"strings"

	metaopenapi "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	apiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	openapiutil "k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// descriptions is what kubectl explain shows, by type and by field.
var descriptions = map[string]string{
	"Gang":        "Gang is a set of pods that start together, as the scheduler sees it now.",
	"Gang.status": "What the gang asks for, where it stands in line, and why it waits.",

	"GangList":       "GangList is a list of Gangs.",
	"GangList.items": "The gangs by queue. In each, the pending ones come first, by position.",

	"GangStatus":                     "GangStatus is the scheduler's view of a gang.",
	"GangStatus.queue":               "The queue that the gang is submitted to.",
	"GangStatus.user":                "Whom the gang belongs to. Absent if that is its namespace.",
	"GangStatus.priority":            "The highest priority among its members.",
	"GangStatus.minMember":           "How many pods must start together.",
	"GangStatus.members":             "How many of its pods are neither gated nor terminating.",
	"GangStatus.bound":               "How many members are bound to a node.",
	"GangStatus.requests":            "What its minimum asks for.",
	"GangStatus.phase":               "Pending until the minimum is bound, then Running. Evicting while the pods of an evicted gang exit.",
	"GangStatus.reason":              "Why the gang waits, or why the surplus pods of a running gang do.",
	"GangStatus.message":             "The reason, with numbers.",
	"GangStatus.position":            "Counts from 1 among the queue's pending gangs, in the order they will be tried. Absent unless pending.",
	"GangStatus.positionInNamespace": "The position among the queue's pending gangs of the same namespace.",
	"GangStatus.estimatedStart":      "When the gang should start. Absent when the run times that this depends on are unknown.",
	"GangStatus.estimateLearned":     "True if the estimate rests on run times that are guessed from those of similar gangs.",
	"GangStatus.shortfall":           "Set when quota or nodes are short.",
	"GangStatus.awaiting":            "The pods whose exit the gang's reservation waits for.",

	"Shortfall":             "Shortfall is what was missing when the gang was last tried.",
	"Shortfall.queue":       "The queue whose limit is in the way. Absent when nodes are short.",
	"Shortfall.user":        "The gang's user, if that limit is the queue's userLimit.",
	"Shortfall.pool":        "The pool whose limit or nodes are short, if it is about one.",
	"Shortfall.resources":   "How much is missing.",
	"Shortfall.members":     "How many members found no node.",
	"Shortfall.constraints": "What ruled out the nodes for the first of those members.",

	"Constraint":         "Constraint is one cause for which nodes were ruled out.",
	"Constraint.message": "The cause in kube-scheduler's words.",
	"Constraint.nodes":   "How many nodes it ruled out.",

	"Awaiting":       "Awaiting describes the pods that stand in a reservation.",
	"Awaiting.count": "How many there are, in all namespaces.",
	"Awaiting.pods":  "The names of up to ten of those in the gang's own namespace.",

	"QueueView":          "QueueView is a queue, for those who may not read Queues. A namespace sees those that concern it.",
	"QueueView.own":      "True of the queue that takes the namespace's gangs which name none.",
	"QueueView.implicit": "True of the default queue while it has no object.",
	"QueueView.spec":     "As in a Queue, but with no namespaceSelector. Within a namespace, expedite has only that namespace's gangs.",
	"QueueView.status":   "As in a Queue.",

	"QueueViewList":       "QueueViewList is a list of QueueViews.",
	"QueueViewList.items": "The queues by name.",

	"GangHistory":         "GangHistory is what the record has on the gangs that have had one name.",
	"GangHistory.owner":   "The latest gang's owner, as kind/name in lower case.",
	"GangHistory.queue":   "The latest gang's queue.",
	"GangHistory.user":    "Whom the latest gang belongs to.",
	"GangHistory.entries": "What has happened, the oldest first. Each gang begins with an entry of type Created.",
	"GangHistory.omitted": "How many entries were dropped from the middle of long histories.",

	"GangHistoryList":          "GangHistoryList is a list of GangHistories.",
	"GangHistoryList.coverage": "From when the record knows every gang.",
	"GangHistoryList.items":    "The histories by namespace and name.",

	"HistoryEntry":         "HistoryEntry is one thing that happened to a gang.",
	"HistoryEntry.time":    "When it happened.",
	"HistoryEntry.type":    "Created, Waiting, Expedited, Started, Lost, Restored, RepairTimeout, Evicted or Ended.",
	"HistoryEntry.reason":  "The reason of a wait, or the cause of an eviction.",
	"HistoryEntry.message": "What happened, with numbers.",
	"HistoryEntry.pods":    "How many pods started, were lost or were evicted. At the end, how many had succeeded.",
	"HistoryEntry.by":      "The gang that an eviction was for.",

	"Preemptor":           "Preemptor is a gang that others were evicted for. Within a namespace, one of another has only its queue.",
	"Preemptor.namespace": "Its namespace.",
	"Preemptor.gang":      "Its name.",
	"Preemptor.user":      "Whom it belongs to.",
	"Preemptor.queue":     "Its queue.",

	"UsageTotal":                    "UsageTotal is what one queue, user or pool has used. The field selectors by, since and until choose which and when.",
	"UsageTotal.acceleratorSeconds": "GPUs and other accelerators of bound pods, times how long.",
	"UsageTotal.resourceSeconds":    "The same for each resource, with CPU in cores and memory in bytes.",
	"UsageTotal.starts":             "How often a gang started.",
	"UsageTotal.waitSeconds":        "The sum of the waits before those starts.",
	"UsageTotal.longestWaitSeconds": "The longest of those waits.",
	"UsageTotal.evictions":          "How often a gang had pods evicted.",
	"UsageTotal.evictedPods":        "How many pods those were.",

	"UsageTotalList":          "UsageTotalList is a list of UsageTotals.",
	"UsageTotalList.coverage": "The span that the totals are for.",
	"UsageTotalList.items":    "The totals by name.",

	"NodeUsage":             "NodeUsage is how a node is taken up. Used, reserved, free and stranded add up to its capacity.",
	"NodeUsage.pool":        "The node's pool.",
	"NodeUsage.group":       "Its value of the label in the field selector by, or without that its pool.",
	"NodeUsage.closed":      "Cordoned or NotReady, if it takes no ordinary pod.",
	"NodeUsage.accelerator": "The resource that its GPUs or the like are counted in.",
	"NodeUsage.capacity":    "What is allocatable, and its devices.",
	"NodeUsage.used":        "What the pods of all schedulers request.",
	"NodeUsage.reserved":    "What is not used, and kept for a gang.",
	"NodeUsage.free":        "What a new pod could have.",
	"NodeUsage.stranded":    "All that is left of a closed node, and else the accelerators for which too little of strandedBy is left.",
	"NodeUsage.strandedBy":  "The resource that is short, by the median that pods ask for beside each accelerator.",
	"NodeUsage.occupants":   "The gangs that have pods or reserved room on it. Other schedulers' pods are one more, with no queue.",
	"NodeUsageList":         "NodeUsageList is a list of NodeUsages.",
	"NodeUsageList.items":   "The nodes by name.",

	"Occupant":           "Occupant is a gang's part of a node. Within a namespace, one of another has no namespace and no name.",
	"Occupant.namespace": "The gang's namespace.",
	"Occupant.gang":      "The gang's name.",
	"Occupant.queue":     "The queue that pays for it.",
	"Occupant.hold":      "For room that is kept: repair, minResources, preemption or reservation.",
	"Occupant.pods":      "How many pods run there, or have room kept.",
	"Occupant.leaving":   "How many of them are terminating.",
	"Occupant.requests":  "What they ask for together.",
	"Occupant.since":     "When the first pod started, or the room was reserved.",
	"Occupant.until":     "When the last pod should end, or the gang should start in its room, if that is known.",

	"Trial":                "Trial asks what the scheduler would decide now. It can only be created, and nothing is kept.",
	"Trial.spec":           "The question.",
	"Trial.status":         "The answer.",
	"TrialSpec":            "TrialSpec has either objects or a gang.",
	"TrialSpec.objects":    "The manifests of workloads, and of what they refer to. It takes the right to create them.",
	"TrialSpec.gang":       "The name of a gang that waits. It takes the right to get it.",
	"TrialStatus":          "TrialStatus names nothing in another namespace.",
	"TrialStatus.outcome":  "The worst of the gangs' outcomes.",
	"TrialStatus.gangs":    "What would become of each gang, beside those before it.",
	"TrialStatus.warnings": "What the trial has left out or had to assume.",

	"TrialGang":         "TrialGang is what would become of one gang.",
	"TrialGang.name":    "The gang's name.",
	"TrialGang.outcome": "Starts, Preempts, Waits or Never.",
	"TrialGang.status":  "What the Gang would show. Its bound counts the members that would get a node.",
	"TrialGang.nodes":   "Where those would run.",
	"TrialGang.victims": "Whom it would evict.",
	"TrialGang.advice":  "The changes that were tried, and that would help.",

	"Landing":      "Landing is a node that would get pods.",
	"Landing.node": "The node's name.",
	"Landing.pool": "Its pool.",
	"Landing.pods": "How many pods it would get.",

	"Victim":           "Victim is a gang that would lose pods. In a Trial, one of another namespace has no namespace and no name.",
	"Victim.namespace": "Its namespace.",
	"Victim.gang":      "Its name.",
	"Victim.queue":     "The queue that its pods are charged to.",
	"Victim.cause":     "The right by which they would go.",
	"Victim.pods":      "How many would go.",
	"Victim.whole":     "True if none would stay.",
	"Victim.requests":  "What they ask for together.",

	"Advice":         "Advice is one change to a gang, and what would then become of it.",
	"Advice.change":  "FewerMembers, SmallerPods, OtherPool, OtherQueue, HigherPriority, NoRequiredTopology, Preemptible or ShorterRuntime.",
	"Advice.value":   "What to change it to.",
	"Advice.outcome": "The outcome with that change.",
	"Advice.message": "Both in a sentence.",

	"DrainTrial":                "DrainTrial asks what a drain would do to the gangs. It can only be created, and nothing is kept.",
	"DrainTrial.spec":           "The question.",
	"DrainTrial.status":         "The answer.",
	"DrainTrialSpec":            "DrainTrialSpec names the nodes.",
	"DrainTrialSpec.nodes":      "The nodes that would be drained together.",
	"DrainTrialStatus":          "DrainTrialStatus names the gangs of all namespaces.",
	"DrainTrialStatus.outcome":  "The worst of the gangs' outcomes, and Starts if there are none.",
	"DrainTrialStatus.gangs":    "The gangs that would lose members.",
	"DrainTrialStatus.warnings": "What the trial has left out or had to assume.",

	"DrainedGang":           "DrainedGang is a gang that would lose members, and what would become of their replacements.",
	"DrainedGang.namespace": "Its namespace.",
	"DrainedGang.name":      "Its name.",
	"DrainedGang.queue":     "Its queue.",
	"DrainedGang.minMember": "Its minimum.",
	"DrainedGang.bound":     "How many members have a node now.",
	"DrainedGang.lost":      "How many of those are on the drained nodes.",
	"DrainedGang.placed":    "How many replacements would get another node.",
	"DrainedGang.outcome":   "Starts or Preempts if all would, else Waits, or Never if no wait would help.",
	"DrainedGang.reason":    "Why the others would wait.",
	"DrainedGang.message":   "The reason, with numbers.",
	"DrainedGang.nodes":     "Where the replacements would run.",
	"DrainedGang.victims":   "Whom they would evict. It has the gang itself if that would move whole.",

	"Coverage":          "Coverage says how far an answer from the record can be trusted.",
	"Coverage.since":    "The start of what it covers.",
	"Coverage.until":    "The end of what it covers.",
	"Coverage.problems": "What is wrong with the record, in sentences.",
}

func openAPIConfigs() (*common.Config, *common.OpenAPIV3Config) {
	namer := openapi.NewDefinitionNamer(scheme)
	v2 := apiserver.DefaultOpenAPIConfig(definitions, namer)
	v3 := apiserver.DefaultOpenAPIV3Config(definitions, namer)
	v2.Info.Title, v3.Info.Title = "Muster visibility", "Muster visibility"

	// Types with no model name of their own are known by import path, which is no name for a schema.
	name := func(name string) (string, spec.Extensions) {
		if strings.Contains(name, "/") {
			name = openapiutil.ToRESTFriendlyName(name)
		}
		return namer.GetDefinitionName(name)
	}
	v2.GetDefinitionName, v3.GetDefinitionName = name, name
	v3.Definitions = nil // They were made with the default names.
	return v2, v3
}

// definitions derives the group's schemas from the Go types. Those of Kubernetes' own
// types are the published ones, since the aggregator renames a definition that differs.
func definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	models := models{definitions: metaopenapi.GetOpenAPIDefinitions(ref), ref: ref}
	models.define(reflect.TypeFor[visibilityv1alpha1.GangList]())
	models.define(reflect.TypeFor[visibilityv1alpha1.QueueViewList]())
	models.define(reflect.TypeFor[visibilityv1alpha1.GangHistoryList]())
	models.define(reflect.TypeFor[visibilityv1alpha1.UsageTotalList]())
	models.define(reflect.TypeFor[visibilityv1alpha1.NodeUsageList]())
	models.define(reflect.TypeFor[visibilityv1alpha1.Trial]())
	models.define(reflect.TypeFor[visibilityv1alpha1.DrainTrial]())
	return models.definitions
}

type models struct {
	definitions map[string]common.OpenAPIDefinition
	ref         common.ReferenceCallback
}

// define adds the struct t and the structs in it, unless they are known, and returns t's name.
func (m models) define(t reflect.Type) string {
	name := openapiutil.GetCanonicalTypeName(reflect.New(t).Interface())
	if _, known := m.definitions[name]; known {
		return name
	}
	model := common.OpenAPIDefinition{Schema: *new(spec.Schema).Typed("object", "").WithDescription(descriptions[t.Name()])}
	for field := range t.Fields() {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "" {
			for key, inlined := range m.definitions[m.define(field.Type)].Schema.Properties {
				model.Schema.SetProperty(key, inlined)
			}
			continue
		}
		model.Schema.SetProperty(key, *m.schemaOf(field.Type, &model).WithDescription(descriptions[t.Name()+"."+key]))
		if options == "" {
			model.Schema.AddRequired(key)
		}
	}
	m.definitions[name] = model
	return name
}

// schemaOf describes a field of the parent, and notes the definitions that it depends on.
func (m models) schemaOf(t reflect.Type, parent *common.OpenAPIDefinition) *spec.Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return m.schemaOf(t.Elem(), parent)
	case reflect.Slice:
		return spec.ArrayProperty(m.schemaOf(t.Elem(), parent))
	case reflect.Map:
		return spec.MapProperty(m.schemaOf(t.Elem(), parent))
	case reflect.Struct:
		name := m.define(t)
		parent.Dependencies = append(parent.Dependencies, name)
		return &spec.Schema{SchemaProps: spec.SchemaProps{Ref: m.ref(name)}}
	default:
		return new(spec.Schema).Typed(common.OpenAPITypeFormat(t.Kind().String()))
	}
}
