package foresee

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/daemon"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
	"k8s.io/kubernetes/pkg/registry/apps/daemonset"
	"k8s.io/kubernetes/pkg/registry/apps/deployment"
	"k8s.io/kubernetes/pkg/registry/apps/replicaset"
	"k8s.io/kubernetes/pkg/registry/apps/statefulset"
	"k8s.io/utils/ptr"

	"muster.dev/muster/plugins/internal/workload/foresee/admit"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

func controlledBy(owner metav1.Object, version schema.GroupVersion, kind string) *metav1.OwnerReference {
	return metav1.NewControllerRef(owner, version.WithKind(kind))
}

// revisionOf stands in for the hash of a template. No pod that exists has it.
func revisionOf(owner metav1.Object) string { return string(owner.GetUID())[:8] }

func (r *reader) deployment(d *document) error {
	stated, err := manifest.Decode[appsv1.Deployment](d.Document, &r.warnings)
	if err != nil {
		return err
	}
	stated.ObjectMeta = r.fresh(&stated.ObjectMeta, nil)
	if err := r.server.Create(&stated.Spec.Template.Spec, stated, deployment.Strategy, nil); err != nil {
		return err
	}
	r.resume(stated.Spec.Paused)
	r.objects = append(r.objects, stated)
	owner := controlledBy(stated, appsv1.SchemeGroupVersion, "Deployment")
	return r.revision(&stated.ObjectMeta, owner, appsv1.DefaultDeploymentUniqueLabelKey, *stated.Spec.Replicas, &stated.Spec.Template)
}

// revision makes the first ReplicaSet of a Deployment or a Rollout.
func (r *reader) revision(of *metav1.ObjectMeta, owner *metav1.OwnerReference, hashLabel string, replicas int32, template *corev1.PodTemplateSpec) error {
	set := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Template: *template}}
	set.Spec.Template.Labels = labels.Merge(template.Labels, labels.Set{hashLabel: revisionOf(of)})
	set.ObjectMeta = r.fresh(&metav1.ObjectMeta{Name: of.Name, Labels: set.Spec.Template.Labels, Annotations: of.Annotations}, owner)
	return r.runReplicaSet(set)
}

func (r *reader) replicaSet(d *document) error {
	set, err := manifest.Decode[appsv1.ReplicaSet](d.Document, &r.warnings)
	if err != nil {
		return err
	}
	set.ObjectMeta = r.fresh(&set.ObjectMeta, nil)
	if err := r.server.Create(&set.Spec.Template.Spec, set, replicaset.Strategy, nil); err != nil {
		return err
	}
	return r.runReplicaSet(set)
}

func (r *reader) runReplicaSet(set *appsv1.ReplicaSet) error {
	r.objects = append(r.objects, set)
	owner := controlledBy(set, appsv1.SchemeGroupVersion, "ReplicaSet")
	return r.stamp(batch{owner: owner, template: &set.Spec.Template, name: set.Name, first: int(*set.Spec.Replicas)})
}

// replicated is the fields that an Argo Rollout and many other owners share with a Deployment.
type replicated struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Replicas *int32                 `json:"replicas"`
		Paused   bool                   `json:"paused"`
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

func (r *reader) replicated(d *document) (stated *replicated, replicas int32, err error) {
	if stated, err = manifest.Decode[replicated](d.Document, &r.warnings); err != nil {
		return nil, 0, err
	}
	if replicas = ptr.Deref(stated.Spec.Replicas, 1); replicas < 0 {
		return nil, 0, fmt.Errorf("spec.replicas is %d, which must not be negative", replicas)
	}
	stated.ObjectMeta = r.fresh(&stated.ObjectMeta, nil)
	r.resume(stated.Spec.Paused)
	return stated, replicas, nil
}

func (r *reader) rollout(d *document) error {
	if d.At("spec", "workloadRef") != nil {
		return errors.New("spec.workloadRef is set, but a trial needs the pods' template in spec.template")
	}
	stated, replicas, err := r.replicated(d)
	if err != nil {
		return err
	}
	return r.revision(&stated.ObjectMeta, metav1.NewControllerRef(stated, d.GroupVersionKind()), "rollouts-pod-template-hash", replicas, &stated.Spec.Template)
}

// scaled is for an owner of a kind that Muster does not read, such as a CloneSet.
func (r *reader) scaled(d *document) error {
	stated, replicas, err := r.replicated(d)
	if err != nil {
		return err
	}
	r.warnings.Add("Muster does not know the kind of %s, which is tried as if it made spec.replicas pods from spec.template", d)
	r.scales[stated.UID] = int(replicas)
	return r.stamp(batch{owner: metav1.NewControllerRef(stated, d.GroupVersionKind()), template: &stated.Spec.Template, name: stated.Name, first: int(replicas)})
}

func (r *reader) statefulSet(d *document) error {
	set, err := manifest.Decode[appsv1.StatefulSet](d.Document, &r.warnings)
	if err != nil {
		return err
	}
	set.ObjectMeta = r.fresh(&set.ObjectMeta, nil)
	if err := r.server.Create(&set.Spec.Template.Spec, set, statefulset.Strategy, nil); err != nil {
		return err
	}
	r.objects = append(r.objects, set)
	b := r.podsOf(set)
	if set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement && b.first > 1 {
		b.first, b.later = 1, b.first-1
		r.warnings.Add("%s creates each pod once the one before it is ready, so the trial places only its minimum", d)
	}
	return r.stamp(b)
}

// podsOf has all of a StatefulSet's pods at once.
func (r *reader) podsOf(set *appsv1.StatefulSet) batch {
	claimsOf := func(pod string, volumes []corev1.Volume) (all []corev1.Volume) {
		own := map[string]bool{}
		for i := range set.Spec.VolumeClaimTemplates {
			name := set.Spec.VolumeClaimTemplates[i].Name
			all, own[name] = append(all, r.comingVolume(name, pod)), true
		}
		return slices.Concat(all, slices.DeleteFunc(slices.Clone(volumes), func(v corev1.Volume) bool { return own[v.Name] }))
	}
	template, start := set.Spec.Template, int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	template.Labels = labels.Merge(template.Labels, labels.Set{appsv1.StatefulSetRevisionLabel: revisionOf(set)})
	template.Spec.Volumes = claimsOf(fmt.Sprint(set.Name, "-", start), template.Spec.Volumes)
	return batch{
		owner: controlledBy(set, appsv1.SchemeGroupVersion, "StatefulSet"), template: &template, name: set.Name, first: int(*set.Spec.Replicas),
		each: func(i int, pod *corev1.Pod) {
			pod.Name = fmt.Sprint(set.Name, "-", start+i)
			pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Labels[appsv1.PodIndexLabel] = pod.Name, strconv.Itoa(start+i)
			pod.Spec.Volumes = claimsOf(pod.Name, pod.Spec.Volumes)
		},
	}
}

func (r *reader) daemonSet(d *document) error {
	set, err := manifest.Decode[appsv1.DaemonSet](d.Document, &r.warnings)
	if err != nil {
		return err
	}
	set.ObjectMeta = r.fresh(&set.ObjectMeta, nil)
	if err := r.server.Create(&set.Spec.Template.Spec, set, daemonset.Strategy, nil); err != nil {
		return err
	}
	nodes, err := r.nodesOf(set)
	if err != nil {
		return err
	}
	set.Status = appsv1.DaemonSetStatus{ObservedGeneration: 1, DesiredNumberScheduled: int32(len(nodes))}
	r.objects = append(r.objects, set)
	template := daemonutil.CreatePodTemplate(set.Spec.Template, nil, revisionOf(set))
	return r.stamp(batch{
		owner: controlledBy(set, appsv1.SchemeGroupVersion, "DaemonSet"), template: &template, name: set.Name, first: len(nodes),
		each: func(i int, pod *corev1.Pod) {
			pod.Spec.Affinity = daemonutil.ReplaceDaemonSetPodNodeNameNodeAffinity(pod.Spec.Affinity.DeepCopy(), nodes[i])
		},
	})
}

func (r *reader) nodesOf(set *appsv1.DaemonSet) (names []string, err error) {
	if r.nodes == nil {
		if r.nodes, err = r.client.CoreV1().Nodes().List(r.ctx, metav1.ListOptions{ResourceVersion: "0"}); err != nil {
			return nil, admit.LookUpError("Nodes", err)
		}
	}
	if err := r.budget.spend(0, len(r.nodes.Items)*set.Spec.Template.Size()); err != nil {
		return nil, err
	}
	for i := range r.nodes.Items {
		if runs, _ := daemon.NodeShouldRunDaemonPod(klog.FromContext(r.ctx), &r.nodes.Items[i], set); runs {
			names = append(names, r.nodes.Items[i].Name)
		}
	}
	return names, nil
}
