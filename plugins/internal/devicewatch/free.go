package devicewatch

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/devices"
)

// Leave frees what a member's cycle has allocated before its plan failed. The member stays charged until then.
// If that fails, FreeAbandoned finds the claim.
func (w *Watch) Leave(ctx context.Context, pod *corev1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	if mayRun, _ := w.mayRun(ctx, pod); mayRun {
		return
	}
	for _, name := range devices.ClaimsOf(pod) {
		if err := w.Claims.Leave(ctx, name, pod); err != nil && !apiclient.Moot(err) && ctx.Err() == nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot free the devices of a start that failed", "claim", name)
		}
	}
}

// Returned is for a member whose plan has failed, and whose claims may now be abandoned.
func (w *Watch) Returned(p *cluster.Pod) {
	for _, claim := range slices.Concat(devices.ClaimsOf(p.Object), w.catalog.Leftovers(p)) {
		w.unused.Add(claim)
	}
}

// abandonedClaim has devices, although all the pods that it is for wait in line.
type abandonedClaim struct {
	*resourcev1.ResourceClaim
	pods []*corev1.Pod
}

// abandoned returns nil for any other claim.
func (w *Watch) abandoned(name types.NamespacedName) *abandonedClaim {
	claim := w.catalog.Claim(name)
	if claim == nil {
		return nil
	}
	users, freeable := devices.Users(claim)
	if !freeable {
		return nil
	}
	found := &abandonedClaim{ResourceClaim: claim}
	for uid := range w.users.RightOf(name).Union(sets.New(users...)) {
		p := w.config.State.Pod(uid)
		if p == nil || !w.config.Schedules(p.Object) || !p.Waiting() {
			return nil
		}
		found.pods = append(found.pods, p.Object)
	}
	if len(found.pods) == 0 {
		return nil
	}
	return found
}

// FreeAbandoned is for the leader. It frees what an earlier one had allocated for a plan that it never finished.
func (w *Watch) FreeAbandoned(ctx context.Context) {
	context.AfterFunc(ctx, w.unused.ShutDown)
	w.config.Update(func() { w.leads = true })
	claims, _ := w.Claims.Claims.List() // A cache never fails.
	for _, claim := range claims {
		w.unused.Add(types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name})
	}
	for name, done := w.unused.Get(); !done; name, done = w.unused.Get() {
		if err := w.freeIfAbandoned(ctx, name); err != nil && !apiclient.Moot(err) {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot free the devices of a start that failed", "claim", name)
			w.unused.AddRateLimited(name)
		} else {
			w.unused.Forget(name)
		}
		w.unused.Done(name)
	}
}

func (w *Watch) freeIfAbandoned(ctx context.Context, name types.NamespacedName) error {
	var claim *abandonedClaim
	w.config.Update(func() {
		if claim = w.abandoned(name); claim != nil {
			w.freeing[claim.UID] = claim.Status.Allocation
		}
	})
	if claim == nil {
		return nil
	}
	defer w.config.Update(func() { w.freed(claim.UID) })
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	for _, pod := range claim.pods {
		if mayRun, err := w.mayRun(ctx, pod); mayRun {
			return err
		}
	}
	return w.Claims.Free(ctx, claim.ResourceClaim)
}

// freed tells the core at once, so that a gang which is partly bound keeps those devices before another's turn takes them.
func (w *Watch) freed(claim types.UID) {
	delete(w.freeing, claim)
	w.config.State.RetryAll()
}

// noteOrphan is for a claim of a pod that is gone. One that was bound has lingered until its devices were free.
func (w *Watch) noteOrphan(name types.NamespacedName, p *cluster.Pod) {
	claim := w.catalog.Claim(name)
	if p.NodeName == "" && claim != nil && claim.Status.Allocation != nil && metav1.IsControlledBy(claim, p.Object) && w.users.RightOf(name).Len() == 0 {
		w.freeing[claim.UID], w.orphans[name] = claim.Status.Allocation, claim.UID
	}
}

func (w *Watch) settleOrphan(name types.NamespacedName) {
	uid, is := w.orphans[name]
	if !is {
		return
	}
	if claim := w.catalog.Claim(name); claim == nil || claim.UID != uid || claim.Status.Allocation == nil {
		delete(w.orphans, name)
		w.freed(uid)
	}
}

// mayRun asks the API server. The watch may be behind, and to take a running pod's devices would be far worse than to wait.
func (w *Watch) mayRun(ctx context.Context, pod *corev1.Pod) (bool, error) {
	now, err := w.config.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err != nil || now.UID == pod.UID && now.Spec.NodeName != "", err
}

// FreeOrphans is for a new leader, which knows nothing of the victims that have gone and still have their devices. It
// would evict others for the same preemptor. The claim controller does the same, but may be changing its leader too.
func (w *Watch) FreeOrphans(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	var orphans []*resourcev1.ResourceClaim
	w.config.Update(func() {
		claims, _ := w.Claims.Claims.List() // A cache never fails.
		orphans = slices.DeleteFunc(claims, func(claim *resourcev1.ResourceClaim) bool {
			_, freeable := devices.Users(claim)
			return !freeable || len(claim.Status.ReservedFor) == 0 || slices.ContainsFunc(claim.Status.ReservedFor, w.inUseBy)
		})
	})
	for _, claim := range orphans {
		stays := func(user resourcev1.ResourceClaimConsumerReference) bool {
			pod, err := w.config.Client.CoreV1().Pods(claim.Namespace).Get(ctx, user.Name, metav1.GetOptions{})
			return !apierrors.IsNotFound(err) && (err != nil || pod.UID == user.UID && !podutil.IsPodTerminal(pod))
		}
		if slices.ContainsFunc(claim.Status.ReservedFor, stays) {
			continue
		}
		if err := w.Claims.Free(ctx, claim); err != nil && !apiclient.Moot(err) && !apierrors.IsConflict(err) {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot free the devices of pods that are gone", "claim", klog.KObj(claim))
		}
	}
}

func (w *Watch) inUseBy(user resourcev1.ResourceClaimConsumerReference) bool {
	return user.APIGroup != "" || user.Resource != "pods" || w.config.State.Pod(user.UID) != nil
}
