package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/devices"
	"muster.dev/muster/plugins/internal/placement"
)

// Name is the plugin's name in a profile.
const Name = "Muster"

// plugin is the hooks of one profile.
type plugin struct{ driver *Driver }

var (
	_ fwk.PreEnqueuePlugin = plugin{}
	_ fwk.PreFilterPlugin  = plugin{}
	_ fwk.FilterPlugin     = plugin{}
	_ fwk.PostFilterPlugin = plugin{}
	_ fwk.ReservePlugin    = plugin{}
	_ fwk.PermitPlugin     = plugin{}
	_ fwk.BindPlugin       = plugin{}
)

// NewPlugin is the plugin's factory.
func (d *Driver) NewPlugin(_ context.Context, object runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	decoded, err := decodeArgs(object)
	if err != nil {
		return nil, err
	}
	d.args[handle.ProfileName()] = decoded
	return plugin{d}, nil
}

const assignmentKey fwk.StateKey = "muster.dev/assignment"

type assignment struct {
	engine.Assignment
	claims devices.Binding
	// preBinding means that the cycle may have written to the pod's claims.
	preBinding bool
	proven     bool
}

func (a *assignment) Clone() fwk.StateData { return a }

// assignmentIn returns nil in a cycle that places nothing, and in a trial.
func assignmentIn(state fwk.CycleState) *assignment {
	data, _ := state.Read(assignmentKey)
	a, _ := data.(*assignment)
	return a
}

const noPlan = "the gang's plan no longer holds"

func (plugin) Name() string { return Name }

// PreEnqueue keeps a pod out of the scheduling cycle while its gang is short of its minimum, or its queue of quota.
// Such pods wait in the core, where no event of kube-scheduler's has to visit them.
func (p plugin) PreEnqueue(_ context.Context, pod *corev1.Pod) *fwk.Status {
	if wait := p.driver.ask(p.driver.state.MayEnter, pod.UID); wait.Reason != "" {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, wait.Message)
	}
	return nil
}

// PreFilter places the scout's whole gang, and narrows every member's search to its planned node.
func (p plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if placement.InTrial(state) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	a, planned := p.driver.admit(ctx, pod.UID)
	if !planned {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, noPlan)
	}
	state.Write(assignmentKey, &assignment{Assignment: a})
	return &fwk.PreFilterResult{NodeNames: sets.New(a.Node)}, nil
}

func (plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter enforces the plan, since kube-scheduler tries a nominated node before those that PreFilter names.
// Held room needs no guard here: every pod of the profile has a plan, and plans keep clear of it.
func (plugin) Filter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if a := assignmentIn(state); a == nil || a.Node != node.Node().Name {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were not in the gang's plan")
	}
	return nil
}

// PostFilter preempts for the scout's whole gang. It nominates no node here, since nominations are written in the background.
func (p plugin) PostFilter(ctx context.Context, _ fwk.CycleState, _ *corev1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	p.driver.makeRoom(ctx)
	return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
}

// Reserve catches a member that was deleted before kube-scheduler assumed it. It has been charged since the plan was made.
func (p plugin) Reserve(_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ string) *fwk.Status {
	if !placement.InTrial(state) && !p.driver.assigned(pod.UID) {
		return fwk.NewStatus(fwk.Unschedulable, noPlan)
	}
	return nil
}

// Unreserve does nothing. The member stays charged until the failure handler, which runs once its node is really free.
func (plugin) Unreserve(context.Context, fwk.CycleState, *corev1.Pod, string) {}

// Permit passes a pod only if its gang's whole minimum is bound or placed, within the limits. It never makes one wait,
// which would cost a write for each and come before their volumes. They wait in Bind.
func (p plugin) Permit(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) (*fwk.Status, time.Duration) {
	if wait := p.driver.ask(p.driver.state.Permit, pod.UID); wait.Reason != "" {
		return fwk.NewStatus(fwk.Unschedulable, wait.Message), 0
	}
	return nil, 0
}

// Bind waits until the whole minimum has come this far.
func (p plugin) Bind(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, _ string) *fwk.Status {
	a := assignmentIn(state)
	p.driver.update(func() { p.driver.state.Arrive(pod.UID) })
	select {
	case <-a.Plan.Decided():
	case <-ctx.Done():
		return fwk.AsStatus(ctx.Err())
	}
	if !a.Plan.Open() {
		return fwk.NewStatus(fwk.Unschedulable, noPlan)
	}
	return fwk.AsStatus(p.driver.bind(ctx, a.Assignment))
}
