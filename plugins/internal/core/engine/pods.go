package engine

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/news"
)

// Pod returns nil for a pod that is not known.
func (s *State) Pod(uid types.UID) *cluster.Pod { return s.store.Pod(uid) }

// SetPod adds or updates a pod.
func (s *State) SetPod(spec cluster.PodSpec) {
	p := s.store.Pod(spec.Object.UID)
	if p == nil {
		s.addPod(spec)
		return
	}
	plan := s.plans[p]
	if plan != nil && spec.NodeName == "" && spec.GangKey == p.GangKey {
		// The plan stands as it was made. Return is followed by the pod as it is then.
		return
	}
	// Only the Placer reads these. The labels that a bind adds, its node's zone and region, are no more news than the bind.
	if plan == nil && (!maps.Equal(p.Object.Labels, spec.Object.Labels) ||
		len(p.Object.Status.ResourceClaimStatuses) != len(spec.Object.Status.ResourceClaimStatuses)) {
		s.Reconsider()
	}
	if plan != nil {
		s.leavePlan(p, spec.NodeName != "")
	} else if !maps.Equal(p.Object.Annotations, spec.Object.Annotations) || relabelsItsGang(p, spec) {
		s.redescribe(s.gang(p.Gang()))
	}
	if plan != nil || !s.store.Refresh(p, spec) {
		s.updatePod(p, spec)
	}
}

func relabelsItsGang(p *cluster.Pod, spec cluster.PodSpec) bool {
	return p.Gang() != nil && p.Gang().Spec().Owner.UID == p.Object.UID && !maps.Equal(p.Object.Labels, spec.Object.Labels)
}

func (s *State) addPod(spec cluster.PodSpec) {
	s.epoch.Events++
	p := s.store.AddPod(spec)
	s.memberChanged(p)
	s.getsStuck.Put(p, s.store.StuckAt(p))
	if p.Node() != nil {
		s.settledOn(p)
	}
}

func (s *State) updatePod(p *cluster.Pod, spec cluster.PodSpec) {
	s.epoch.Events++
	before := *p
	if p.Node() != nil && p.Node().Name != spec.NodeName {
		s.holds.Vacated(p)
	}
	s.store.UpdatePod(p, spec)
	s.awaitedChanged(p)
	s.getsStuck.Put(p, s.store.StuckAt(p))

	if before.Gang() != p.Gang() {
		s.gangChanged(s.gang(before.Gang()))
	}
	if planned := before.Phase() == cluster.Binding && p.Phase() == cluster.Bound; planned && before.Gang() == p.Gang() && !p.Unrecorded() {
		s.gang(p.Gang()).past.NoteProgress()
		s.unsettle(s.gang(p.Gang()))
	} else {
		s.memberChanged(p)
	}
	if before.Live() && p.Phase() == cluster.Leaving {
		if s.lose(p); !p.Finite {
			s.news.TellSoon(news.Lasting, s.now())
		}
	}
	if p.Node() != nil {
		s.news.TellSoon(news.Shifted, s.now())
	}
	if before.Node() != nil && (before.Node() != p.Node() || before.Queue() != p.Queue() || !p.Request.Covers(before.Request) || !p.Charge().Covers(before.Charge())) {
		s.news.TellFreed(before.Node(), before.Queue())
		s.news.Tell(news.Lasting)
	}
	if p.Node() != nil && (before.Node() != p.Node() || !before.Request.Covers(p.Request) || !before.Devices.HoldsSame(p.Devices)) {
		s.settledOn(p)
	}
}

// settledOn is for a pod that takes more of its node than any trial has seen.
func (s *State) settledOn(p *cluster.Pod) {
	if s.intruded(p.Node()); p.Gang() == nil && !p.Finite {
		// A gang that others wait behind may now never fit.
		s.news.TellSoon(news.Lasting, s.now())
	}
}

// RemovePod is for a pod that has finished or is really gone.
func (s *State) RemovePod(uid types.UID) {
	p := s.store.Pod(uid)
	if p == nil {
		return
	}
	s.epoch.Events++
	if s.plans[p] != nil {
		s.leavePlan(p, false)
	}
	if p.Live() {
		s.lose(p)
	}
	if p.Node() != nil {
		s.news.TellFreed(p.Node(), p.Queue())
		if !p.Finite || s.store.Stuck(p) {
			s.news.Tell(news.Lasting)
		}
	}
	s.holds.Vacated(p)
	if g := s.gang(p.Gang()); g != nil {
		g.past.NoteExit(p)
		s.gangChanged(g)
	}
	s.getsStuck.Put(p, time.Time{})
	s.store.RemovePod(p)
}

// Refused is for a node whose kubelet has refused a member. The gang then avoids it while another node fits.
func (s *State) Refused(key cluster.GangKey, node string, at time.Time) {
	s.store.Refused(key, node, at)
	if g := s.named(key); g != nil {
		s.recheck(s.holds.Find(g.Gang, hold.Repair))
	}
}

func (s *State) memberChanged(p *cluster.Pod) {
	if g := s.gang(p.Gang()); g != nil {
		g.unrecorded = g.unrecorded || p.Unrecorded()
		s.gangChanged(g)
	}
}

func (s *State) gangChanged(g *gang) {
	if g != nil {
		s.redescribe(g)
		s.retry(g)
	}
}

// awaitedChanged is for a pod whose request, queue or end may have changed.
func (s *State) awaitedChanged(p *cluster.Pod) {
	for _, h := range s.holds.Awaiting(p) {
		s.holds.TouchAwaited(p)
		// That gang's alarm depends on when the pod is expected to end.
		s.unsettle(s.gang(h.Gang()))
		s.wakeHolder(h)
	}
}
