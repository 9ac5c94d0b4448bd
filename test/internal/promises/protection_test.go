package promises

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func TestProtectedWorkStays(t *testing.T) {
	// after has pod a evicted with that message, when it has run for so long in a queue with these run times.
	after := func(ran time.Duration, message string, options ...podOption) func(*story) {
		return func(s *story) {
			q := queue("q", "", nil)
			q.Spec.MinRuntime, q.Spec.MaxRuntime = &metav1.Duration{Duration: time.Hour}, &metav1.Duration{Duration: 2 * time.Hour}
			s.write(q)()
			s.run("a", options...)
			s.create("x", priority(1))
			s.wait(ran)
			s.change("a", preempted(message))
			s.remove("a")
			s.bind("x")
		}
	}
	system := func(p *corev1.Pod) {
		p.Namespace, p.Spec.PriorityClassName = metav1.NamespaceSystem, "system-node-critical"
	}
	const byPriority, byTime = "preempted by a gang", "preempted by a gang at its maxRuntime"
	protected := func(p *corev1.Pod) { p.Annotations[v1alpha1.PreemptibleAnnotation] = "false" }
	protectedJob := func() *batchv1.Job {
		job := &batchv1.Job{ObjectMeta: workload("job", "1")}
		job.Annotations[v1alpha1.PreemptibleAnnotation] = "false"
		return job
	}
	deleteJob := func(s *story) {
		job := protectedJob()
		s.write(job)
		s.history.remove(s.now, job)
	}
	// late starts pod a when its queue has long been known, and evicts it after an event.
	late := func(message string, event func(*story), options ...podOption) func(*story) {
		return func(s *story) {
			s.guarantee("q", "", gpus(1))
			s.wait(time.Hour)
			s.run("a", options...)
			s.create("x", priority(1))
			event(s)
			s.change("a", preempted(message))
			s.remove("a")
			s.bind("x")
		}
	}
	nothing := func(*story) {}
	verdicts{
		"not preemptible":                                 {"not preemptible", late(byPriority, nothing, protected)},
		"not preemptible, at its maxRuntime":              {"", late(byTime, nothing, protected)},
		"not preemptible since an edit":                   {"", late(byPriority, func(s *story) { s.change("a", protected) })},
		"not preemptible, in a guarantee that has shrunk": {"", late(byPriority, func(s *story) { s.guarantee("q", "", nil) }, protected)},
		"not preemptible, by a Job that is deleted later": {"not preemptible", func(s *story) {
			s.write(protectedJob())()
			late(byPriority, nothing, ownedBy("job"))(s)
			deleteJob(s)
		}},
		"not preemptible, by a Job that is gone": {"", func(s *story) {
			s.write(protectedJob())()
			late(byPriority, deleteJob, ownedBy("job"))(s)
		}},
		"before its minRuntime": {"lets it run for 1h0m0s", after(time.Minute, byPriority)},
		"after its minRuntime":  {"", after(time.Hour, byPriority)},
		"before its maxRuntime": {"lets it run for 2h0m0s", after(time.Hour, byTime)},
		"after its maxRuntime":  {"", after(2*time.Hour, byTime)},
		"a critical pod":        {"critical to the system", after(time.Hour, byPriority, system)},
	}.check(t, NoEvictionInVain)
}
