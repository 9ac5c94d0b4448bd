package play

import (
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/trace"
)

// Outcome is what became of a job.
type Outcome struct {
	trace.Job
	// Started is when the last member was bound, in the attempt that was not evicted.
	Started time.Duration
	// Evicted holds the attempts before that one.
	Evicted []Interval
	// Polled means that the visibility API was read while the job waited for its first start.
	Polled bool
	// Estimate is the first estimated start that the API then gave, or nil.
	Estimate *time.Duration
}

// Interval is a stretch of time.
type Interval struct{ From, To time.Duration }

// Wait is the time from the submission to the start that lasted.
func (o Outcome) Wait() time.Duration { return o.Started - o.Submitted }

// FirstStart is the start that the estimate was for.
func (o Outcome) FirstStart() time.Duration {
	if len(o.Evicted) > 0 {
		return o.Evicted[0].From
	}
	return o.Started
}

// attempt is one gang of a job.
type attempt struct {
	job, members     int
	bound, succeeded sets.Set[string]
	evicted          bool
}

func (a *attempt) started() bool { return a.bound.Len() == a.members }

// record follows the jobs through their pods. It has no clock and no client.
type record struct {
	mu       sync.Mutex
	outcomes []Outcome
	// attempts is keyed by the gang label.
	attempts map[string]*attempt
	// started counts the jobs that run or have run to their end.
	started, running, waiting int
	lastChange                time.Duration
	// stretches is by how much each finished job outlasted its run time.
	stretches []time.Duration
}

func newRecord(jobs []trace.Job) *record {
	r := &record{outcomes: make([]Outcome, len(jobs)), attempts: map[string]*attempt{}}
	for i, job := range jobs {
		r.outcomes[i].Job = job
	}
	return r
}

// submit returns the gang label of a job's next attempt. Labels sort in the order of submission, which
// breaks the ties between creation times of whole seconds.
func (r *record) submit(job, members int, now time.Duration) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	gang := fmt.Sprintf("job-%07d-%d", job, len(r.outcomes[job].Evicted))
	r.attempts[gang] = &attempt{job: job, members: members, bound: sets.New[string](), succeeded: sets.New[string]()}
	r.waiting++
	r.lastChange = now
	return gang
}

// observe takes a new state of a pod. On the first sign that a gang is evicted, it returns the job.
func (r *record) observe(pod *corev1.Pod, now time.Duration) (job int, evicted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.attempts[pod.Labels[v1alpha1.GangLabel]]
	if a == nil || a.evicted || a.succeeded.Has(pod.Name) {
		return 0, false
	}
	outcome := &r.outcomes[a.job]
	if pod.Spec.NodeName != "" && !a.started() {
		a.bound.Insert(pod.Name)
		outcome.Started, r.lastChange = now, now
		if a.started() {
			r.waiting, r.running, r.started = r.waiting-1, r.running+1, r.started+1
		}
	}
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		if a.succeeded.Insert(pod.Name).Len() == a.members {
			r.running, r.lastChange = r.running-1, now
			r.stretches = append(r.stretches, now-outcome.Started-outcome.Runtime)
		}
	case pod.DeletionTimestamp != nil:
		r.evict(a, now)
	}
	return a.job, a.evicted
}

func (r *record) evict(a *attempt, now time.Duration) {
	outcome, lost := &r.outcomes[a.job], Interval{From: now, To: now}
	if a.started() {
		lost.From = outcome.Started
		r.running, r.started = r.running-1, r.started-1
	} else {
		r.waiting--
	}
	outcome.Evicted = append(outcome.Evicted, lost)
	a.evicted, r.lastChange = true, now
}

// polled takes what the visibility API says of a pending gang. The estimate may be nil.
func (r *record) polled(gang string, estimate *time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.attempts[gang]
	if a == nil || a.started() {
		return
	}
	if outcome := &r.outcomes[a.job]; len(outcome.Evicted) == 0 && outcome.Estimate == nil {
		outcome.Polled, outcome.Estimate = true, estimate
	}
}

// Progress counts a run's jobs.
type Progress struct {
	Started, Waiting int
}

func (r *record) progress() Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Progress{Started: r.started, Waiting: r.waiting}
}

// idle returns for how long jobs have waited with nothing running.
func (r *record) idle(now time.Duration) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting == 0 || r.running > 0 {
		return 0
	}
	return now - r.lastChange
}
