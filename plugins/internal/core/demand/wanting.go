package demand

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/explain"
	"muster.dev/muster/plugins/internal/core/fit"
	"muster.dev/muster/plugins/internal/core/news"
	"muster.dev/muster/plugins/internal/core/order"
)

// Wanting is the gangs that wait for nodes under some limit, and how many pods of each could use new ones.
type Wanting struct {
	view fit.View
	// shares has nil for a gang that has not had its share yet.
	shares map[*cluster.Gang]*Share
	due    time.Time
}

// NewWanting knows no gang.
func NewWanting(view fit.View) *Wanting {
	return &Wanting{view: view, shares: map[*cluster.Gang]*Share{}}
}

// Note is for any change to a gang, since each may change what is left of a limit.
func (w *Wanting) Note(g *cluster.Gang, reason v1alpha1.Reason) {
	_, was := w.shares[g]
	if is := reason == v1alpha1.WaitingForNodes && w.view.Quota(g).Bounded(); !is {
		delete(w.shares, g)
	} else if !was {
		w.shares[g] = nil
	}
	if len(w.shares) > 0 && w.due.IsZero() {
		w.due = w.view.Now().Add(news.GatherFor)
	}
}

// Forget is for a gang that is gone.
func (w *Wanting) Forget(g *cluster.Gang) { delete(w.shares, g) }

// Due is when to Divide. It is zero while the shares are current.
func (w *Wanting) Due() time.Time { return w.due }

// Unserved means that the gang has not had its share yet.
func (w *Wanting) Unserved(g *cluster.Gang) bool {
	share, limited := w.shares[g]
	return limited && share == nil
}

// Divide gives each gang its share, and tells of those whose share is not what it was.
func (w *Wanting) Divide(place func(*cluster.Gang) order.Place, changed func(*cluster.Gang)) {
	places := make([]order.Place, 0, len(w.shares))
	for g := range w.shares {
		places = append(places, place(g))
	}
	for g, share := range divide(w.view, places) {
		last := w.shares[g]
		if w.shares[g] = &share; last == nil || last.Pods != share.Pods || last.Short.Share() != share.Short.Share() {
			changed(g)
		}
	}
	w.due = time.Time{}
}

// AdmitsNone means that new nodes would start none of the gang's pods.
func (w *Wanting) AdmitsNone(g *cluster.Gang) bool {
	share := w.shares[g]
	return share != nil && share.Pods == 0 && share.Short.Level != nil
}

// PastLimit returns the pending pods that new nodes would not start.
func (w *Wanting) PastLimit(g *cluster.Gang) sets.Set[*cluster.Pod] {
	share := w.shares[g]
	if share == nil || share.Short.Level == nil {
		return nil
	}
	inOrder := inOrderOfStart(g)
	return sets.New(g.Pending()...).Delete(inOrder[:min(share.Pods, len(inOrder))]...)
}

// DespiteNewNodes turns a wait for nodes into that of a pod which is PastLimit.
func (w *Wanting) DespiteNewNodes(g *cluster.Gang, wait explain.Wait) explain.Wait {
	if wait.Reason != v1alpha1.WaitingForNodes {
		return wait
	}
	wait.Reason = v1alpha1.WaitingForQuota
	return wait.And("new nodes would not start it, since the pods ahead of it would take what is left of " + w.shares[g].Short.Bound())
}
