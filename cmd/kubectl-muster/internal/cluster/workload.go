package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Workload is whatever a user asks about: a pod, anything that owns pods, a PodGroup or a gang.
type Workload struct {
	// Ref reads like deployment/llm.
	Ref       string
	Namespace string
	// Gangs names the gangs that its pods may be in, or would be in if they were Muster's.
	Gangs []string
	// Pods are those that are neither finished nor terminating.
	Pods []*corev1.Pod
	// Owner is the object above the pods, or nil. OwnerRef reads like Ref.
	Owner    *metav1.ObjectMeta
	OwnerRef string
	// Template is the owner's, or else one pod's metadata and spec. It is nil if neither was read.
	Template *corev1.PodTemplateSpec
	// Idle says why it wants no pods, such as "has completed".
	Idle string
	// Unseen is set if only the scheduler can tell whether it exists. It is the error if the scheduler knows no such gang.
	Unseen error
}

// Workload finds a workload. Without a kind it tries the name as each built-in kind, as a pod and as a gang.
func (c *Client) Workload(ctx context.Context, namespace, kind, name string) (*Workload, error) {
	if builtIn, ok := KindNamed(kind); ok {
		return c.builtIn(ctx, namespace, builtIn, name)
	}
	switch word, _, _ := strings.Cut(strings.ToLower(kind), "."); word {
	case "":
		return c.anyKind(ctx, namespace, name)
	case "pod", "pods", "po":
		return c.pod(ctx, namespace, name)
	case "gang", "gangs":
		return c.gang(ctx, namespace, "gang/"+name, name)
	case "podgroup", "podgroups", "pg":
		return c.gang(ctx, namespace, "podgroup/"+name, "podgroup-"+name)
	case "compositepodgroup", "compositepodgroups":
		return c.gang(ctx, namespace, "compositepodgroup/"+name, "compositepodgroup-"+name)
	default:
		return c.custom(ctx, namespace, kind, name)
	}
}

func (c *Client) anyKind(ctx context.Context, namespace, name string) (*Workload, error) {
	for _, kind := range []string{"deployment", "statefulset", "job", "daemonset", "replicaset", "pod"} {
		w, err := c.Workload(ctx, namespace, kind, name)
		if !apierrors.IsNotFound(err) && (err != nil || w.Unseen == nil) {
			return w, err
		}
	}
	w, err := c.gang(ctx, namespace, "gang/"+name, name)
	if err == nil && w.Unseen != nil {
		w.Unseen = fmt.Errorf("namespace %s has no workload, pod or gang named %q", namespace, name)
	}
	return w, err
}

func (c *Client) builtIn(ctx context.Context, namespace string, kind Kind, name string) (*Workload, error) {
	w := &Workload{Ref: kind.Name + "/" + name, Namespace: namespace, Gangs: []string{kind.Name + "-" + name}}
	owner, err := kind.get(ctx, c.core, namespace, name)
	if err != nil {
		return w.unlessForbidden(err)
	}
	w.Owner, w.OwnerRef, w.Template, w.Idle = owner.meta, w.Ref, owner.template, owner.idle
	if group := groupOf(w.Template.Labels, &w.Template.Spec); group != "" {
		w.Gangs = []string{group}
	}
	selector, err := metav1.LabelSelectorAsSelector(owner.selector)
	if err != nil {
		return nil, fmt.Errorf("%s: spec.selector: %w", w.Ref, err)
	}
	if err := c.addOwnedPods(ctx, w, selector.String()); err != nil {
		return w.unlessForbidden(err)
	}
	return w, nil
}

// unlessForbidden goes on with what is known, for a user who may read gangs and little else.
func (w *Workload) unlessForbidden(err error) (*Workload, error) {
	if !apierrors.IsForbidden(err) {
		return nil, err
	}
	w.Unseen = err
	return w, nil
}

func (c *Client) custom(ctx context.Context, namespace, kind, name string) (*Workload, error) {
	resource, err := c.resourceNamed(kind)
	if err != nil {
		return nil, err
	}
	owner, err := c.metadata.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	ref := strings.ToLower(kind) + "/" + name
	w := &Workload{Ref: ref, Namespace: namespace, Owner: &owner.ObjectMeta, OwnerRef: ref}
	return w, c.addOwnedPods(ctx, w, "")
}

func (c *Client) resourceNamed(kind string) (schema.GroupVersionResource, error) {
	mapper, err := c.mapper()
	if err != nil {
		return schema.GroupVersionResource{}, err
	}
	resource, err := mapper.ResourceFor(schema.ParseGroupResource(strings.ToLower(kind)).WithVersion(""))
	if meta.IsNoMatchError(err) {
		err = fmt.Errorf("this cluster has no kind %q: try deployment, statefulset, job, pod or gang", kind)
	}
	return resource, err
}

func (c *Client) addOwnedPods(ctx context.Context, w *Workload, selector string) error {
	pods, err := c.pods(ctx, w.Namespace, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return err
	}
	owners := c.owners(w.Namespace)
	isOwner := func(above *metav1.PartialObjectMetadata) bool { return above.UID == w.Owner.UID }
	w.add(ctx, owners, slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return ended(pod) != "" || !slices.ContainsFunc(owners.above(ctx, pod), isOwner)
	}))
	return nil
}

func (c *Client) pod(ctx context.Context, namespace, name string) (*Workload, error) {
	w := &Workload{Ref: "pod/" + name, Namespace: namespace, Gangs: []string{"pod-" + name}}
	pod, err := c.core.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return w.unlessForbidden(err)
	}
	w.add(ctx, c.owners(namespace), []*corev1.Pod{pod})
	if w.Idle = ended(pod); w.Idle != "" {
		w.Pods = nil
	}
	return w, nil
}

func (c *Client) gang(ctx context.Context, namespace, ref, name string) (*Workload, error) {
	w := &Workload{Ref: ref, Namespace: namespace, Gangs: []string{name}}
	pods, err := c.pods(ctx, namespace, metav1.ListOptions{})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	owners := c.owners(namespace)
	w.add(ctx, owners, slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return ended(pod) != "" || !slices.Contains(owners.gangsOf(ctx, pod), name)
	}))
	if len(w.Pods) == 0 {
		w.Unseen = fmt.Errorf("namespace %s has no gang %q: `kubectl muster gangs` lists them", namespace, name)
	}
	return w, nil
}

// add takes from the pods whatever the workload has not told.
func (w *Workload) add(ctx context.Context, owners *owners, pods []*corev1.Pod) {
	if len(pods) == 0 {
		return
	}
	gangs := sets.New[string]()
	for _, pod := range pods {
		gangs.Insert(owners.gangsOf(ctx, pod)...)
	}
	w.Pods, w.Gangs = pods, sets.List(gangs)
	if w.Template == nil {
		w.Template = &corev1.PodTemplateSpec{ObjectMeta: pods[0].ObjectMeta, Spec: pods[0].Spec}
	}
	if w.Owner != nil {
		return
	}
	if owner := owners.workloadOf(ctx, pods[0]); owner != nil {
		w.Owner, w.OwnerRef = &owner.ObjectMeta, strings.ToLower(owner.Kind)+"/"+owner.Name
	}
}

func ended(pod *corev1.Pod) string {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return "has completed"
	case pod.Status.Phase == corev1.PodFailed:
		return "has failed"
	case pod.DeletionTimestamp != nil:
		return "is terminating"
	}
	return ""
}

// Refusal is the latest reason for which the workload's controller could not create a pod, or empty.
func (c *Client) Refusal(ctx context.Context, w *Workload) string {
	if w.Owner == nil {
		return ""
	}
	events, err := c.core.CoreV1().Events(w.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
	if err != nil {
		return ""
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	owners := c.owners(w.Namespace)
	for _, event := range events.Items {
		about := event.InvolvedObject
		creator := owners.find(ctx, w.Namespace, &metav1.OwnerReference{APIVersion: about.APIVersion, Kind: about.Kind, Name: about.Name, UID: about.UID})
		if creator.UID == w.Owner.UID || metav1.IsControlledBy(creator, w.Owner) {
			return event.Message
		}
	}
	return ""
}
