package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

const keyPrefix = "muster.dev/"

var (
	annotationKeys = []string{
		musterv1alpha1.MinMemberAnnotation, musterv1alpha1.QueueAnnotation, musterv1alpha1.ExpectedRuntimeAnnotation,
		musterv1alpha1.TopologyRequiredAnnotation, musterv1alpha1.TopologyPreferredAnnotation,
		musterv1alpha1.PreemptibleAnnotation, musterv1alpha1.LastCheckpointAnnotation, musterv1alpha1.RoleKey,
		musterv1alpha1.GroupSizeAnnotation, musterv1alpha1.GroupTopologyAnnotation, musterv1alpha1.TopologyRolesAnnotation,
		musterv1alpha1.UserAnnotation,
	}
	labelKeys     = []string{musterv1alpha1.GangLabel, cluster.PodGroupLabel}
	schedulerKeys = []string{
		musterv1alpha1.AdmittedQueueAnnotation, musterv1alpha1.AdmittedPoolAnnotation, musterv1alpha1.AdmittedProtectedAnnotation,
		musterv1alpha1.BackfillUntilAnnotation, musterv1alpha1.GangStartedAnnotation,
	}
)

// problems finds what Muster cannot report, because it never sees the pods or takes the key for someone else's.
func (f Facts) problems() []string {
	w := f.Workload
	var problems []string
	switch other := f.otherScheduler(); {
	case other == corev1.DefaultSchedulerName:
		problems = append(problems, "Its pods have no schedulerName, so the default scheduler places them one by one and ignores Muster's keys. "+
			"Set schedulerName: muster in the pod spec.")
	case other != "":
		problems = append(problems, fmt.Sprintf("Its pods name the scheduler %q. Set schedulerName: muster in the pod spec.", other))
	case f.unanswered():
		problems = append(problems, "Muster has not looked at its pods. If this lasts, check that muster-scheduler is running.")
	}
	if f.Refusal != "" {
		problems = append(problems, "Its controller could not create a pod: "+f.Refusal)
	}
	problems = append(problems, gates(w.Pods)...)
	if w.Owner != nil {
		problems = append(problems, slips(w.Owner, w.OwnerRef)...)
		problems = append(problems, strandedLabels(w)...)
	}
	if w.Template != nil {
		problems = append(problems, slips(&w.Template.ObjectMeta, "the pods")...)
	}
	if f.Namespace != nil {
		problems = append(problems, slips(&f.Namespace.ObjectMeta, "namespace/"+f.Namespace.Name)...)
	}
	return problems
}

// otherScheduler goes by the gangs first, since a profile of Muster may have any name.
func (f Facts) otherScheduler() string {
	w := f.Workload
	if len(f.Gangs) > 0 || w.Template == nil || w.Template.Spec.SchedulerName == cluster.SchedulerName ||
		w.Template.Annotations[musterv1alpha1.AdmittedQueueAnnotation] != "" {
		return ""
	}
	return cmp.Or(w.Template.Spec.SchedulerName, corev1.DefaultSchedulerName)
}

func (f Facts) unanswered() bool {
	due := slices.ContainsFunc(f.Workload.Pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == "" && len(pod.Spec.SchedulingGates) == 0
	})
	return due && (len(f.Gangs) == 0 || f.Outage != "" && f.Gangs[0].Status.Reason == "")
}

func gates(pods []*corev1.Pod) []string {
	held := map[string]int{}
	for _, pod := range pods {
		for _, gate := range pod.Spec.SchedulingGates {
			held[gate.Name]++
		}
	}
	var problems []string
	for _, gate := range slices.Sorted(maps.Keys(held)) {
		problems = append(problems, fmt.Sprintf("The scheduling gate %q holds %s. Gated pods do not count towards the minimum.", gate, terminal.Count(held[gate], "pod")))
	}
	return problems
}

// strandedLabels finds a grouping label that is on the owner and did not reach its pods.
func strandedLabels(w *cluster.Workload) []string {
	var found []string
	for _, key := range labelKeys {
		if w.Template != nil && w.Owner.Labels[key] != "" && w.Template.Labels[key] == "" {
			found = append(found, fmt.Sprintf("The label %q on %s is ignored: it has to be in the pod template.", key, w.OwnerRef))
		}
	}
	const role = musterv1alpha1.RoleKey
	states := func(meta *metav1.ObjectMeta) bool { return meta.Labels[role] != "" || meta.Annotations[role] != "" }
	if w.Template != nil && states(w.Owner) && !states(&w.Template.ObjectMeta) {
		found = append(found, fmt.Sprintf("%q on %s is ignored: it has to be in the pod template.", role, w.OwnerRef))
	}
	return found
}

// slips finds keys that are meant for Muster and have no effect.
func slips(object *metav1.ObjectMeta, where string) []string {
	var found []string
	for _, key := range slices.Sorted(maps.Keys(object.Annotations)) {
		if fault := slip(key, false); fault != "" {
			found = append(found, fmt.Sprintf("The annotation %q on %s is ignored: %s", key, where, fault))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(object.Labels)) {
		// Beside the annotation, the label is there to select by.
		if _, also := object.Annotations[key]; also && slices.Contains(annotationKeys, key) {
			continue
		}
		if fault := slip(key, true); fault != "" {
			found = append(found, fmt.Sprintf("The label %q on %s is ignored: %s", key, where, fault))
		}
	}
	return found
}

// slip says what is wrong with a key, or nothing.
func slip(key string, isLabel bool) string {
	meant := meantKey(key)
	switch {
	case slices.Contains(schedulerKeys, key):
		return ""
	case meant == "" && strings.HasPrefix(key, keyPrefix):
		return "Muster has no such key. Its annotations are " + strings.Join(annotationKeys, ", ") + "."
	case meant == "":
		return ""
	}
	// A role may be either.
	wantsLabel := slices.Contains(labelKeys, meant) || isLabel && meant == musterv1alpha1.RoleKey
	form := "an annotation"
	if wantsLabel {
		form = "a label on the pods"
	}
	switch {
	case meant != key && wantsLabel != isLabel:
		return fmt.Sprintf("did you mean %s, as %s?", meant, form)
	case meant != key:
		return fmt.Sprintf("did you mean %s?", meant)
	case wantsLabel != isLabel:
		return "it has to be " + form + "."
	}
	return ""
}

// meantKey returns the key of Muster's that this one is, or is a misspelling of.
func meantKey(key string) string {
	if key == cluster.PodGroupLabel {
		return key
	}
	prefix, name, qualified := strings.Cut(key, "/")
	if !qualified || !slices.Contains(strings.Split(strings.ToLower(prefix), "."), "muster") && distance(prefix+"/", keyPrefix) > 1 {
		return ""
	}
	var names []string
	for _, known := range append(slices.Clone(annotationKeys), musterv1alpha1.GangLabel) {
		names = append(names, strings.TrimPrefix(known, keyPrefix))
	}
	if meant := cmp.Or(synonyms[fold(name)], nearest(name, names)); meant != "" {
		return keyPrefix + meant
	}
	return ""
}

// synonyms are other schedulers' words for Muster's keys, folded.
var synonyms = map[string]string{
	"minavailable": "min-member", "mincount": "min-member", "groupminmember": "min-member", "minreplicas": "min-member",
	"queuename": "queue", "gangname": "gang", "group": "gang", "podgroup": "gang", "runtime": "expected-runtime",
	"task": "role", "rolename": "role", "subgroupsize": "group-size", "slicesize": "group-size", "subgrouptopology": "group-topology",
	"username": "user", "owner": "user", "submitter": "user",
}
