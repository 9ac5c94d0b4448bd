package promises

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coschedulingv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
)

func labelled(key, value string) podOption { return func(p *corev1.Pod) { p.Labels[key] = value } }

func annotated(key, value string) podOption {
	return func(p *corev1.Pod) { p.Annotations[key] = value }
}

// serving makes pods p0, p1... the prefill role of one gang, and d0, d1... its decode role.
func serving(p *corev1.Pod) {
	p.Labels[v1alpha1.GangLabel], p.Annotations[v1alpha1.MinMemberAnnotation] = "llm", " prefill=1, Decode = 2,"
	if p.Labels[v1alpha1.RoleKey] = "prefill"; strings.HasPrefix(p.Name, "d") {
		delete(p.Labels, v1alpha1.RoleKey)
		p.Annotations[v1alpha1.RoleKey] = "decode"
	}
}

// preempt evicts pods for one of a higher priority, which then starts.
func (s *story) preempt(names string) {
	s.wait(2 * patience)
	s.create("heir", priority(1))
	s.evict(names)
	s.remove(names)
	s.bind("heir")
}

func TestEachRoleHasItsMinimumAtAStartAndInRepair(t *testing.T) {
	verdicts{
		"both roles, and surplus that waits": {"", func(s *story) {
			s.create("p0 p1 d0 d1 d2", serving)
			s.bind("d0 p0 d1")
		}},
		"prefill in place of decode": {"only 1 of its role decode's minimum of 2", func(s *story) {
			s.create("p0 p1 d0 d1", serving)
			s.bind("p0 p1 d0")
		}},
		"before a role has any pod": {"role decode had 0 members", func(s *story) {
			s.run("p0 p1 p2", serving)
		}},
		"a replacement": {"", func(s *story) {
			s.run("p0 d0 d1", serving)
			s.remove("d0")
			s.wait(2 * patience)
			s.run("d2", serving)
		}},
		"repaired with the wrong role": {"only 1 of its role decode's minimum of 2", func(s *story) {
			s.run("p0 d0 d1", serving)
			s.wait(2 * patience)
			s.remove("d0")
			s.wait(2 * patience)
			s.create("d2 p1", serving)
			s.bind("p1")
		}},
		"a success counts for its role": {"", func(s *story) {
			s.run("p0 d0 d1", serving)
			s.change("d0", succeeded)
			s.wait(2 * patience)
			s.run("p1", serving)
		}},
	}.check(t, WholeOrNothing)
}

func TestAnEvictionKeepsEachRolesMinimum(t *testing.T) {
	evicting := func(names string) func(*story) {
		return func(s *story) {
			s.run("p0 p1 p2 d0 d1", serving)
			s.preempt(names)
		}
	}
	verdicts{
		"surplus":                      {"", evicting("p1 p2")},
		"all":                          {"", evicting("p0 p1 p2 d0 d1")},
		"a role's minimum":             {"left 1 of its role decode's minimum of 2", evicting("d1")},
		"the same, along with surplus": {"left 1 of its role decode's minimum of 2", evicting("p2 d1")},
		"a gang that lacks a role, for its own sake": {"", func(s *story) {
			s.run("p0 p1 p2 d0 d1", serving)
			s.remove("d0")
			s.wait(2 * patience)
			s.evict("p0 p1 p2 d1")
			s.remove("p0 p1 p2 d1")
		}},
	}.check(t, NoEvictionInVain)
}

func (s *story) operatorObject(minimum string) {
	s.write(&metav1.PartialObjectMetadata{ObjectMeta: workload("x", minimum)})()
}

func inJobSet(job string) podOption {
	return func(p *corev1.Pod) {
		p.Labels[jobSet+"jobset-name"], p.Labels[jobSet+"global-replicas"], p.Labels[jobSet+"replicatedjob-name"] = "x", "3", job
		ownedBy(job)(p)
	}
}

func inLeaderWorkerSet(index string) podOption {
	return func(p *corev1.Pod) {
		p.Labels[leaderWorkerSet+"name"], p.Labels[leaderWorkerSet+"worker-index"], p.Annotations[leaderWorkerSet+"size"] = "x", index, "3"
	}
}

func inMPIJob(role string) podOption {
	return func(p *corev1.Pod) {
		p.Labels[kubeflow+"operator-name"], p.Labels[kubeflow+"job-name"], p.Labels[kubeflow+"job-role"] = "mpi-operator", "x", role
	}
}

func TestOperatorsMayCreatePodsLater(t *testing.T) {
	oneWorkerOfTwo := func(minimum string) func(*story) {
		return func(s *story) {
			s.operatorObject(minimum)
			s.run("leader", inLeaderWorkerSet("0"))
			s.create("a b", inLeaderWorkerSet("1"))
			s.bind("a")
		}
	}
	verdicts{
		"a LeaderWorkerSet's size":        {"only 2 of its gang's minimum of 3", oneWorkerOfTwo("")},
		"a lower minimum on the object":   {"", oneWorkerOfTwo("2")},
		"a role's minimum on the object":  {"", oneWorkerOfTwo("leader=1,worker=1")},
		"a role's minimum that is missed": {"only 1 of its role worker's minimum of 2", oneWorkerOfTwo("worker=2")},
		"a leader that is not ready yet": {"", func(s *story) {
			s.operatorObject("leader=1,worker=2")
			s.run("leader", inLeaderWorkerSet("0"), annotated(v1alpha1.GroupSizeAnnotation, "worker=2"))
		}},
		"a JobSet's followers under exclusive placement": {"", func(s *story) {
			s.operatorObject("w=4")
			s.run("a c", inJobSet("w"), annotated(v1alpha1.GroupSizeAnnotation, "4"))
			s.wait(5 * patience)
			s.run("b d", inJobSet("w"), annotated(v1alpha1.GroupSizeAnnotation, "4"))
		}},
		"a Job that depends on a running one, and waits": {"only 1 of", func(s *story) {
			s.run("a", inJobSet("server"))
			s.create("b c", inJobSet("w"))
		}},
		"a Job that depends on a complete one, and waits": {"", func(s *story) {
			s.run("a", inJobSet("download"))
			s.change("a", succeeded)
			s.create("b c", inJobSet("w"))
		}},
		"an MPI launcher that its PodGroup counts": {"", func(s *story) {
			s.write(&podGroup{ObjectMeta: metav1.ObjectMeta{Name: "x"}, Spec: podGroupSpec{MinMember: "3"}})()
			s.run("a b", inMPIJob("worker"), labelled(coschedulingv1alpha1.PodGroupLabel, "x"))
			s.wait(5 * patience)
			s.run("launcher", inMPIJob("launcher"), labelled(coschedulingv1alpha1.PodGroupLabel, "x"))
		}},
		"an MPI launcher that finds no room": {"only 2 of its gang's minimum of 3", func(s *story) {
			s.operatorObject("launcher=1,worker=2")
			s.run("a b", inMPIJob("worker"))
			s.create("launcher", inMPIJob("launcher"))
		}},
	}.check(t, WholeOrNothing)
}
