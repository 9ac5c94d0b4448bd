package inquiry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/utils/ptr"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/forecast"
	"muster.dev/muster/plugins/internal/core/whatif"
	"muster.dev/muster/plugins/internal/scheduler"
	"muster.dev/muster/plugins/internal/workload/foresee"
)

// Try answers a Trial that has objects.
func (d *Desk) Try(ctx context.Context, namespace string, objects []runtime.RawExtension) (status visibilityv1alpha1.TrialStatus, _ error) {
	spent, release, err := d.ration.take(ctx)
	if err != nil {
		return status, err
	}
	defer release()
	stop := timed(spent)
	manifests, err := foresee.Read(ctx, d.client, d.driver.Kinds(), namespace, objects)
	if stop(); err != nil {
		return status, err
	}
	classes, guess := d.priorityClasses(ctx), d.guess()
	var future *forecast.Forecast
	var keys map[string]cluster.GangKey
	warnings, err := d.ask(ctx, spent, func(stage scheduler.Stage) error {
		proposals, warnings, err := manifests.Gangs(stage.Owners, stage.State.View().Now())
		if err != nil {
			return err
		}
		if len(proposals) == 0 {
			return errors.New(strings.Join(append([]string{"the objects would create no pod"}, warnings...), "; "))
		}
		d.markCritical(proposals)
		if status, err = whatif.Try(stage.Setting(proposals[0].Pods[0].Object), proposals, classes); err == nil {
			status.Warnings = slices.Concat(warnings, status.Warnings, untolerated(stage.State.View().Nodes(), proposals, status.Gangs))
			future, keys = foretell(stage.State, guess, proposals, status.Gangs)
		}
		return err
	})
	if err != nil {
		return status, err
	}
	if future != nil {
		defer timed(spent)()
		estimate(future, keys, status.Gangs)
	}
	return forNamespace(namespace, status, warnings), nil
}

func (d *Desk) markCritical(proposals []whatif.Proposal) {
	for _, proposal := range proposals {
		for i := range proposal.Pods {
			proposal.Pods[i].Critical = d.driver.Critical(proposal.Pods[i].Object)
		}
	}
}

// foretell returns nil unless a gang waits whose start could be estimated. keys has the gangs by name.
func foretell(state *engine.State, guess forecast.Guess, proposals []whatif.Proposal, gangs []visibilityv1alpha1.TrialGang) (
	_ *forecast.Forecast, keys map[string]cluster.GangKey,
) {
	var arrivals []forecast.Arrival
	keys = map[string]cluster.GangKey{}
	for _, p := range proposals {
		gang := gangs[slices.IndexFunc(gangs, func(g visibilityv1alpha1.TrialGang) bool { return g.Name == p.Key.GangName() })]
		arrival := forecast.Arrival{Key: p.Key, Spec: p.Spec, Pods: p.Pods}
		if gang.Outcome == visibilityv1alpha1.Waits && gang.Status.EstimatedStart == nil {
			keys[gang.Name], arrival.Wait = p.Key, explain.Wait{Reason: gang.Status.Reason, Message: gang.Status.Message}
		}
		if gang.Outcome != visibilityv1alpha1.Never {
			arrivals = append(arrivals, arrival)
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	return forecast.Guessing(state, guess, arrivals...), keys
}

func estimate(future *forecast.Forecast, keys map[string]cluster.GangKey, gangs []visibilityv1alpha1.TrialGang) {
	end := time.Now().Add(longestEstimate)
	estimates := future.Estimates(func() bool { return time.Now().Before(end) })
	for i := range gangs {
		if key, waits := keys[gangs[i].Name]; waits && !estimates[key].Start.IsZero() {
			status := &gangs[i].Status
			status.EstimatedStart, status.EstimateLearned = new(metav1.NewTime(estimates[key].Start.Round(time.Second))), estimates[key].Learned
		}
	}
}

// Advise answers a Trial that names a gang.
func (d *Desk) Advise(ctx context.Context, namespace, name string) (status visibilityv1alpha1.TrialStatus, _ error) {
	spent, release, err := d.ration.take(ctx)
	if err != nil {
		return status, err
	}
	defer release()
	classes := d.priorityClasses(ctx)
	warnings, err := d.ask(ctx, spent, func(stage scheduler.Stage) (err error) {
		g := waiting(stage.State.View().View, namespace, name)
		if g == nil {
			return fmt.Errorf("no gang of that name has a pod that waits in namespace %q", namespace)
		}
		status, err = whatif.Advise(stage.Setting(g.Pending()[0].Object), g, classes)
		return err
	})
	return forNamespace(namespace, status, warnings), err
}

// waiting returns the newest gang of a name that has pending pods, or nil.
func waiting(v *cluster.View, namespace, name string) (newest *cluster.Gang) {
	for g := range v.Gangs() {
		named := g.Key().Namespace == namespace && len(g.Pending()) > 0 && g.Key().GangName() == name
		if named && (newest == nil || cmp.Or(g.Spec().Created.Compare(newest.Spec().Created), g.Key().Compare(newest.Key())) > 0) {
			newest = g
		}
	}
	return newest
}

// priorityClasses leaves out the system's. Without the right to list them, no advice names one.
func (d *Desk) priorityClasses(ctx context.Context) (classes []whatif.PriorityClass) {
	list, err := d.client.SchedulingV1().PriorityClasses().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		klog.FromContext(ctx).V(2).Info("Cannot list the PriorityClasses for a trial's advice", "err", err)
		return nil
	}
	for _, class := range list.Items {
		if class.Value <= scheduling.HighestUserDefinablePriority {
			classes = append(classes, whatif.PriorityClass{
				Name: class.Name, Value: class.Value, NeverPreempts: ptr.Deref(class.PreemptionPolicy, "") == corev1.PreemptNever,
			})
		}
	}
	return classes
}

// forNamespace takes out the names of all others.
func forNamespace(namespace string, status visibilityv1alpha1.TrialStatus, warnings []string) visibilityv1alpha1.TrialStatus {
	for _, gang := range status.Gangs {
		for i := range gang.Victims {
			if victim := &gang.Victims[i]; victim.Namespace != namespace {
				victim.Namespace, victim.Gang = "", ""
			}
		}
	}
	status.Warnings = append(status.Warnings, warnings...)
	return status
}
