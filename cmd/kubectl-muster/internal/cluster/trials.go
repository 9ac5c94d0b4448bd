package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// trialTimeout applies without --request-timeout. It outlasts a replica's wait for the leader.
const trialTimeout = 30 * time.Second

// Try asks the scheduler what it would decide.
func (c *Client) Try(ctx context.Context, namespace string, spec visibilityv1alpha1.TrialSpec) (visibilityv1alpha1.TrialStatus, error) {
	var answer visibilityv1alpha1.Trial
	question := &visibilityv1alpha1.Trial{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "kubectl-muster"}, Spec: spec}
	err := c.create(ctx, namespace, "trials", question, &answer)
	return answer.Status, c.trialError(ctx, namespace, "try workloads in namespace "+namespace, err)
}

// TryDrain asks the scheduler what a drain of the nodes would do.
func (c *Client) TryDrain(ctx context.Context, nodes []string) (visibilityv1alpha1.DrainTrialStatus, error) {
	var answer visibilityv1alpha1.DrainTrial
	question := &visibilityv1alpha1.DrainTrial{ObjectMeta: metav1.ObjectMeta{Name: "kubectl-muster"}, Spec: visibilityv1alpha1.DrainTrialSpec{Nodes: nodes}}
	err := c.create(ctx, "", "draintrials", question, &answer)
	return answer.Status, c.trialError(ctx, "", "try a drain", err)
}

// create does not retry, since a refusal may ask for a longer wait than a user would sit through in silence.
func (c *Client) create(ctx context.Context, namespace, resource string, question, answer runtime.Object) error {
	return c.gangs.Post().NamespaceIfScoped(namespace, namespace != "").Resource(resource).Body(question).
		Timeout(cmp.Or(c.gangs.Client.Timeout, trialTimeout)).MaxRetries(0).
		Do(ctx).Into(answer)
}

func (c *Client) trialError(ctx context.Context, namespace, task string, err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsRequestEntityTooLargeError(err):
		return fmt.Errorf("that is too much for one trial, so try fewer objects at once: %w", err)
	case apierrors.IsTooManyRequests(err):
		seconds, _ := apierrors.SuggestsClientDelay(err)
		return fmt.Errorf("the scheduler takes no more trials for now, so ask again in %s: %w", time.Duration(max(seconds, 1))*time.Second, err)
	case apierrors.IsInvalid(err), apierrors.IsTimeout(err):
		return errors.New("the scheduler cannot try that: " + withoutEnvelope(err))
	case apierrors.IsForbidden(err):
		return fmt.Errorf("you may not %s: %w", task, err)
	}
	return c.unanswered(ctx, namespace, task, err)
}

// withoutEnvelope leaves out the Trial's own name and field, which the user has not written.
func withoutEnvelope(err error) string {
	if cause, has := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); has {
		return strings.TrimPrefix(cause.Message, "Invalid value: ")
	}
	return err.Error()
}

// Collection is where the objects of a kind are created.
type Collection struct {
	resource schema.GroupVersionResource
	// Namespaced is false for a kind that is cluster-scoped.
	Namespaced bool
}

// CollectionOf asks the cluster's discovery.
func (c *Client) CollectionOf(kind schema.GroupVersionKind) (Collection, error) {
	mapper, err := c.mapper()
	if err != nil {
		return Collection{}, err
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return Collection{}, fmt.Errorf("this cluster has no kind %s in %s: check the apiVersion, or install its CRD first", kind.Kind, kind.GroupVersion())
	} else if err != nil {
		return Collection{}, err
	}
	return Collection{mapping.Resource, mapping.Scope.Name() == meta.RESTScopeNameNamespace}, nil
}

// DryRun returns the object as the API server would store it, and the server's warnings. It stores nothing.
func (c *Client) DryRun(ctx context.Context, in Collection, namespace string, object json.RawMessage) (_ json.RawMessage, warnings []string, _ error) {
	root := "/apis"
	if in.resource.Group == "" {
		root = "/api"
	}
	result := c.gangs.Post().AbsPath(root, in.resource.Group, in.resource.Version).
		NamespaceIfScoped(namespace, in.Namespaced).Resource(in.resource.Resource).
		Param("dryRun", metav1.DryRunAll).Param("fieldValidation", metav1.FieldValidationStrict).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body([]byte(object)).
		WarningHandler(rest.NoWarnings{}).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, nil, err
	}
	for _, warning := range result.Warnings() {
		warnings = append(warnings, warning.Text)
	}
	stored, err := result.Raw()
	return stored, warnings, err
}
