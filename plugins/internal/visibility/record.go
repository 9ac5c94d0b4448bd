package visibility

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// Record answers about the past, or with nil until it can. The scope is the namespace that the caller was authorized
// for, and an answer has no name from outside it. An empty scope, namespace or name, or a zero time, selects all.
type Record interface {
	Histories(scope, namespace, name string) *visibilityv1alpha1.GangHistoryList
	// HistoriesAfter is one page, by namespace and name. It has a RemainingItemCount unless it is the last.
	HistoriesAfter(scope, namespace, name string, after types.NamespacedName, limit int64) *visibilityv1alpha1.GangHistoryList
	Usage(scope string, by visibilityv1alpha1.UsageKey, since, until time.Time) *visibilityv1alpha1.UsageTotalList
}

const (
	nameField, namespaceField       = "metadata.name", "metadata.namespace"
	byField, sinceField, untilField = "by", "since", "until"

	stillReading = "the scheduler is still reading its record"
)

func onlyFields(resource schema.GroupResource, known ...string) runtime.FieldLabelConversionFunc {
	return func(name, value string) (string, string, error) {
		if !slices.Contains(known, name) {
			return "", "", fmt.Errorf("%s cannot be selected by the field %q: use one of %s", resource.Resource, name, strings.Join(known, ", "))
		}
		return name, value, nil
	}
}

// selected returns the value that each field has to have.
func selected(options *metainternalversion.ListOptions) (map[string]string, error) {
	values := map[string]string{}
	if options.FieldSelector == nil {
		return values, nil
	}
	for _, r := range options.FieldSelector.Requirements() {
		if _, again := values[r.Field]; again || r.Operator == selection.NotEquals {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("the field %q can be selected only once, and only with =", r.Field))
		}
		values[r.Field] = r.Value
	}
	return values, nil
}

// wantsLabels is true of a selector that nothing in the record matches, since nothing there has labels.
func wantsLabels(options *metainternalversion.ListOptions) bool {
	return options.LabelSelector != nil && !options.LabelSelector.Matches(labels.Set{})
}

type historyStorage struct{ record Record }

func (*historyStorage) New() runtime.Object     { return &visibilityv1alpha1.GangHistory{} }
func (*historyStorage) NewList() runtime.Object { return &visibilityv1alpha1.GangHistoryList{} }
func (*historyStorage) NamespaceScoped() bool   { return true }
func (*historyStorage) GetSingularName() string { return "ganghistory" }
func (*historyStorage) Destroy()                {}

func (s *historyStorage) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	switch list := s.record.Histories(request.NamespaceValue(ctx), "", name); {
	case list == nil:
		return nil, unavailable(stillReading)
	case len(list.Items) == 0:
		return nil, apierrors.NewNotFound(historyResource, name)
	default:
		return &list.Items[0], nil
	}
}

// List pages by name, so that a token never expires and any leader can take it. Each page is as of its own moment.
func (s *historyStorage) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	fields, err := selected(options)
	if err != nil {
		return nil, err
	}
	after, err := lastOfPage(options.Continue)
	if err != nil {
		return nil, err
	}
	list := s.record.HistoriesAfter(request.NamespaceValue(ctx), fields[namespaceField], fields[nameField], after, options.Limit)
	if list == nil {
		return nil, unavailable(stillReading)
	}
	if wantsLabels(options) {
		list.Items, list.RemainingItemCount = list.Items[:0], nil
	}
	if list.RemainingItemCount != nil {
		last := list.Items[len(list.Items)-1]
		list.Continue = base64.RawURLEncoding.EncodeToString([]byte(last.Namespace + "/" + last.Name))
	}
	return list, nil
}

// lastOfPage reads a continue token, which names a history that the caller has been given.
func lastOfPage(token string) (types.NamespacedName, error) {
	text, err := base64.RawURLEncoding.DecodeString(token)
	namespace, name, valid := strings.Cut(string(text), "/")
	if token != "" && (err != nil || !valid) {
		return types.NamespacedName{}, apierrors.NewBadRequest(invalidToken)
	}
	return types.NamespacedName{Namespace: namespace, Name: name}, nil
}

var historyColumns = []metav1.TableColumnDefinition{
	{Name: "Name", Type: "string", Format: "name", Description: "The gang's name."},
	{Name: "Queue", Type: "string", Description: descriptions["GangHistory.queue"]},
	{Name: "User", Type: "string", Description: descriptions["GangHistory.user"]},
	{Name: "Last", Type: "string", Description: "The type of the last entry."},
	{Name: "Since", Type: "string", Description: "The time since the last entry."},
}

func (*historyStorage) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	var histories []visibilityv1alpha1.GangHistory
	table := newTable(historyColumns, options)
	switch object := object.(type) {
	case *visibilityv1alpha1.GangHistory:
		histories = append(histories, *object)
	case *visibilityv1alpha1.GangHistoryList:
		histories, table.ListMeta = object.Items, object.ListMeta
	default:
		return nil, fmt.Errorf("a %T is not a gang's history", object)
	}
	for _, h := range histories {
		last := h.Entries[len(h.Entries)-1]
		table.Rows = append(table.Rows, metav1.TableRow{
			Object: runtime.RawExtension{Object: &h},
			Cells:  []any{cell(h.Name), cell(h.Queue), cell(h.User), cell(string(last.Type)), metatable.ConvertToHumanReadableDateType(last.Time)},
		})
	}
	return table, nil
}

type usageStorage struct{ record Record }

func (*usageStorage) New() runtime.Object     { return &visibilityv1alpha1.UsageTotal{} }
func (*usageStorage) NewList() runtime.Object { return &visibilityv1alpha1.UsageTotalList{} }
func (*usageStorage) NamespaceScoped() bool   { return true }
func (*usageStorage) GetSingularName() string { return "usagetotal" }
func (*usageStorage) Destroy()                {}

func (s *usageStorage) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	fields, err := selected(options)
	if err != nil {
		return nil, err
	}
	by := cmp.Or(visibilityv1alpha1.UsageKey(fields[byField]), visibilityv1alpha1.ByQueue)
	if by != visibilityv1alpha1.ByQueue && by != visibilityv1alpha1.ByUser && by != visibilityv1alpha1.ByPool {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("%s is %q, but must be queue, user or pool", byField, by))
	}
	var days [2]time.Time
	for i, field := range []string{sinceField, untilField} {
		if value, given := fields[field]; given {
			if days[i], err = time.Parse(time.DateOnly, value); err != nil {
				return nil, apierrors.NewBadRequest(fmt.Sprintf("%s is %q, but must be a date such as 2026-11-01", field, value))
			}
		}
	}
	list := s.record.Usage(request.NamespaceValue(ctx), by, days[0], days[1])
	if list == nil {
		return nil, unavailable(stillReading)
	}
	if wantsLabels(options) {
		list.Items = list.Items[:0]
	}
	return list, nil
}

var usageColumns = []metav1.TableColumnDefinition{
	{Name: "Name", Type: "string", Format: "name", Description: "The queue, user or pool."},
	{Name: "GPU-Hours", Type: "number", Description: descriptions["UsageTotal.acceleratorSeconds"]},
	{Name: "Starts", Type: "integer", Description: descriptions["UsageTotal.starts"]},
	{Name: "Evictions", Type: "integer", Description: descriptions["UsageTotal.evictions"]},
}

func (*usageStorage) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	list, ok := object.(*visibilityv1alpha1.UsageTotalList)
	if !ok {
		return nil, fmt.Errorf("a %T is not a list of usage", object)
	}
	table := newTable(usageColumns, options)
	for _, total := range list.Items {
		hours := math.Round(total.AcceleratorSeconds/time.Hour.Seconds()*100) / 100
		table.Rows = append(table.Rows, metav1.TableRow{
			Object: runtime.RawExtension{Object: &total}, Cells: []any{cell(total.Name), hours, total.Starts, total.Evictions},
		})
	}
	return table, nil
}
