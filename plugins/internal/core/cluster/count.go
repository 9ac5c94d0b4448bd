package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// change is the only way to edit what is counted of a pod.
func (s *Store) change(p *Pod, edit func()) {
	left := p.node
	s.detach(p)
	edit()
	s.attach(p)
	s.forgetIfUnused(left)
}

func (s *Store) attach(p *Pod) {
	s.share(p, true)
	s.count(p)
}

func (s *Store) detach(p *Pod) {
	s.uncount(p)
	s.share(p, false)
}

// recount is for a pod whose charge may have changed, and nothing else.
func (s *Store) recount(p *Pod) {
	s.uncount(p)
	s.count(p)
}

func (s *Store) count(p *Pod) {
	s.price(p)
	if n := p.node; n != nil {
		n.pods, n.used, s.spare = append(n.pods, p), n.used.Plus(p.Request), nil
	}
	if p.gang != nil {
		p.gang.add(p)
	}
	if p.queue != nil {
		p.user = p.gang.User()
		s.queues.Charge(p.queue, p.user, p.pool, p.Charge(), p.Priority, p.Exiting(), 1)
		if s.onCharge != nil {
			s.onCharge(p, 1)
		}
	}
	if p.standing > 0 {
		if s.titled[p.queue] == nil {
			s.titled[p.queue] = sets.New[*Pod]()
		}
		s.titled[p.queue].Insert(p)
	}
	if p.Exiting() {
		s.exiting.Insert(p)
	}
}

func (s *Store) uncount(p *Pod) {
	if n := p.node; n != nil {
		i := slices.Index(n.pods, p)
		n.pods, n.used, s.spare = slices.Delete(n.pods, i, i+1), n.used.Minus(p.Request), nil
	}
	if p.gang != nil {
		p.gang.remove(p)
	}
	if p.queue != nil {
		if s.onCharge != nil {
			s.onCharge(p, -1)
		}
		s.queues.Charge(p.queue, p.user, p.pool, p.Charge(), p.Priority, p.Exiting(), -1)
	}
	if s.titled[p.queue].Delete(p).Len() == 0 {
		delete(s.titled, p.queue)
	}
	s.exiting.Delete(p)
}
