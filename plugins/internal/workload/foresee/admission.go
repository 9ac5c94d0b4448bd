package foresee

import (
	"errors"
	"fmt"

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
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	_ "k8s.io/kubernetes/pkg/apis/apps/install" // These have the API server's defaults and conversions.
	_ "k8s.io/kubernetes/pkg/apis/batch/install"
	"k8s.io/kubernetes/pkg/apis/core"
	_ "k8s.io/kubernetes/pkg/apis/core/install"
	_ "k8s.io/kubernetes/pkg/apis/resource/install"
	_ "k8s.io/kubernetes/pkg/apis/scheduling/install"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"
	"k8s.io/kubernetes/plugin/pkg/admission/priority"
	"k8s.io/kubernetes/plugin/pkg/admission/runtimeclass"

	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

var scheme = legacyscheme.Scheme

// admission is the API server's own plugins. Their informers never run, but are filled from the cluster and the manifests.
type admission struct {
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
func (r *reader) without(what, consequence string, err error) error {
	if apierrors.IsForbidden(err) {
		r.warnings.add("the scheduler may not list %s, so %s: %s", what, consequence, updateRoles)
		return nil
	}
	return lookUpError(what, err)
}

// errUnanswered is no fault of the manifests.
var errUnanswered = errors.New("the API server failed, so try again")

func lookUpError(what string, err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("the scheduler may not read %s: %s", what, updateRoles)
	} else if err != nil {
		return fmt.Errorf("reading %s: %w: %w", what, errUnanswered, err)
	}
	return nil
}

func (r *reader) lookUpPolicies() error {
	factory := informers.NewSharedInformerFactory(r.client, 0)
	r.priorities, r.runtimes = priority.NewPlugin(), runtimeclass.NewRuntimeClass()
	r.priorities.SetExternalKubeInformerFactory(factory)
	r.runtimes.SetExternalKubeInformerFactory(factory)
	r.runtimes.SetExternalKubeClientSet(r.client)
	r.priorityClasses = factory.Scheduling().V1().PriorityClasses().Informer().GetStore()
	r.runtimeClasses = factory.Node().V1().RuntimeClasses().Informer().GetStore()

	runtimes, err := each[nodev1.RuntimeClass](r, runtimeClassKind)
	for _, class := range runtimes {
		class.Namespace = ""
		put(r.runtimeClasses, class)
	}
	return errors.Join(err, r.lookUpPriorities(), r.lookUpLimitRanges(), r.lookUpQuotas())
}

// put cannot fail for an object that has metadata.
func put(store cache.Store, object metav1.Object) { _ = store.Add(object) }

func has(store cache.Store, name string) bool {
	_, found := workload.Named[metav1.Object](store, "", name)
	return found
}

func (r *reader) lookUpPriorities() error {
	stated, err := each[schedulingv1.PriorityClass](r, priorityClassKind)
	if err != nil {
		return err
	}
	list, err := r.client.SchedulingV1().PriorityClasses().List(r.ctx, cached)
	if r.classesHidden = err != nil; err == nil {
		for i := range list.Items {
			put(r.priorityClasses, &list.Items[i])
		}
	}
	for _, class := range stated {
		class.Namespace = ""
		put(r.priorityClasses, class)
	}
	return r.without("PriorityClasses", "the trial goes without the default one", err)
}

func (r *reader) lookUpLimitRanges() (err error) {
	if r.limitRanges, err = each[corev1.LimitRange](r, limitRangeKind); err != nil {
		return err
	}
	list, err := r.client.CoreV1().LimitRanges(r.namespace).List(r.ctx, cached)
	if err != nil {
		return r.without("LimitRanges", "the pods are tried without their defaults", err)
	}
	for i := range list.Items {
		if r.find(limitRangeKind, list.Items[i].Name) == nil {
			r.limitRanges = append(r.limitRanges, &list.Items[i])
		}
	}
	return nil
}

// create defaults and validates an object in place, as the API server would. admit, if any, runs between the two.
func (r *reader) create(object runtime.Object, strategy rest.RESTCreateStrategy, admit func(internal runtime.Object) error) error {
	if err := r.ctx.Err(); err != nil {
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
	ctx := request.WithRequestInfo(r.ctx, &request.RequestInfo{IsResourceRequest: true, APIGroup: kinds[0].Group, APIVersion: kinds[0].Version})
	strategy.PrepareForCreate(ctx, internal)
	if problems := rest.ValidateCreate(ctx, internal, strategy); len(problems) > 0 {
		const mostShown = 5
		return problems[:min(len(problems), mostShown)].ToAggregate()
	}
	return scheme.Convert(internal, object, nil)
}

// createWith is create for an object with a pod's spec. The scheduler's own feature gates would drop the pod's
// PodGroup, which Muster reads whatever they say.
func (r *reader) createWith(spec *corev1.PodSpec, object runtime.Object, strategy rest.RESTCreateStrategy, admit func(runtime.Object) error) error {
	group := spec.SchedulingGroup
	spec.SchedulingGroup = nil
	err := r.create(object, strategy, admit)
	spec.SchedulingGroup = group
	return err
}

// maxTolerations is far more than any pod needs. Kubernetes and Muster compare each with all the others.
const maxTolerations = 256

func (r *reader) admit(pod *corev1.Pod) error {
	if n := len(pod.Spec.Tolerations); n > maxTolerations {
		return fmt.Errorf("spec.tolerations has %d entries, but a trial takes at most %d", n, maxTolerations)
	}
	if err := r.checkPriorityClass(pod.Spec.PriorityClassName); err != nil {
		return err
	}
	return r.createWith(&pod.Spec, pod, podregistry.Strategy, func(internal runtime.Object) error { return r.runPlugins(internal.(*core.Pod)) })
}

func (r *reader) checkPriorityClass(name string) error {
	switch {
	case name == "" || has(r.priorityClasses, name):
		return nil
	case r.classesHidden:
		return fmt.Errorf("spec.priorityClassName is %s, but the scheduler may not list PriorityClasses: %s", annotation.Quoted(name), updateRoles)
	}
	return fmt.Errorf("spec.priorityClassName is %s, but there is no such PriorityClass", annotation.Quoted(name))
}

func (r *reader) runPlugins(pod *core.Pod) error {
	creation := apiadmission.NewAttributesRecord(pod, nil, corev1.SchemeGroupVersion.WithKind("Pod"), pod.Namespace, pod.Name,
		corev1.SchemeGroupVersion.WithResource("pods"), "", apiadmission.Create, &metav1.CreateOptions{}, true, nil)
	for _, limits := range r.limitRanges {
		if err := limitranger.PodMutateLimitFunc(limits, pod); err != nil {
			return err
		}
	}
	if err := r.priorities.Admit(r.ctx, creation, nil); err != nil {
		return err
	}
	if err := r.lookUpRuntimeClass(pod.Spec.RuntimeClassName); err != nil {
		return err
	}
	if err := r.runtimes.Admit(r.ctx, creation, nil); err != nil {
		return err
	}
	for _, limits := range r.limitRanges {
		if err := limitranger.PodValidateLimitFunc(limits, pod); err != nil {
			return fmt.Errorf("LimitRange %q refuses it: %w", limits.Name, err)
		}
	}
	return r.runtimes.Validate(r.ctx, creation, nil)
}

func (r *reader) lookUpRuntimeClass(name *string) error {
	if name == nil || has(r.runtimeClasses, *name) {
		return nil
	}
	class, err := r.client.NodeV1().RuntimeClasses().Get(r.ctx, *name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("spec.runtimeClassName is %s, but there is no such RuntimeClass", annotation.Quoted(*name))
	} else if err == nil {
		put(r.runtimeClasses, class)
	}
	return lookUpError("RuntimeClass "+annotation.Quoted(*name), err)
}
