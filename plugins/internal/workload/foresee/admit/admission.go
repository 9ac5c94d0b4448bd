// Package admit does to an object what the API server would, with its own code, and stores nothing.
package admit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	_ "k8s.io/kubernetes/pkg/apis/apps/install" // These have the API server's defaults and conversions.
	_ "k8s.io/kubernetes/pkg/apis/batch/install"
	"k8s.io/kubernetes/pkg/apis/core"
	_ "k8s.io/kubernetes/pkg/apis/core/install" // The admission plugins convert pods.
	_ "k8s.io/kubernetes/pkg/apis/resource/install"
	_ "k8s.io/kubernetes/pkg/apis/scheduling/install"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"
	"k8s.io/kubernetes/plugin/pkg/admission/priority"
	"k8s.io/kubernetes/plugin/pkg/admission/runtimeclass"

	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

var scheme = legacyscheme.Scheme

// Stated is the policies that the manifests have.
type Stated struct {
	PriorityClasses []*schedulingv1.PriorityClass
	RuntimeClasses  []*nodev1.RuntimeClass
	LimitRanges     []*corev1.LimitRange
}

// Server is for one request. The informers of its plugins never run, but are filled from the cluster and the manifests.
type Server struct {
	ctx       context.Context
	client    kubernetes.Interface
	namespace string
	warnings  *manifest.Warnings
	quotas    []quotaUse

	priorities                      *priority.Plugin
	runtimes                        *runtimeclass.RuntimeClass
	priorityClasses, runtimeClasses cache.Store
	// classesHidden means that the scheduler may not list the PriorityClasses.
	classesHidden bool
	limitRanges   []*corev1.LimitRange
}

// cached lets the API server answer from memory.
var cached = metav1.ListOptions{ResourceVersion: "0"}

const updateRoles = "update the scheduler's roles"

// without warns of a list that the scheduler's roles are too old for. Any other failure stays an error.
func (s *Server) without(what, consequence string, err error) error {
	if apierrors.IsForbidden(err) {
		s.warnings.Add("the scheduler may not list %s, so %s: %s", what, consequence, updateRoles)
		return nil
	}
	return LookUpError(what, err)
}

// ErrUnanswered is no fault of the manifests.
var ErrUnanswered = errors.New("the API server failed, so try again")

// LookUpError words the error of a read, and is nil for none.
func LookUpError(what string, err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("the scheduler may not read %s: %s", what, updateRoles)
	} else if err != nil {
		return fmt.Errorf("reading %s: %w: %w", what, ErrUnanswered, err)
	}
	return nil
}

// NewServer reads the policies of the cluster and the namespace.
func NewServer(ctx context.Context, client kubernetes.Interface, namespace string, stated Stated, warnings *manifest.Warnings) (*Server, error) {
	s := &Server{ctx: ctx, client: client, namespace: namespace, warnings: warnings, limitRanges: stated.LimitRanges}
	factory := informers.NewSharedInformerFactory(s.client, 0)
	s.priorities, s.runtimes = priority.NewPlugin(), runtimeclass.NewRuntimeClass()
	s.priorities.SetExternalKubeInformerFactory(factory)
	s.runtimes.SetExternalKubeInformerFactory(factory)
	s.runtimes.SetExternalKubeClientSet(s.client)
	s.priorityClasses = factory.Scheduling().V1().PriorityClasses().Informer().GetStore()
	s.runtimeClasses = factory.Node().V1().RuntimeClasses().Informer().GetStore()

	for _, class := range stated.RuntimeClasses {
		class.Namespace = ""
		put(s.runtimeClasses, class)
	}
	return s, errors.Join(s.lookUpPriorities(stated.PriorityClasses), s.lookUpLimitRanges(), s.lookUpQuotas())
}

// put cannot fail for an object that has metadata.
func put(store cache.Store, object metav1.Object) { _ = store.Add(object) }

func has(store cache.Store, name string) bool {
	_, found := workload.Named[metav1.Object](store, "", name)
	return found
}

func (s *Server) lookUpPriorities(stated []*schedulingv1.PriorityClass) error {
	list, err := s.client.SchedulingV1().PriorityClasses().List(s.ctx, cached)
	if s.classesHidden = err != nil; err == nil {
		for i := range list.Items {
			put(s.priorityClasses, &list.Items[i])
		}
	}
	for _, class := range stated {
		class.Namespace = ""
		put(s.priorityClasses, class)
	}
	return s.without("PriorityClasses", "the trial goes without the default one", err)
}

func (s *Server) lookUpLimitRanges() error {
	list, err := s.client.CoreV1().LimitRanges(s.namespace).List(s.ctx, cached)
	if err != nil {
		return s.without("LimitRanges", "the pods are tried without their defaults", err)
	}
	for i := range list.Items {
		if !slices.ContainsFunc(s.limitRanges, func(stated *corev1.LimitRange) bool { return stated.Name == list.Items[i].Name }) {
			s.limitRanges = append(s.limitRanges, &list.Items[i])
		}
	}
	return nil
}

// create defaults and validates an object in place, as the API server would. admit, if any, runs between the two.
func (s *Server) create(object runtime.Object, strategy rest.RESTCreateStrategy, admit func(internal runtime.Object) error) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	kinds, _, err := scheme.ObjectKinds(object)
	if err != nil {
		return err
	}
	scheme.Default(object)
	internal, err := scheme.ConvertToVersion(object, runtime.InternalGroupVersioner)
	if err != nil {
		return err
	}
	if admit != nil {
		if err := admit(internal); err != nil {
			return err
		}
	}
	ctx := request.WithRequestInfo(s.ctx, &request.RequestInfo{IsResourceRequest: true, APIGroup: kinds[0].Group, APIVersion: kinds[0].Version})
	strategy.PrepareForCreate(ctx, internal)
	if problems := rest.ValidateCreate(ctx, internal, strategy); len(problems) > 0 {
		const mostShown = 5
		return problems[:min(len(problems), mostShown)].ToAggregate()
	}
	return scheme.Convert(internal, object, nil)
}

// Create is create for an object with a pod's spec. The scheduler's own feature gates would drop the pod's
// PodGroup, which Muster reads whatever they say.
func (s *Server) Create(spec *corev1.PodSpec, object runtime.Object, strategy rest.RESTCreateStrategy, admit func(runtime.Object) error) error {
	group := spec.SchedulingGroup
	spec.SchedulingGroup = nil
	err := s.create(object, strategy, admit)
	spec.SchedulingGroup = group
	return err
}

// maxTolerations is far more than any pod needs. Kubernetes and Muster compare each with all the others.
const maxTolerations = 256

// Pod is Create with the plugins that decide where a pod fits.
func (s *Server) Pod(pod *corev1.Pod) error {
	if n := len(pod.Spec.Tolerations); n > maxTolerations {
		return fmt.Errorf("spec.tolerations has %d entries, but a trial takes at most %d", n, maxTolerations)
	}
	if err := s.CheckPriorityClass(pod.Spec.PriorityClassName); err != nil {
		return err
	}
	return s.Create(&pod.Spec, pod, podregistry.Strategy, func(internal runtime.Object) error { return s.runPlugins(internal.(*core.Pod)) })
}

// CheckPriorityClass takes an empty name for the default.
func (s *Server) CheckPriorityClass(name string) error {
	switch {
	case name == "" || has(s.priorityClasses, name):
		return nil
	case s.classesHidden:
		return fmt.Errorf("spec.priorityClassName is %s, but the scheduler may not list PriorityClasses: %s", annotation.Quoted(name), updateRoles)
	}
	return fmt.Errorf("spec.priorityClassName is %s, but there is no such PriorityClass", annotation.Quoted(name))
}

func (s *Server) runPlugins(pod *core.Pod) error {
	creation := apiadmission.NewAttributesRecord(pod, nil, corev1.SchemeGroupVersion.WithKind("Pod"), pod.Namespace, pod.Name,
		corev1.SchemeGroupVersion.WithResource("pods"), "", apiadmission.Create, &metav1.CreateOptions{}, true, nil)
	for _, limits := range s.limitRanges {
		if err := limitranger.PodMutateLimitFunc(limits, pod); err != nil {
			return err
		}
	}
	if err := s.priorities.Admit(s.ctx, creation, nil); err != nil {
		return err
	}
	if err := s.lookUpRuntimeClass(pod.Spec.RuntimeClassName); err != nil {
		return err
	}
	if err := s.runtimes.Admit(s.ctx, creation, nil); err != nil {
		return err
	}
	for _, limits := range s.limitRanges {
		if err := limitranger.PodValidateLimitFunc(limits, pod); err != nil {
			return fmt.Errorf("LimitRange %q refuses it: %w", limits.Name, err)
		}
	}
	return s.runtimes.Validate(s.ctx, creation, nil)
}

func (s *Server) lookUpRuntimeClass(name *string) error {
	if name == nil || has(s.runtimeClasses, *name) {
		return nil
	}
	class, err := s.client.NodeV1().RuntimeClasses().Get(s.ctx, *name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("spec.runtimeClassName is %s, but there is no such RuntimeClass", annotation.Quoted(*name))
	} else if err == nil {
		put(s.runtimeClasses, class)
	}
	return LookUpError("RuntimeClass "+annotation.Quoted(*name), err)
}
