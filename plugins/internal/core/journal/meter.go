package journal

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// Account is whom a pod is charged to, and where.
type Account struct{ Namespace, Queue, User, Pool string }

// Use is what an account's bound pods have used over a span.
type Use struct {
	Account
	From, Until time.Time
	// QueueExists is false for a name that no Queue has.
	QueueExists        bool
	AcceleratorSeconds float64
	// Seconds has CPU in cores and memory in bytes.
	Seconds map[corev1.ResourceName]float64
}

// level is what an account uses now, and has used from the last Take until since.
type level struct {
	queue        *quota.Queue
	pods         int
	charge       resource.Amounts
	accelerators int64
	since        time.Time
	used         Use
}

// metered leaves out the pods that have a node only in a plan.
func metered(p *cluster.Pod) bool { return p.Queue() != nil && p.NodeName != "" }

func accountOf(p *cluster.Pod) Account {
	return Account{p.Object.Namespace, p.Queue().Name, p.User(), p.Pool().Name}
}

func (j *Journal) meter(p *cluster.Pod, sign int) {
	if !metered(p) {
		return
	}
	account := accountOf(p)
	l := j.levels[account]
	if l == nil {
		l = &level{}
		j.levels[account] = l
	}
	l.advance(j.view.Now())
	l.queue, l.pods, l.accelerators = p.Queue(), l.pods+sign, l.accelerators+int64(sign)*p.Charge().Accelerators()
	if sign > 0 {
		l.charge = l.charge.Plus(p.Charge())
	} else {
		l.charge = l.charge.Minus(p.Charge())
	}
}

func (l *level) advance(now time.Time) {
	if l.pods > 0 && now.After(l.since) {
		l.used.add(l.charge, l.accelerators, now.Sub(l.since))
	}
	l.since = now
}

func (u *Use) add(charge resource.Amounts, accelerators int64, span time.Duration) {
	if u.Seconds == nil {
		u.Seconds = make(map[corev1.ResourceName]float64, len(charge))
	}
	u.AcceleratorSeconds += float64(accelerators) * span.Seconds()
	for _, amount := range charge {
		switch {
		case amount.Name == corev1.ResourceCPU:
			u.Seconds[amount.Name] += float64(amount.Value) / 1000 * span.Seconds()
		case resource.NameOf(amount.Name) == amount.Name:
			u.Seconds[amount.Name] += float64(amount.Value) * span.Seconds()
		}
	}
}

func (j *Journal) takeUses() (uses []Use) {
	now := j.view.Now()
	for account, l := range j.levels {
		if l.advance(now); l.used.Seconds != nil {
			l.used.Account, l.used.From, l.used.Until, l.used.QueueExists = account, j.taken, now, l.queue.Exists()
			uses, l.used = append(uses, l.used), Use{}
		}
		if l.pods == 0 {
			delete(j.levels, account)
		}
	}
	return uses
}

func (j *Journal) useSoFar(p *cluster.Pod) Use {
	now := j.view.Now()
	use := Use{Account: accountOf(p), From: cmp.Or(p.RunsSince(), now), Until: now}
	use.add(p.Charge(), p.Charge().Accelerators(), max(0, now.Sub(use.From)))
	return use
}

// Finished is the whole use of a pod that had ended when the journal was opened.
type Finished struct {
	Gang cluster.GangKey
	Use
}

// FinishedAt takes the user that the pod's gang states, which may be none.
func FinishedAt(p cluster.PodSpec, user string, at time.Time) Finished {
	namespace := p.Object.Namespace
	use := Use{Account: Account{namespace, p.Admitted, cmp.Or(user, namespace), p.AdmittedPool}, From: p.Started, Until: at}
	use.add(p.Request, p.Request.Accelerators(), max(0, at.Sub(p.Started)))
	return Finished{p.GangKey, use}
}
