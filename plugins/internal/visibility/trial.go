package visibility

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	validation "k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
	"muster.dev/muster/plugins/internal/core/occupancy"
)

// Desk answers the questions that take the scheduler's own time. It is asked only while this replica leads.
// An error that has no API status is about the question.
type Desk interface {
	Resources(objects []runtime.RawExtension) ([]schema.GroupResource, error)
	Try(ctx context.Context, namespace string, objects []runtime.RawExtension) (visibilityv1alpha1.TrialStatus, error)
	Advise(ctx context.Context, namespace, gang string) (visibilityv1alpha1.TrialStatus, error)
	Drain(ctx context.Context, nodes []string) (visibilityv1alpha1.DrainTrialStatus, error)
	Nodes(occupancy.Query) []visibilityv1alpha1.NodeUsage
}

const (
	maxRequestBytes = 1 << 20
	maxDrainedNodes = 1000
)

// inquirer is what the storages share that ask the Desk.
type inquirer struct {
	board      *board.Board
	desk       Desk
	authorizer authorizer.Authorizer
}

func (*inquirer) Destroy() {}

func (q *inquirer) ready() error {
	if q.board.Latest() == nil {
		return unavailable("the scheduler is still reading the cluster's state")
	}
	return nil
}

// require is for a right beside that to the request itself.
func (q *inquirer) require(ctx context.Context, of schema.GroupResource, verb string, resource schema.GroupResource, name string) error {
	caller, _ := request.UserFrom(ctx) // No request comes this far without one.
	namespace := request.NamespaceValue(ctx)
	decision, _, err := q.authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: caller, Verb: verb, Namespace: namespace, APIGroup: resource.Group, Resource: resource.Resource, Name: name, ResourceRequest: true,
	})
	switch {
	case decision == authorizer.DecisionAllow:
		return nil
	case err != nil:
		return apierrors.NewInternalError(err)
	case namespace == "":
		return apierrors.NewForbidden(of, "", fmt.Errorf("user %q may not %s %s in all namespaces", caller.GetName(), verb, resource))
	default:
		return apierrors.NewForbidden(of, "", fmt.Errorf("user %q may not %s %s in namespace %q", caller.GetName(), verb, resource, namespace))
	}
}

// invalid blames a field for an error that has no status of its own.
func invalid[T string | validation.OmitValueType](kind, name, path string, value T, err error) error {
	if status := apierrors.APIStatus(nil); err == nil || errors.As(err, &status) {
		return err
	}
	return apierrors.NewInvalid(visibilityv1alpha1.SchemeGroupVersion.WithKind(kind).GroupKind(), name,
		validation.ErrorList{validation.Invalid(validation.NewPath("spec", path), value, err.Error())})
}

type trialStorage struct{ *inquirer }

func (trialStorage) New() runtime.Object     { return &visibilityv1alpha1.Trial{} }
func (trialStorage) NamespaceScoped() bool   { return true }
func (trialStorage) GetSingularName() string { return "trial" }

// Create answers without the objects, which the caller has.
func (s trialStorage) Create(ctx context.Context, object runtime.Object, _ rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	asked, namespace := object.(*visibilityv1alpha1.Trial), request.NamespaceValue(ctx)
	answer := &visibilityv1alpha1.Trial{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: asked.Name}, Spec: visibilityv1alpha1.TrialSpec{Gang: asked.Spec.Gang}}
	err := s.ready()
	switch spec := asked.Spec; {
	case err != nil:
	case (spec.Gang == "") == (len(spec.Objects) == 0):
		err = invalid("Trial", asked.Name, "gang", spec.Gang, errors.New("give either spec.gang or spec.objects"))
	case spec.Gang != "":
		if err = s.require(ctx, trialResource, "get", gangResource, spec.Gang); err == nil {
			answer.Status, err = s.desk.Advise(ctx, namespace, spec.Gang)
		}
		err = invalid("Trial", asked.Name, "gang", spec.Gang, err)
	default:
		answer.Status, err = s.try(ctx, spec.Objects)
		err = invalid("Trial", asked.Name, "objects", validation.OmitValueType{}, err)
	}
	return answer, err
}

func (s trialStorage) try(ctx context.Context, objects []runtime.RawExtension) (visibilityv1alpha1.TrialStatus, error) {
	resources, err := s.desk.Resources(objects)
	for i := 0; i < len(resources) && err == nil; i++ {
		err = s.require(ctx, trialResource, "create", resources[i], "")
	}
	if err != nil {
		return visibilityv1alpha1.TrialStatus{}, err
	}
	return s.desk.Try(ctx, request.NamespaceValue(ctx), objects)
}

type drainStorage struct{ *inquirer }

func (drainStorage) New() runtime.Object     { return &visibilityv1alpha1.DrainTrial{} }
func (drainStorage) NamespaceScoped() bool   { return false }
func (drainStorage) GetSingularName() string { return "draintrial" }

// Create names the gangs of every namespace.
func (s drainStorage) Create(ctx context.Context, object runtime.Object, _ rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	asked := object.(*visibilityv1alpha1.DrainTrial)
	answer := &visibilityv1alpha1.DrainTrial{ObjectMeta: metav1.ObjectMeta{Name: asked.Name}, Spec: asked.Spec}
	err := cmp.Or(s.ready(), s.require(ctx, drainResource, "list", gangResource, ""))
	if n := len(asked.Spec.Nodes); err == nil && (n == 0 || n > maxDrainedNodes) {
		err = fmt.Errorf("there are %d, but must be from 1 to %d", n, maxDrainedNodes)
	}
	if err == nil {
		answer.Status, err = s.desk.Drain(ctx, asked.Spec.Nodes)
	}
	return answer, invalid("DrainTrial", asked.Name, "nodes", validation.OmitValueType{}, err)
}
