package visibility

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	corelisters "k8s.io/client-go/listers/core/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

var queueViewResource = visibilityv1alpha1.SchemeGroupVersion.WithResource("queueviews").GroupResource()

// queueStorage shows a namespace the queues that concern it, and a caller who may list across namespaces all of them.
type queueStorage struct {
	gangs      *gangStorage
	namespaces corelisters.NamespaceLister
}

func (*queueStorage) New() runtime.Object     { return &visibilityv1alpha1.QueueView{} }
func (*queueStorage) NewList() runtime.Object { return &visibilityv1alpha1.QueueViewList{} }
func (*queueStorage) NamespaceScoped() bool   { return true }
func (*queueStorage) GetSingularName() string { return "queueview" }
func (*queueStorage) Destroy()                {}

func (s *queueStorage) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	fields, err := selected(options)
	if err != nil {
		return nil, err
	}
	snapshot, err := s.gangs.latest()
	if err != nil {
		return nil, err
	}
	list := &visibilityv1alpha1.QueueViewList{Items: []visibilityv1alpha1.QueueView{}}
	scope, own, concerning := request.NamespaceValue(ctx), "", sets.New[string]()
	if scope != "" {
		// A namespace that does not exist has no queues, as it has no pods.
		if namespace, err := s.namespaces.Get(scope); err == nil {
			own, concerning = queuesOf(namespace, snapshot)
		}
	}
	for _, q := range snapshot.Queues {
		name, named := fields[nameField]
		if q.Exists && (scope == "" || concerning.Has(q.Name)) && (!named || name == q.Name) && !wantsLabels(options) {
			list.Items = append(list.Items, viewOf(q, scope, own))
		}
	}
	return list, nil
}

// queuesOf leaves out a queue that the namespace may not use, or naming one in a gang would be enough to read it.
func queuesOf(namespace *corev1.Namespace, snapshot *board.Snapshot) (own string, concerning sets.Set[string]) {
	// A bad annotation names no queue, and the namespace's gangs are told so.
	home, _ := annotation.Queue([]annotation.Source{annotation.On("Namespace", &namespace.ObjectMeta)})
	own, concerning = cmp.Or(home.Value, musterv1alpha1.DefaultQueue), sets.New[string]()
	inNamespace := func(g visibilityv1alpha1.Gang) bool { return g.Namespace == namespace.Name }
	refuses := func(q *board.Queue) bool {
		return q.Selector != nil && !q.Selector.Matches(labels.Set(namespace.Labels))
	}
	for _, q := range snapshot.Queues {
		open := home.Value == "" || q.Selector != nil
		if q.Name != own && (!open || !slices.ContainsFunc(q.Gangs, inNamespace)) {
			continue
		}
		chain := snapshot.Chain(q)
		if slices.ContainsFunc(chain, refuses) {
			continue
		}
		for len(chain) > 1 && !bindsDescendants(&chain[len(chain)-1].Spec) {
			chain = chain[:len(chain)-1]
		}
		for _, level := range chain {
			concerning.Insert(level.Name)
		}
	}
	return own, concerning
}

func bindsDescendants(spec *musterv1alpha1.QueueSpec) bool {
	bounded := len(spec.Limit)+len(spec.UserLimit)+len(spec.Guaranteed)+len(spec.Pools) > 0
	return bounded || spec.Suspend || spec.MinRuntime != nil || spec.MaxRuntime != nil
}

func viewOf(q *board.Queue, scope, own string) visibilityv1alpha1.QueueView {
	view := visibilityv1alpha1.QueueView{
		ObjectMeta: metav1.ObjectMeta{Name: q.Name, Namespace: scope, CreationTimestamp: metav1.NewTime(q.Created)},
		Own:        q.Name == own, Implicit: q.Created.IsZero(), Spec: *q.Spec.DeepCopy(), Status: *q.Status.DeepCopy(),
	}
	if scope == "" {
		return view
	}
	view.Spec.Expedite = slices.DeleteFunc(view.Spec.Expedite, func(entry string) bool { return !strings.HasPrefix(entry, scope+"/") })
	for i := range view.Status.Conditions {
		// Its message quotes the selector.
		if condition := &view.Status.Conditions[i]; condition.Reason == string(musterv1alpha1.InvalidSpec) {
			condition.Message = "the namespaceSelector of this queue, or of one above it, is not valid"
		}
	}
	return view
}

var queueColumns = []metav1.TableColumnDefinition{
	{Name: "Name", Type: "string", Format: "name", Description: "The queue's name."},
	{Name: "Parent", Type: "string", Description: "The queue above it."},
	{Name: "Used", Type: "string", Description: "What its pods and those below it are charged."},
	{Name: "Guaranteed", Type: "string", Description: "What it can always take back from borrowers."},
	{Name: "Limit", Type: "string", Description: "The most that it may use."},
	{Name: "Pending", Type: "integer", Description: "How many of its own gangs wait."},
	{Name: "Running", Type: "integer", Description: "How many of its own gangs run."},
}

func (*queueStorage) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	list, ok := object.(*visibilityv1alpha1.QueueViewList)
	if !ok {
		return nil, fmt.Errorf("a %T is not a list of queues", object)
	}
	table := newTable(queueColumns, options)
	for _, q := range list.Items {
		table.Rows = append(table.Rows, metav1.TableRow{Object: runtime.RawExtension{Object: &q}, Cells: []any{
			cell(q.Name), cell(q.Spec.Parent), cell(amounts(q.Status.Used)), cell(amounts(q.Spec.Guaranteed)), cell(amounts(q.Spec.Limit)),
			int64(q.Status.PendingGangs), int64(q.Status.RunningGangs),
		}})
	}
	return table, nil
}
