// Package proposal makes manifests ready for a trial: as the API server would store them, and with nothing secret.
package proposal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/manifest"
)

// Proposal is what a user would submit.
type Proposal struct {
	// Parts has one for each namespace that would get a workload, in the order of the manifests.
	Parts []Part
	// Notes says what was left out or changed, and has the API server's warnings.
	Notes []string
}

// Part is the objects of one namespace, and those that belong to none.
type Part struct {
	Namespace string
	Objects   []runtime.RawExtension
}

// Target is where objects go that name no namespace.
type Target struct {
	Namespace string
	// Explicit means that the user gave it as a flag, so that no object may name another.
	Explicit bool
}

// maxWorkloads spares the API server a dry run of each, where the scheduler would refuse their pods anyway.
const maxWorkloads = 5000

// Prepare has the API server validate, default and mutate each object, which also checks the user's right to create it.
func Prepare(ctx context.Context, client *cluster.Client, objects []manifest.Object, target Target) (Proposal, error) {
	p := preparation{client: client, all: objects, target: target}
	var leftOut []string
	tried := slices.DeleteFunc(slices.Clone(objects), func(o manifest.Object) bool {
		if partOf(o) == none {
			leftOut = append(leftOut, label(o))
		}
		return partOf(o) == none
	})
	if !slices.ContainsFunc(tried, func(o manifest.Object) bool { return partOf(o) == workload }) {
		return Proposal{}, errors.New("the manifests have no workload, such as a Job or a Deployment" + listed(": they have only ", labels(objects)))
	}
	if len(tried) > maxWorkloads {
		return Proposal{}, fmt.Errorf("the manifests have %d objects, but a trial takes at most %d", len(tried), maxWorkloads)
	}
	for _, o := range tried {
		if err := p.add(ctx, o); err != nil {
			return Proposal{}, fmt.Errorf("%s: %s: %w", o.Source, label(o), err)
		}
	}
	if len(leftOut) > 0 {
		p.note("%s", listed("not sent to the scheduler, which goes by the cluster as it is: ", leftOut))
	}
	return p.proposal(), nil
}

type preparation struct {
	client *cluster.Client
	all    []manifest.Object
	target Target
	ready  []ready
	notes  []string
}

type ready struct {
	// namespace is empty for an object that each part gets.
	namespace string
	workload  bool
	json      json.RawMessage
}

func (p *preparation) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
}

func (p *preparation) add(ctx context.Context, o manifest.Object) error {
	collection, err := p.client.CollectionOf(o.GroupVersionKind())
	if err != nil {
		return err
	}
	r := ready{workload: partOf(o) == workload && collection.Namespaced}
	switch {
	case o.Kind == "Namespace":
		r.namespace = o.Name
	case !collection.Namespaced:
	case p.target.Explicit && o.Namespace != "" && o.Namespace != p.target.Namespace:
		return fmt.Errorf("metadata.namespace is %q, but --namespace is %q", o.Namespace, p.target.Namespace)
	default:
		r.namespace = cmp.Or(o.Namespace, p.target.Namespace)
	}
	if r.json, err = p.dryRun(ctx, o, collection, r.namespace); err == nil && r.workload && o.Kind != "Pod" {
		r.json, err = p.withTolerations(ctx, r.namespace, r.json)
	}
	p.ready = append(p.ready, r)
	return err
}

func (p *preparation) dryRun(ctx context.Context, o manifest.Object, in cluster.Collection, namespace string) (json.RawMessage, error) {
	if job, saved := withoutGeneratedSelector(o); saved {
		p.note("%s was saved from a cluster, and is tried without the selector and the labels that the API server gave it", label(o))
		o.JSON = job
	}
	written, err := asNew(o.JSON, "")
	if err != nil {
		return nil, err
	}
	stored, warnings, err := p.client.DryRun(ctx, in, namespace, written)
	if apierrors.IsAlreadyExists(err) && partOf(o) == referent {
		// It has passed every check but that of its name, by which the workloads know it.
		return written, nil
	} else if apierrors.IsAlreadyExists(err) {
		p.note("%s exists already, so this is tried as a second one beside it", label(o))
		if written, err = asNew(o.JSON, o.Name+"-"); err == nil {
			stored, warnings, err = p.client.DryRun(ctx, in, namespace, written)
		}
	}
	if awaited := p.awaited(err); awaited != "" {
		p.note("%s does not exist yet, so what needs it is tried without the API server's checks and webhooks", awaited)
		return written, nil
	} else if err != nil {
		return nil, fmt.Errorf("the API server would refuse it: %w", err)
	}
	for _, warning := range warnings {
		p.note("%s: %s", label(o), warning)
	}
	return stored, nil
}

// awaited names the object among the manifests whose absence has caused an error. A dry run does not create it.
func (p *preparation) awaited(err error) string {
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return ""
	}
	for _, o := range p.all {
		if absence, known := absences[o.Kind]; known && strings.Contains(err.Error(), fmt.Sprintf(absence, o.Name)) {
			return label(o)
		}
	}
	return ""
}

// absences are the API server's words, by kind. Its admission plugins give no other sign.
var absences = map[string]string{
	"Namespace":      "namespaces %q not found",
	"ServiceAccount": "serviceaccount %q not found",
	"RuntimeClass":   "RuntimeClass %q not found",
	"PriorityClass":  "no PriorityClass with name %s was found",
}

func (p *preparation) proposal() Proposal {
	var parts []Part
	for _, r := range p.ready {
		if r.workload && !slices.ContainsFunc(parts, func(part Part) bool { return part.Namespace == r.namespace }) {
			parts = append(parts, Part{Namespace: r.namespace})
		}
	}
	for i := range parts {
		for _, r := range p.ready {
			if r.namespace == "" || r.namespace == parts[i].Namespace {
				parts[i].Objects = append(parts[i].Objects, runtime.RawExtension{Raw: r.json})
			}
		}
	}
	if len(parts) > 1 {
		p.note("each namespace is tried by itself, so their gangs may count on the same room")
	}
	return Proposal{parts, p.notes}
}
