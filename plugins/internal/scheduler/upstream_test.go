package scheduler

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
)

// line and watchedCache embed upstream's interfaces. A method that a Kubernetes release adds would therefore
// compile, and go past the core unnoticed. These tests make each method a decision.

type treatment string

const (
	overridden    treatment = "overridden"
	passedThrough treatment = "passedThrough"
)

type pinnedMethod struct {
	treatment treatment
	signature string
}

var queueMethods = map[string]pinnedMethod{
	// Muster's pods wait in the core, and the core hears of events and of leadership.
	"Add":                           {overridden, "func(context.Context, *v1.Pod)"},
	"Update":                        {overridden, "func(context.Context, *v1.Pod, *v1.Pod)"},
	"Delete":                        {overridden, "func(logr.Logger, *v1.Pod)"},
	"MoveAllToActiveOrBackoffQueue": {overridden, "func(logr.Logger, framework.ClusterEvent, interface {}, interface {}, queue.PreEnqueueCheck)"},
	"Close":                         {overridden, "func()"},
	"Run":                           {overridden, "func(logr.Logger)"},

	// Only other profiles' pods get here: line.next and line.failed stand in for Muster's.
	"Pop":                             {passedThrough, "func(logr.Logger) (framework.QueuedEntityInfo, error)"},
	"AddUnschedulablePodIfNotPresent": {passedThrough, "func(logr.Logger, *framework.QueuedPodInfo, int64) error"},
	"SchedulingCycle":                 {passedThrough, "func() int64"},
	"PatchPodStatus":                  {passedThrough, "func(*v1.Pod, []*v1.PodCondition, *framework.NominatingInfo) (<-chan error, error)"},

	// These ignore a pod that the stock queue does not know.
	"Activate": {passedThrough, "func(logr.Logger, map[string]*v1.Pod)"},
	"Done":     {passedThrough, "func(types.UID)"},

	// Only other profiles' pods are nominated here. Trials read them through the profile.
	"AddNominatedPod":            {passedThrough, "func(logr.Logger, framework.PodInfo, *framework.NominatingInfo)"},
	"UpdateNominatedPod":         {passedThrough, "func(logr.Logger, *v1.Pod, framework.PodInfo)"},
	"DeleteNominatedPodIfExists": {passedThrough, "func(*v1.Pod)"},
	"NominatedPodsForNode":       {passedThrough, "func(string) []framework.PodInfo"},

	// Muster's own goroutines end with the context.

	// These serve the GenericWorkload feature, with which Muster refuses to start.
	"AddAttemptedPodGroupIfNeeded": {passedThrough, "func(logr.Logger, *framework.QueuedPodGroupInfo, int64, *framework.Status) error"},
	"AddPodGroup":                  {passedThrough, "func(logr.Logger, *v1beta1.PodGroup)"},
	"UpdatePodGroup":               {passedThrough, "func(logr.Logger, *v1beta1.PodGroup)"},
	"DeletePodGroup":               {passedThrough, "func(logr.Logger, *v1beta1.PodGroup)"},
	"AddCompositePodGroup":         {passedThrough, "func(logr.Logger, *v1alpha3.CompositePodGroup)"},
	"UpdateCompositePodGroup":      {passedThrough, "func(logr.Logger, *v1alpha3.CompositePodGroup)"},
	"DeleteCompositePodGroup":      {passedThrough, "func(logr.Logger, *v1alpha3.CompositePodGroup)"},

	// These only read, for tests and debugging. They leave out Muster's pods.
	"GetPod":                     {passedThrough, "func(string, string, *v1.PodSchedulingGroup) (*framework.QueuedPodInfo, bool)"},
	"GetPodGroup":                {passedThrough, "func(string, string, framework.EntityKeyType) (*framework.QueuedPodGroupInfo, bool)"},
	"PendingPods":                {passedThrough, "func() ([]*v1.Pod, string)"},
	"InFlightPods":               {passedThrough, "func() []*v1.Pod"},
	"PodsInActiveQ":              {passedThrough, "func() []*v1.Pod"},
	"PodsInBackoffQ":             {passedThrough, "func() []*v1.Pod"},
	"UnschedulablePods":          {passedThrough, "func() []*v1.Pod"},
	"PendingPodGroupPods":        {passedThrough, "func() []*v1.Pod"},
	"IncompletePodGroupPodsPods": {passedThrough, "func() []*v1.Pod"},
}

var cacheMethods = map[string]pinnedMethod{
	// Whatever changes a node or its pods changes the core in the same step.
	"AssumePod":        {overridden, "func(logr.Logger, *v1.Pod) error"},
	"ForgetPod":        {overridden, "func(logr.Logger, *v1.Pod) error"},
	"RemoveAssumedPod": {overridden, "func(logr.Logger, *v1.Pod) error"},
	"AddPod":           {overridden, "func(logr.Logger, *v1.Pod) error"},
	"UpdatePod":        {overridden, "func(logr.Logger, *v1.Pod, *v1.Pod) error"},
	"RemovePod":        {overridden, "func(logr.Logger, *v1.Pod) error"},
	"AddNode":          {overridden, "func(logr.Logger, *v1.Node)"},
	"UpdateNode":       {overridden, "func(logr.Logger, *v1.Node, *v1.Node)"},
	"RemoveNode":       {overridden, "func(logr.Logger, *v1.Node) error"},

	// These change no node and no pod in the cache.
	"NodeCount":      {passedThrough, "func() int"},
	"PodCount":       {passedThrough, "func() (int, error)"},
	"GetNode":        {passedThrough, "func(string) (*framework.NodeInfo, error)"},
	"GetPod":         {passedThrough, "func(*v1.Pod) (*v1.Pod, error)"},
	"IsAssumedPod":   {passedThrough, "func(*v1.Pod) (bool, error)"},
	"UpdateSnapshot": {passedThrough, "func(logr.Logger, *cache.Snapshot) error"},
	"Dump":           {passedThrough, "func() *cache.Dump"},

	// This only sends a request. Its outcome comes back as AddPod or ForgetPod.
	"BindPod": {passedThrough, "func(*v1.Binding) (<-chan error, error)"},

	// These serve the GenericWorkload feature, with which Muster refuses to start.
	"PodGroupStates":                {passedThrough, "func() framework.PodGroupStateLister"},
	"PodGroups":                     {passedThrough, "func() framework.PodGroupLister"},
	"CompositePodGroupStates":       {passedThrough, "func() framework.CompositePodGroupStateLister"},
	"CompositePodGroups":            {passedThrough, "func() framework.CompositePodGroupLister"},
	"AddPodGroupMember":             {passedThrough, "func(*v1.Pod)"},
	"UpdatePodGroupMember":          {passedThrough, "func(logr.Logger, *v1.Pod, *v1.Pod)"},
	"RemovePodGroupMember":          {passedThrough, "func(*v1.Pod)"},
	"AddPodGroup":                   {passedThrough, "func(*v1beta1.PodGroup)"},
	"UpdatePodGroup":                {passedThrough, "func(logr.Logger, *v1beta1.PodGroup, *v1beta1.PodGroup)"},
	"RemovePodGroup":                {passedThrough, "func(logr.Logger, *v1beta1.PodGroup)"},
	"AddCompositePodGroup":          {passedThrough, "func(logr.Logger, *v1alpha3.CompositePodGroup)"},
	"UpdateCompositePodGroup":       {passedThrough, "func(logr.Logger, *v1alpha3.CompositePodGroup, *v1alpha3.CompositePodGroup)"},
	"RemoveCompositePodGroup":       {passedThrough, "func(logr.Logger, *v1alpha3.CompositePodGroup)"},
	"BuildHierarchySnapshotFromPod": {passedThrough, "func(*v1.Pod) (framework.PodGroupManager, error)"},
	"GetRootKeyForGroup":            {passedThrough, "func(framework.EntityKey) (framework.EntityKey, bool, error)"},
}

func TestEveryMethodOfUpstreamsQueueIsDecided(t *testing.T) {
	checkMethods(t, reflect.TypeFor[queue.SchedulingQueue](), reflect.TypeFor[line](), queueMethods,
		"Can it put one of Muster's pods into the stock queue, or does it bring news that a waiting gang needs?")
}

func TestEveryMethodOfUpstreamsCacheIsDecided(t *testing.T) {
	checkMethods(t, reflect.TypeFor[cache.Cache](), reflect.TypeFor[watchedCache](), cacheMethods,
		"Does it change a node or the pods on one, which the core has to see in the same step?")
}

func checkMethods(t *testing.T, upstream, wrapper reflect.Type, pinned map[string]pinnedMethod, question string) {
	t.Helper()
	declared := declaredMethods(t, wrapper.Name())
	for method := range upstream.Methods() {
		name, signature := upstream.Name()+"."+method.Name, method.Type.String()
		switch pin, known := pinned[method.Name]; {
		case !known:
			t.Errorf("%s is new upstream. %s\nIf so, override it on %s. If not, say why it is safe to pass through. Then pin it here:\n%q: {%s or %s, %q},",
				name, question, wrapper.Name(), method.Name, overridden, passedThrough, signature)
		case pin.signature != signature:
			t.Errorf("%s has a new signature. %s Decide again, and pin it.\nwas: %s\nnow: %s", name, question, pin.signature, signature)
		case pin.treatment == overridden && !declared.Has(method.Name):
			t.Errorf("%s is pinned as overridden, but %s passes it through. %s", name, wrapper.Name(), question)
		case pin.treatment == passedThrough && declared.Has(method.Name):
			t.Errorf("%s is pinned as passed through, but %s overrides it. Pin it as overridden.", name, wrapper.Name())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pinned)) {
		if _, exists := upstream.MethodByName(name); !exists {
			t.Errorf("%s.%s is gone upstream. Find what does its work now, and whether %s has to override that. Then unpin it.",
				upstream.Name(), name, wrapper.Name())
		}
	}
}

// declaredMethods reads the package's source, since reflection cannot tell a type's own methods from embedded ones.
func declaredMethods(t *testing.T, receiver string) sets.Set[string] {
	t.Helper()
	paths, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	names := sets.New[string]()
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			method, isFunc := declaration.(*ast.FuncDecl)
			if !isFunc || method.Recv == nil {
				continue
			}
			if strings.TrimPrefix(types.ExprString(method.Recv.List[0].Type), "*") == receiver {
				names.Insert(method.Name.Name)
			}
		}
	}
	return names
}
