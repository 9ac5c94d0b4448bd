package foresee

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/whatif"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/composite"
	"muster.dev/muster/plugins/internal/workload/describe"
	"muster.dev/muster/plugins/internal/workload/foresee/manifest"
)

// Gangs describes them as created at that moment, in the order of the manifests. It only reads the scheduler's caches,
// and has to hold their lock.
func (m *Manifests) Gangs(actual *workload.Owners, now time.Time) ([]whatif.Proposal, []string, error) {
	w := slices.Clone(m.warnings)
	for _, object := range m.objects {
		object.SetCreationTimestamp(metav1.NewTime(now))
		m.checkWatched(actual, object, &w)
	}
	var pods []pod
	for _, made := range m.workloads {
		pods = append(pods, made.scheduledBy(actual.Profiles, &w)...)
	}
	for _, p := range pods {
		p.CreationTimestamp = metav1.NewTime(now)
	}
	if _, exists := workload.Named[*corev1.Namespace](actual.Namespaces, "", m.namespace); !exists {
		w.Add("the namespace %q does not exist, and is taken as new", m.namespace)
	}
	o := m.owners(actual)
	gangs := m.locate(o, pods)
	// Templates that name two of the scheduler's profiles make more gangs than Read could know of.
	if err := checkCount(gangs); err != nil {
		return nil, nil, err
	}
	for i := range gangs {
		m.describe(o, &gangs[i], now, &w)
	}
	return gangs, w, nil
}

func checkCount(gangs []whatif.Proposal) error {
	if len(gangs) > MaxGangs {
		return fmt.Errorf("the manifests make %d gangs, but a trial takes at most %d", len(gangs), MaxGangs)
	}
	return nil
}

// checkWatched warns of an object that the scheduler would not see.
func (m *Manifests) checkWatched(actual *workload.Owners, object metav1.Object, w *manifest.Warnings) {
	kind, watched := "PodGroup", true
	switch object := object.(type) {
	case *workload.OperatorGroup:
		watched = actual.CoschedulingGroups != nil
	case *schedulingv1beta1.PodGroup:
		watched = actual.NativeGroups != nil
	case *schedulingv1alpha3.CompositePodGroup:
		kind, watched = "CompositePodGroup", actual.CacheOf(composite.Resource) != nil
	case *operator.Object:
		kind, watched = object.Kind.Name, actual.CacheOf(object.Kind.Resource) != nil
	case *corev1.Namespace:
		if _, exists := workload.Named[*corev1.Namespace](actual.Namespaces, "", m.namespace); exists {
			w.Add("Namespace %q exists, and is taken as it is now", m.namespace)
		}
	}
	if !watched {
		w.Add("the cluster does not serve the kind of %s %q, or the scheduler may not read it: the trial is as if it did", kind, object.GetName())
	}
}

// scheduledBy returns the pods that Muster would get. A workload that gives it none is tried as if it gave it all.
func (m *made) scheduledBy(profiles sets.Set[string], w *manifest.Warnings) []pod {
	foreign := func(p pod) bool { return !profiles.Has(p.scheduler) }
	i := slices.IndexFunc(m.pods, foreign)
	if i < 0 {
		return m.pods
	}
	if own := slices.DeleteFunc(slices.Clone(m.pods), foreign); len(own) > 0 {
		w.Add("the pods of %s that have schedulerName: %s are left out, since Muster would not place them", m.label, m.pods[i].scheduler)
		return own
	}
	first := sets.List(profiles)[0]
	w.Add("%s has schedulerName: %s, so Muster would not place it: it is tried with schedulerName: %s", m.label, m.pods[i].scheduler, first)
	for _, p := range m.pods {
		p.Spec.SchedulerName = first
	}
	for _, object := range m.operated {
		for j := range object.Parts {
			if template := object.Parts[j].Template; template != nil {
				template.Spec.SchedulerName = first
			}
		}
	}
	return m.pods
}

// locate sorts the pods into gangs, which still have the keys that real ones would.
func (m *Manifests) locate(o *workload.Owners, pods []pod) (gangs []whatif.Proposal) {
	at, alike := map[cluster.GangKey]int{}, map[uint64]*cluster.Pod{}
	for _, p := range pods {
		place := o.Locate(p.Pod, cluster.GangKey{})
		spec := workload.PodAgain(p.Pod, place, alike[p.shape])
		if alike[p.shape] == nil {
			alike[p.shape] = &cluster.Pod{PodSpec: spec}
		}
		i, known := at[place.Gang]
		if !known {
			i, at[place.Gang], gangs = len(gangs), len(gangs), append(gangs, whatif.Proposal{Key: place.Gang})
		}
		gangs[i].Pods = append(gangs[i].Pods, spec)
	}
	return gangs
}

func (m *Manifests) describe(o *workload.Owners, g *whatif.Proposal, now time.Time, w *manifest.Warnings) {
	var missing error
	members := make([]*cluster.Pod, len(g.Pods))
	for i := range g.Pods {
		if spec := &g.Pods[i]; o.Devices != nil {
			missing = cmp.Or(o.Devices.ReadTemplate(spec, m.templates, nil), missing)
		} else if len(spec.Object.Spec.ResourceClaims) > 0 {
			w.Add("gang %q has resourceClaims, but the scheduler allocates no devices", g.Key.GangName())
		}
		members[i] = &cluster.Pod{PodSpec: g.Pods[i]}
	}
	described := describe.Gang(o, g.Key, slices.Values(members), now)
	if g.Spec = described.GangSpec; missing != nil && g.Spec.Problem.Reason == "" {
		g.Spec.Problem = explain.Waitf(v1alpha1.WaitingForMembers, "%v", missing)
	}
	if described.Warning.Reason != "" {
		w.Add("%s", described.Warning.Message)
	}
	// Many keys are only a name, which a gang that exists may have too.
	g.Key.UID = uuid.NewUUID()
	for i := range g.Pods {
		g.Pods[i].GangKey = g.Key
	}
	for _, role := range g.Spec.Roles {
		if role.Template != nil {
			role.Template.GangKey = g.Key
		}
	}
}
