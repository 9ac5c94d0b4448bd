package foresee

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/composite"
)

// kind is how the manifests of one are read.
type kind struct {
	schema.GroupVersionKind
	// right is what the caller has to be allowed to create, if anything.
	right schema.GroupResource
	// read is nil for one that is only referred to.
	read                     func(*reader, *document) error
	makesPods, clusterScoped bool
}

// The kinds that pods and workloads refer to.
var (
	priorityClassKind  = &kind{GroupVersionKind: schedulingv1.SchemeGroupVersion.WithKind("PriorityClass"), clusterScoped: true}
	runtimeClassKind   = &kind{GroupVersionKind: nodev1.SchemeGroupVersion.WithKind("RuntimeClass"), clusterScoped: true}
	limitRangeKind     = &kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("LimitRange")}
	volumeClaimKind    = &kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim")}
	claimKind          = &kind{GroupVersionKind: resourcev1.SchemeGroupVersion.WithKind("ResourceClaim")}
	claimTemplateKind  = &kind{GroupVersionKind: resourcev1.SchemeGroupVersion.WithKind("ResourceClaimTemplate")}
	runtimeKind        = &kind{GroupVersionKind: trainerVersion.WithKind("TrainingRuntime")}
	clusterRuntimeKind = &kind{GroupVersionKind: trainerVersion.WithKind("ClusterTrainingRuntime"), clusterScoped: true}
)

func workloadKind(resource schema.GroupVersionResource, name string, read func(*reader, *document) error) *kind {
	return &kind{GroupVersionKind: resource.GroupVersion().WithKind(name), right: resource.GroupResource(), read: read, makesPods: true}
}

func groupKind(resource schema.GroupVersionResource, name string, read func(*reader, *document) error) *kind {
	return &kind{GroupVersionKind: resource.GroupVersion().WithKind(name), right: resource.GroupResource(), read: read}
}

func knownKinds(kinds operator.Kinds) []*kind {
	core, apps, batch := corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	var known []*kind
	for _, operated := range kinds.All() {
		known = append(known, workloadKind(operated.Resource, operated.Name, func(r *reader, d *document) error { return r.operated(operated, d, nil) }))
	}
	return append(known,
		workloadKind(core.WithResource("pods"), "Pod", (*reader).barePod),
		workloadKind(apps.WithResource("deployments"), "Deployment", (*reader).deployment),
		workloadKind(apps.WithResource("replicasets"), "ReplicaSet", (*reader).replicaSet),
		workloadKind(apps.WithResource("statefulsets"), "StatefulSet", (*reader).statefulSet),
		workloadKind(apps.WithResource("daemonsets"), "DaemonSet", (*reader).daemonSet),
		workloadKind(batch.WithResource("jobs"), "Job", (*reader).job),
		workloadKind(batch.WithResource("cronjobs"), "CronJob", (*reader).cronJob),
		workloadKind(schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"}, "Rollout", (*reader).rollout),
		groupKind(coscheduling.SchemeGroupVersion.WithResource("podgroups"), "PodGroup", (*reader).coschedulingGroup),
		groupKind(schedulingv1beta1.SchemeGroupVersion.WithResource("podgroups"), "PodGroup", (*reader).nativeGroup),
		groupKind(composite.Resource, "CompositePodGroup", (*reader).compositeGroup),
		&kind{GroupVersionKind: core.WithKind("Namespace"), read: (*reader).ownNamespace, clusterScoped: true},
		priorityClassKind, runtimeClassKind, limitRangeKind, volumeClaimKind, claimKind, claimTemplateKind, runtimeKind, clusterRuntimeKind)
}

// kindOf returns nil for one that has no part in a trial.
func kindOf(d *document, known []*kind) (*kind, error) {
	stated := d.GroupVersionKind()
	if i := slices.IndexFunc(known, func(k *kind) bool { return k.GroupVersionKind == stated }); i >= 0 {
		return known[i], nil
	}
	// Only a custom resource's group has a dot, and such a resource may have a built-in kind's name.
	meant := func(k *kind) bool {
		return strings.EqualFold(k.Kind, stated.Kind) && (k.Group == stated.Group || !strings.Contains(stated.Group, "."))
	}
	if i := slices.IndexFunc(known, meant); i >= 0 {
		return nil, fmt.Errorf("apiVersion is %s, but Muster reads only the kind %s of %s", annotation.Quoted(d.GetAPIVersion()), known[i].Kind, known[i].GroupVersion())
	}
	switch {
	case d.At("spec", "replicas") != nil && d.At("spec", "template", "spec", "containers") != nil:
		// The manifest alone would not prove that it is a workload, so the right to create its kind does not do.
		return &kind{GroupVersionKind: stated, right: corev1.Resource("pods"), read: (*reader).scaled, makesPods: true}, nil
	case hasContainers(d.At("spec")):
		return nil, errors.New("it has a pod template, but Muster cannot tell which pods it would make: " +
			"have its kind described in the scheduler's workloadKinds, or leave it out")
	}
	return nil, nil
}

func hasContainers(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, hasContainers)
	case map[string]any:
		for key, child := range value {
			if _, isList := child.([]any); isList && key == "containers" || hasContainers(child) {
				return true
			}
		}
	}
	return false
}
