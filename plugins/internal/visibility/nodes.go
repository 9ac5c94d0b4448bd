package visibility

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/endpoints/request"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/occupancy"
)

type nodeStorage struct{ *inquirer }

func (nodeStorage) New() runtime.Object     { return &visibilityv1alpha1.NodeUsage{} }
func (nodeStorage) NewList() runtime.Object { return &visibilityv1alpha1.NodeUsageList{} }
func (nodeStorage) NamespaceScoped() bool   { return true }
func (nodeStorage) GetSingularName() string { return "nodeusage" }

// List has one page, whatever the limit, so that the nodes add up to one moment.
func (s nodeStorage) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	fields, err := selected(options)
	if err = cmp.Or(err, s.ready()); err != nil {
		return nil, err
	}
	if by := fields[byField]; by != "" {
		if problems := validation.IsQualifiedName(by); len(problems) > 0 {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("%s is %q, which is no label's key: %s", byField, by, problems[0]))
		}
	}
	list := &visibilityv1alpha1.NodeUsageList{Items: []visibilityv1alpha1.NodeUsage{}}
	if !wantsLabels(options) {
		list.Items = s.desk.Nodes(occupancy.Query{Scope: request.NamespaceValue(ctx), By: fields[byField], Node: fields[nameField]})
	}
	return list, nil
}

var nodeColumns = []metav1.TableColumnDefinition{
	{Name: "Name", Type: "string", Format: "name", Description: "The node's name."},
	{Name: "Group", Type: "string", Description: descriptions["NodeUsage.group"]},
	{Name: "Accelerator", Type: "string", Description: descriptions["NodeUsage.accelerator"]},
	{Name: "Used", Type: "integer", Description: descriptions["NodeUsage.used"]},
	{Name: "Reserved", Type: "integer", Description: descriptions["NodeUsage.reserved"]},
	{Name: "Free", Type: "integer", Description: descriptions["NodeUsage.free"]},
	{Name: "Stranded", Type: "integer", Description: descriptions["NodeUsage.stranded"]},
}

func (nodeStorage) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	list, ok := object.(*visibilityv1alpha1.NodeUsageList)
	if !ok {
		return nil, fmt.Errorf("a %T is not a list of nodes' usage", object)
	}
	table := newTable(nodeColumns, options)
	for _, n := range list.Items {
		count := func(list corev1.ResourceList) int64 { return list.Name(n.Accelerator, "").Value() }
		table.Rows = append(table.Rows, metav1.TableRow{
			Object: runtime.RawExtension{Object: &n},
			Cells:  []any{cell(n.Name), cell(n.Group), cell(string(n.Accelerator)), count(n.Used), count(n.Reserved), count(n.Free), count(n.Stranded)},
		})
	}
	return table, nil
}
