// Package foresee reads manifests as the gangs that the scheduler would see if they were created. It plays the API
// server and the controllers, up to the moment at which the first pod would run, and changes nothing that exists.
package foresee

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/foresee/admit"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

// The most that one set of manifests may make. Pods that come later count too.
const (
	MaxPods  = 5000
	MaxGangs = 64
)

// Manifests is what would exist once they were created. It is for one goroutine at a time.
type Manifests struct {
	namespace string
	kinds     operator.Kinds
	workloads []*made
	// objects has the owners, the groups and whatever else gangs are described from.
	objects []metav1.Object
	// templates has the ResourceClaimTemplates that the pods name, and claims those of their ResourceClaims that do not exist yet.
	templates, claims map[string]*resourcev1.ResourceClaimSpec
	// scales has the replicas of the owners of other kinds.
	scales   scales
	warnings manifest.Warnings
}

// made is the pods of one manifest.
type made struct {
	// label has its kind and its name.
	label string
	pods  []pod
	// operated has the operators' objects among their owners.
	operated []*operator.Object
}

type pod struct {
	*corev1.Pod
	// scheduler and shape are as the manifest has them.
	scheduler string
	shape     uint64
}

// reader is Manifests in the making.
type reader struct {
	*Manifests
	ctx       context.Context
	client    kubernetes.Interface
	documents []*document
	// current is the workload that is being read.
	current *made
	budget  budget
	server  *admit.Server
	claimed
	// nodes is read for the first DaemonSet.
	nodes *corev1.NodeList
}

// Read makes the owners and the pods. Its errors are for the user who wrote the manifests, unless they have an API status.
func Read(ctx context.Context, client kubernetes.Interface, kinds operator.Kinds, namespace string, objects []runtime.RawExtension) (*Manifests, error) {
	r := &reader{ctx: ctx, client: client, Manifests: &Manifests{
		namespace: namespace, kinds: kinds, scales: scales{},
		templates: map[string]*resourcev1.ResourceClaimSpec{}, claims: map[string]*resourcev1.ResourceClaimSpec{},
	}}
	var err error
	if r.documents, err = parse(kinds, objects); err == nil {
		err = r.readAll()
	}
	if errors.Is(err, admit.ErrUnanswered) {
		return nil, apierrors.NewServiceUnavailable(manifest.Clipped(err.Error()))
	} else if err != nil {
		return nil, errors.New(manifest.Clipped(err.Error()))
	}
	return r.Manifests, nil
}

func (r *reader) readAll() error {
	if err := checkNames(r.documents, r.namespace); err != nil {
		return err
	}
	if err := r.lookUpPolicies(); err != nil {
		return err
	}
	for _, d := range r.documents {
		if err := r.read(d); err != nil {
			return fmt.Errorf("%s: %w", d, err)
		}
	}
	if len(r.workloads) == 0 {
		return fmt.Errorf("the manifests have no workload with pods, such as a Job or a Deployment%s", r.warnings.AsCause())
	}
	// Most that have too many are refused here, without the scheduler's lock.
	if err := checkCount(r.locate(r.owners(&workload.Owners{}), r.allPods())); err != nil {
		return err
	}
	r.server.CheckQuotas()
	return nil
}

func (r *reader) read(d *document) error {
	switch {
	case r.ctx.Err() != nil:
		return r.ctx.Err()
	case d.kind == nil:
		r.warnings.Add("%s is left out of the trial, since it is no workload", d)
		return nil
	case d.kind.read == nil:
		return nil
	}
	r.current = &made{label: d.String()}
	if err := d.kind.read(r, d); err != nil {
		return err
	}
	if len(r.current.pods) > 0 {
		r.workloads = append(r.workloads, r.current)
	} else if d.kind.makesPods {
		r.warnings.Add("%s would have no pods", d)
	}
	return nil
}

func (m *Manifests) allPods() (pods []pod) {
	for _, w := range m.workloads {
		pods = append(pods, w.pods...)
	}
	return pods
}

// Resources returns what somebody has to be allowed to create, to submit the workloads and their PodGroups.
func Resources(kinds operator.Kinds, objects []runtime.RawExtension) ([]schema.GroupResource, error) {
	documents, err := parse(kinds, objects)
	if err != nil {
		return nil, errors.New(manifest.Clipped(err.Error()))
	}
	var resources []schema.GroupResource
	for _, d := range documents {
		if d.kind != nil && !d.kind.right.Empty() && !slices.Contains(resources, d.kind.right) {
			resources = append(resources, d.kind.right)
		}
	}
	return resources, nil
}
