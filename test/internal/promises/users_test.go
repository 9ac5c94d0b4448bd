package promises

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func (s *story) limitUsers(name string, limit int64) {
	q := queue(name, "", nil)
	q.Spec.UserLimit = gpus(limit)
	s.write(q)()
}

func of(user string) podOption {
	return func(p *corev1.Pod) { p.Annotations[v1alpha1.UserAnnotation] = user }
}

func (s *story) jobOf(name, user string) {
	job := &batchv1.Job{ObjectMeta: workload(name, "1")}
	job.Annotations[v1alpha1.UserAnnotation] = user
	s.write(job)()
}

func TestAUsersLimitIsALimit(t *testing.T) {
	verdicts{
		"one too many": {`user "ann" in queue q to 2 of nvidia.com/gpu, with a userLimit of 1`, func(s *story) {
			s.limitUsers("q", 1)
			s.run("a b", of("ann"))
		}},
		"a namespace's gangs, one of them terminating": {"to 2", func(s *story) {
			s.limitUsers("q", 1)
			s.run("a")
			s.change("a", terminating)
			s.run("b")
		}},
		"a parent's, and a Job that overrules its pod": {`user "ann" in queue org to 2`, func(s *story) {
			s.limitUsers("org", 1)
			s.queue("q", "org", nil)
			s.queue("sibling", "org", nil)
			s.jobOf("job", "ann")
			s.run("a", ownedBy("job"), of("bob"))
			s.create("b", of(" ann"))
			s.change("b", boundIn("sibling"))
		}},
		"two users, and one after the other": {"", func(s *story) {
			s.limitUsers("q", 1)
			s.run("a", of("ann"))
			s.run("b", of("bob"))
			s.remove("a")
			s.run("c", of("ann"))
		}},
		"running gangs that are given to another user": {"", func(s *story) {
			s.limitUsers("q", 1)
			s.run("a", of("ann"))
			s.change("a", of("bob"))
			s.jobOf("job", "ann")
			s.run("b", ownedBy("job"))
			s.jobOf("job", "cy")
			s.run("c", of("ann"))
		}},
		"a limit that is lowered under a bind in flight": {"", func(s *story) {
			s.limitUsers("q", 2)
			s.run("a", of("ann"))
			s.limitUsers("q", 1)
			s.run("b", of("ann"))
		}},
	}.check(t, LimitIsALimit)
}
