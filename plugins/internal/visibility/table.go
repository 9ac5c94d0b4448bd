package visibility

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

const (
	none = "<none>"
	// wide is the priority of the columns that kubectl shows only with -o wide.
	wide = 1
)

var columns = []metav1.TableColumnDefinition{
	{Name: "Name", Type: "string", Format: "name", Description: "The gang's name."},
	{Name: "Queue", Type: "string", Description: descriptions["GangStatus.queue"]},
	{Name: "Position", Type: "integer", Description: descriptions["GangStatus.position"]},
	{Name: "Phase", Type: "string", Description: descriptions["GangStatus.phase"]},
	{Name: "Bound", Type: "string", Description: "Bound members, and the minimum."},
	{Name: "Reason", Type: "string", Description: descriptions["GangStatus.reason"]},
	{Name: "Age", Type: "string", Description: "The time since the gang was created."},
	{Name: "Priority", Type: "integer", Priority: wide, Description: descriptions["GangStatus.priority"]},
	{Name: "Requests", Type: "string", Priority: wide, Description: descriptions["GangStatus.requests"]},
	{Name: "Estimated-Start", Type: "string", Priority: wide, Description: descriptions["GangStatus.estimatedStart"]},
	{Name: "Message", Type: "string", Priority: wide, Description: descriptions["GangStatus.message"]},
}

func newTable(columns []metav1.TableColumnDefinition, options runtime.Object) *metav1.Table {
	table := &metav1.Table{}
	if options, ok := options.(*metav1.TableOptions); !ok || options == nil || !options.NoHeaders {
		table.ColumnDefinitions = columns
	}
	return table
}

func (*gangStorage) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	table := newTable(columns, options)
	switch object := object.(type) {
	case *visibilityv1alpha1.Gang:
		table.Rows = []metav1.TableRow{row(object)}
	case *visibilityv1alpha1.GangList:
		table.ListMeta = object.ListMeta
		table.Rows = make([]metav1.TableRow, len(object.Items))
		for i := range object.Items {
			table.Rows[i] = row(&object.Items[i])
		}
	default:
		return nil, fmt.Errorf("a %T is not a gang", object)
	}
	return table, nil
}

func row(gang *visibilityv1alpha1.Gang) metav1.TableRow {
	status := &gang.Status
	var position any = none
	if status.Position > 0 {
		position = int64(status.Position)
	}
	start := none
	if status.EstimatedStart != nil {
		start = status.EstimatedStart.UTC().Format(time.RFC3339)
	}
	if status.EstimateLearned {
		start += " (learned)"
	}
	return metav1.TableRow{
		Object: runtime.RawExtension{Object: gang},
		Cells: []any{
			cell(gang.Name), cell(status.Queue), position, string(status.Phase),
			fmt.Sprintf("%d/%d", status.Bound, status.MinMember), cell(string(status.Reason)),
			metatable.ConvertToHumanReadableDateType(gang.CreationTimestamp),
			int64(status.Priority), cell(amounts(status.Requests)), start, cell(status.Message),
		},
	}
}

// cell makes text fit for a terminal. Queue names and messages come from annotations, and kubectl escapes only some controls.
func cell(text string) string {
	if text == "" {
		return none
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func amounts(list corev1.ResourceList) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(list)) {
		quantity := list[name]
		parts = append(parts, string(name)+"="+quantity.String())
	}
	return strings.Join(parts, ",")
}
