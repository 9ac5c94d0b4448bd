// Package twin lets the pods and templates in an informer's cache share the parts in which they are equal. Nobody may change
// such an object, so nobody can tell.
package twin

import (
	"cmp"
	"reflect"
	"sync/atomic"
	"weak"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
)

// maxOwners is for how many the last pod is remembered, for as long as the cache has it.
const maxOwners = 4096

// Transform also drops the managed fields, as the one that kube-scheduler sets does.
func Transform() cache.TransformFunc {
	last := lru.New(maxOwners)
	lastOf := func(owner types.UID) *corev1.Pod {
		if pod, known := last.Get(owner); known {
			return pod.(weak.Pointer[corev1.Pod]).Value()
		}
		return nil
	}
	return func(object any) (any, error) {
		pod, is := object.(*corev1.Pod)
		if !is {
			return object, nil
		}
		pod.ManagedFields = nil
		// An owner's first pod is most like the pod before it, which is remembered under no owner.
		var owner types.UID
		if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
			owner = controller.UID
		}
		if model := cmp.Or(lastOf(owner), lastOf("")); model != nil {
			shareWith(pod, model)
		}
		remembered := weak.Make(pod)
		last.Add(owner, remembered)
		last.Add(types.UID(""), remembered)
		return pod, nil
	}
}

// TransformOwners is Transform for the pod templates of one kind of controller.
func TransformOwners() cache.TransformFunc {
	var last atomic.Pointer[corev1.PodTemplateSpec]
	return func(object any) (any, error) {
		if accessor, is := object.(metav1.Object); is {
			accessor.SetManagedFields(nil)
		}
		if template := templateOf(object); template != nil {
			if model := last.Load(); model != nil {
				shareSpec(&template.Spec, &model.Spec)
			}
			last.Store(template)
		}
		return object, nil
	}
}

func templateOf(object any) *corev1.PodTemplateSpec {
	switch owner := object.(type) {
	case *batchv1.Job:
		return &owner.Spec.Template
	case *appsv1.Deployment:
		return &owner.Spec.Template
	case *appsv1.ReplicaSet:
		return &owner.Spec.Template
	case *appsv1.StatefulSet:
		return &owner.Spec.Template
	default:
		return nil
	}
}

func share[T any](part, model *T) (shared bool) {
	if shared = reflect.DeepEqual(part, model); shared {
		*part = *model
	}
	return shared
}

func shareWith(pod, model *corev1.Pod) {
	share(&pod.Labels, &model.Labels)
	share(&pod.Annotations, &model.Annotations)
	share(&pod.OwnerReferences, &model.OwnerReferences)
	share(&pod.Status.Conditions, &model.Status.Conditions)
	shareSpec(&pod.Spec, &model.Spec)
}

func shareSpec(spec, like *corev1.PodSpec) {
	share(&spec.NodeSelector, &like.NodeSelector)
	share(&spec.Affinity, &like.Affinity)
	share(&spec.Tolerations, &like.Tolerations)
	share(&spec.TopologySpreadConstraints, &like.TopologySpreadConstraints)
	share(&spec.SecurityContext, &like.SecurityContext)
	shareContainers(&spec.Containers, &like.Containers)
	shareContainers(&spec.InitContainers, &like.InitContainers)
	// The volume of the service account's token has another name in each pod.
	if !share(&spec.Volumes, &like.Volumes) {
		for i := range min(len(spec.Volumes), len(like.Volumes)) {
			share(&spec.Volumes[i].VolumeSource, &like.Volumes[i].VolumeSource)
		}
	}
}

func shareContainers(containers, models *[]corev1.Container) {
	if share(containers, models) {
		return
	}
	for i := range min(len(*containers), len(*models)) {
		c, like := &(*containers)[i], &(*models)[i]
		share(&c.Resources, &like.Resources)
		share(&c.Env, &like.Env)
		share(&c.Command, &like.Command)
		share(&c.Args, &like.Args)
	}
}
