package describe

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
	"muster.dev/muster/plugins/internal/workload/role"
)

// jobSet is the Jobs of a JobSet's newest attempt.
type jobSet struct {
	chain
	known sibling
	// jobs is the oldest first. It has those of other gangs too.
	jobs []*batchv1.Job
	// members has the gang's Jobs, and open those of them that have work left.
	members []source
	open    []*controller
	// created and unfinished count all Jobs by the name of their replicated Job.
	created, unfinished map[string]int
	// parts has the replicated Jobs that are in the gang.
	parts []*operator.Part
	// restarts means that a Job has failed. It may be made again, with all the others.
	restarts bool
}

func replicatedJob(j *batchv1.Job) string {
	return annotation.RoleName(j.Labels[operator.JobSetReplicatedJob])
}

// currentJobs returns the Jobs of a JobSet's newest attempt, the oldest first.
func (d *description) currentJobs(key cluster.GangKey, object *operator.Object) []*batchv1.Job {
	jobs, newest := workload.OfGang[*batchv1.Job](d.Jobs, key), 0
	attempt := func(j *batchv1.Job) int { return max(0, operator.ParseIndex(j.Labels[operator.JobSetAttempt])) }
	if object != nil && len(object.Parts) > 0 {
		newest = object.Parts[0].Jobs.Attempt
	}
	for _, j := range jobs {
		newest = max(newest, attempt(j))
	}
	jobs = slices.DeleteFunc(jobs, func(j *batchv1.Job) bool { return attempt(j) < newest || j.DeletionTimestamp != nil })
	slices.SortFunc(jobs, func(a, b *batchv1.Job) int { return olderObject(&a.ObjectMeta, &b.ObjectMeta) })
	return jobs
}

// jobSet takes the JobSet's own key, and the PodGroup that was made for it, if any.
func (d *description) jobSet(key cluster.GangKey, g *group) {
	pods := d.present()
	if len(pods) == 0 {
		return
	}
	s, newest := &jobSet{created: map[string]int{}, unfinished: map[string]int{}}, pods[len(pods)-1].Object
	var gone bool
	if s.chain, gone = d.findFor(newest); s.object() != nil && key.UID != "" && s.object().UID != key.UID {
		s.chain, gone = nil, true
		d.awaitOwner(key)
	}
	s.jobs, s.known = d.currentJobs(key, s.object()), d.siblingIn(s.object(), newest)
	s.restarts = slices.ContainsFunc(s.jobs, jobFailed)
	d.addJobs(s)
	if s.object() != nil {
		d.ownBy(s.chain)
		pods = d.withoutStale(s, pods)
		d.addMissingJobs(s)
	} else if len(s.jobs) > 0 {
		d.own(batchVersion, s.members[0])
		d.sendEventsTo(metav1.GetControllerOfNoCopy(s.jobs[0]))
	}
	d.readJobSet(s, g, pods)
	if s.object() == nil {
		d.guessMissingJobs(s, len(pods))
	}
	if s.object() != nil || d.NeedRoles() || d.roles.Special() {
		d.applyRoles()
	}
	if gone || s.stopped() {
		d.keepNothing()
	}
}

func (d *description) addJobs(s *jobSet) {
	if object := s.object(); object != nil {
		for i := range object.Parts {
			if d.joins(&object.Parts[i], s.known) {
				s.parts = append(s.parts, &object.Parts[i])
			}
		}
	}
	finished := d.finished()
	for _, j := range s.jobs {
		c, name := job(j, finished), replicatedJob(j)
		open := !jobComplete(j) && c.remaining > 0
		if s.created[name]++; open {
			s.unfinished[name]++
		}
		if s.object() != nil && !slices.ContainsFunc(s.parts, func(part *operator.Part) bool { return part.Role == name }) {
			continue
		}
		r := d.roles.Named(cmp.Or(annotation.Role(&j.Spec.Template.ObjectMeta), name))
		r.Size, r.Credit, r.Replica, r.Succeeded = r.Size+c.size, r.Credit+c.size, c.size, r.Succeeded || c.successes > 0
		if r.Keep += c.keep(); s.restarts {
			r.Keep += c.size - c.keep()
		}
		if s.members = append(s.members, c.Source); open {
			r.Credit, s.open = r.Credit-c.desired, append(s.open, c)
		}
	}
	d.placeExclusively(s, finished)
	d.timeBy(s.open)
}

// placeExclusively makes each such Job a group. Its other pods are refused until its first one has a node.
func (d *description) placeExclusively(s *jobSet, finished []*corev1.Pod) {
	led := sets.New[types.UID]()
	for _, p := range d.pods {
		if p.Object.Annotations[batchv1.JobCompletionIndexAnnotation] == "0" && counts(p) {
			led.Insert(workload.ControllerUID(p.Object))
		}
	}
	for _, pod := range finished {
		if workload.Completes(pod) {
			led.Insert(workload.ControllerUID(pod))
		}
	}
	for _, j := range s.jobs {
		key, exclusive := j.Annotations[operator.JobSetExclusive]
		name := cmp.Or(annotation.Role(&j.Spec.Template.ObjectMeta), replicatedJob(j))
		if _, byNodeLabels := j.Annotations[operator.JobSetNodeSelector]; !exclusive || byNodeLabels || !d.roles.Has(name) {
			continue
		}
		r := d.roles.Named(name)
		if !r.Exclusive {
			r.Exclusive, r.Later, r.GroupSize, r.GroupTopology = true, true, workload.PodsAtOnce(j), key
			r.Template = d.followerOf(j, s)
		}
		// Only the first pods keep the Jobs out of each other's domains, so the plan has to have them all.
		r.Later = r.Later && (led.Has(j.UID) || jobComplete(j))
	}
}

func (d *description) followerOf(j *batchv1.Job, s *jobSet) *cluster.PodSpec {
	template := j.Spec.Template.DeepCopy()
	// It stands for the followers of every Job, and the first pods repel those with another Job's key.
	delete(template.Labels, operator.JobSetJobKey)
	return d.plan(&operator.Part{Role: replicatedJob(j), Template: template}, s.object(), s.known)
}

// withoutStale counts the pods of an earlier attempt as stale, and those that are ahead of their Job.
func (d *description) withoutStale(s *jobSet, pods []*cluster.Pod) []*cluster.Pod {
	current := sets.New[types.UID]()
	for _, j := range s.jobs {
		current.Insert(j.UID)
	}
	return slices.DeleteFunc(pods, func(p *cluster.Pod) bool {
		stale := counts(p) && !current.Has(workload.ControllerUID(p.Object))
		if stale {
			d.roles.Named(p.Role).Stale++
		}
		return stale
	})
}

// addMissingJobs adds those that will run beside the present ones. Those of a later stage only keep their room.
func (d *description) addMissingJobs(s *jobSet) {
	laterStage := sets.New[string]()
	for i := range s.object().Parts {
		part := &s.object().Parts[i]
		missing, jobs := max(0, part.Jobs.Replicas-s.created[part.Role]), part.Jobs
		s.unfinished[part.Role] += missing
		awaitsEnd := slices.ContainsFunc(jobs.AfterComplete, func(name string) bool { return s.unfinished[name] > 0 })
		if s.created[part.Role] == 0 && (awaitsEnd || laterStage.HasAny(jobs.AfterReady...)) {
			laterStage.Insert(part.Role)
		}
		if !slices.Contains(s.parts, part) {
			continue
		}
		r, pods := d.roles.Named(workload.RoleOf(part)), min(missing*part.Replica, part.Size)
		r.Size, r.Keep, r.Replica = r.Size+pods, r.Keep+pods, part.Replica
		switch {
		case missing == 0:
		case laterStage.Has(part.Role):
			r.Credit += pods
		case s.created[part.Role] == 0 && len(jobs.AfterReady) > 0:
			r.Later, r.Template = true, d.plan(part, s.object(), s.known)
			d.spec.Runtime, d.spec.Deadline = 0, time.Time{}
		default:
			r.Later = false
			d.spec.MembersNote = fmt.Sprintf("%d of the %d Jobs of %q exist", s.created[part.Role], jobs.Replicas, part.Role)
		}
	}
	d.roles.Closed = true
}

// readJobSet reads the settings, and sets the minimums.
func (d *description) readJobSet(s *jobSet, g *group, pods []*cluster.Pod) {
	var jobsToCome, podsToCome []source
	if object := s.object(); object != nil {
		podsToCome = d.templatesToCome(object, s.parts, pods)
		for _, part := range s.parts {
			if s.created[part.Role] == 0 {
				jobsToCome = append(jobsToCome, annotation.On("the Job template", &part.Jobs.ObjectMeta))
			}
		}
	}
	if g != nil {
		d.readUnder(g, s.chain, s.members, sources(pods), jobsToCome, podsToCome)
	} else {
		d.read(false, append(s.tiers(), s.members, sources(pods), jobsToCome, podsToCome)...)
	}

	spec, size, desired := &d.spec, 0, 0
	for _, r := range d.roles.All() {
		r.Minimum, r.Desired = r.Size-r.Credit, r.Size-r.Credit
		if r.Credit > 0 || r.Size == 0 {
			r.Most, r.Succeeded = r.Desired, r.Succeeded || r.Desired%max(1, r.Replica) != 0
		}
		desired, spec.Keep, spec.Succeeded = desired+r.Desired, spec.Keep+r.Keep, spec.Succeeded || r.Succeeded
	}
	// A percentage is of the Jobs that have work left, with the pods of theirs that have succeeded.
	size, open := desired, make([]source, len(s.open))
	for i, c := range s.open {
		size, open[i] = size+c.size-c.desired, c.Source
	}
	if g == nil {
		d.readLargestMinimum(size, append(s.tiers(), open, sources(pods))...)
	}
	if spec.Minimum = desired; d.Minimum.Set() {
		spec.Minimum = max(1, d.Minimum.Value.Of(size)-(size-desired))
		if slices.ContainsFunc(d.roles.All(), func(r *role.Role) bool { return r.Credit > 0 }) {
			// The number may include Jobs that have completed, or that come once those have.
			spec.Minimum = min(spec.Minimum, desired)
		}
	}
}

// readLargestMinimum lets the sources in a tier differ: Jobs that start in order each state the minimum of their stage.
func (d *description) readLargestMinimum(size int, tiers ...[]source) {
	for _, tier := range tiers {
		if byRole, err := annotation.MinimumByRole(tier); byRole.Set() || err != nil {
			d.Minimum = byRole
			d.invalid(err)
			return
		}
		for _, from := range tier {
			own, err := annotation.Minimum([]source{from})
			if d.invalid(err); own.Set() && (!d.Minimum.Set() || own.Value.Of(size) > d.Minimum.Value.Of(size)) {
				d.Minimum = own
			}
		}
		if d.Minimum.Set() {
			return
		}
	}
}

// guessMissingJobs is for a JobSet that cannot be read. Its Jobs say only how many there are.
func (d *description) guessMissingJobs(s *jobSet, present int) {
	expected := 1
	if len(s.jobs) > 0 {
		expected = operator.ParseIndex(s.jobs[0].Labels[operator.JobSetGlobalReplicas]) // Without it, the Jobs that exist are all.
	}
	missing := expected - len(s.jobs)
	d.spec.Unattended, d.roles.Closed = true, missing <= 0
	// A restart deletes the Jobs and makes them again, and may still fail one first.
	if missing > 0 || s.restarts {
		d.spec.Keep = len(d.pods)
		for _, r := range d.roles.All() {
			r.Keep = d.spec.Keep
		}
	}
	if missing > 0 && (d.Minimum.Value.Pods == 0 || slices.ContainsFunc(d.pods, d.aheadOfItsJob)) {
		// Each Job that is missing has a pod at least. A refusal would give up the room that a restart keeps.
		d.spec.Minimum = max(d.spec.Minimum, present) + missing
		d.spec.MembersNote = fmt.Sprintf("%d of the JobSet's %d Jobs exist; one that starts its Jobs in order needs a number in %s",
			len(s.jobs), expected, v1alpha1.MinMemberAnnotation)
		for _, r := range d.roles.All() {
			r.Later = false
		}
	}
}

func (d *description) aheadOfItsJob(p *cluster.Pod) bool {
	key, _ := workload.ControllerKey(p.Object)
	_, cached := workload.LookUp[*batchv1.Job](d.Jobs, key)
	return p.Waiting() && !cached
}

func jobHas(j *batchv1.Job, conditions ...batchv1.JobConditionType) bool {
	return slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(conditions, c.Type)
	})
}

func jobComplete(j *batchv1.Job) bool {
	return jobHas(j, batchv1.JobComplete, batchv1.JobSuccessCriteriaMet)
}

func jobFailed(j *batchv1.Job) bool { return jobHas(j, batchv1.JobFailed, batchv1.JobFailureTarget) }
