package scheduler

import (
	"cmp"
	"errors"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/apiclient"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/twin"
	"muster.dev/muster/plugins/internal/workload"
)

// follow calls the handler under the lock. before is nil for a new object, and after for a deleted one.
func follow[T metav1.Object](d *Driver, informer cache.SharedIndexInformer, handle func(before, after T)) error {
	registration, err := handleEvents(d, informer, handle)
	if err == nil {
		d.synced = append(d.synced, registration.HasSynced)
	}
	return err
}

func handleEvents[T metav1.Object](d *Driver, informer cache.SharedIndexInformer, handle func(before, after T)) (cache.ResourceEventHandlerRegistration, error) {
	var none T
	return informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { d.update(func() { handle(none, object.(T)) }) },
		UpdateFunc: func(before, after any) { d.update(func() { handle(before.(T), after.(T)) }) },
		DeleteFunc: func(object any) {
			if tombstone, is := object.(cache.DeletedFinalStateUnknown); is {
				object = tombstone.Obj
			}
			if before, is := object.(T); is {
				d.update(func() { handle(before, none) })
			}
		},
	})
}

func (d *Driver) watch() error {
	apps, owners := d.Informers.Apps().V1(), &d.owners
	namespaces, jobs := d.Informers.Core().V1().Namespaces().Informer(), d.Informers.Batch().V1().Jobs().Informer()
	deployments, replicaSets := apps.Deployments().Informer(), apps.ReplicaSets().Informer()
	statefulSets, daemonSets := apps.StatefulSets().Informer(), apps.DaemonSets().Informer()

	d.pods, d.budgets = d.Informers.Core().V1().Pods().Lister(), d.Informers.Policy().V1().PodDisruptionBudgets().Lister()
	owners.Namespaces, owners.Jobs = namespaces.GetStore(), jobs.GetIndexer()
	owners.Deployments, owners.ReplicaSets = deployments.GetStore(), replicaSets.GetIndexer()
	owners.StatefulSets, owners.DaemonSets = statefulSets.GetStore(), daemonSets.GetStore()

	errs := []error{
		replicaSets.AddIndexers(workload.ReplicaSetIndexers), jobs.AddIndexers(workload.JobIndexers),
		follow(d, namespaces, d.namespaceChanged), follow(d, replicaSets, d.replicaSetChanged), follow(d, jobs, d.jobChanged),
		follow(d, deployments, ownerChanged[*appsv1.Deployment](d)), follow(d, daemonSets, ownerChanged[*appsv1.DaemonSet](d)),
		follow(d, statefulSets, d.statefulSetChanged), d.watchQueues(), d.Informers.Core().V1().Pods().Informer().SetTransform(twin.Transform()),
	}
	for _, informer := range []cache.SharedIndexInformer{jobs, deployments, replicaSets, statefulSets, daemonSets} {
		errs = append(errs, informer.SetTransform(twin.TransformOwners()))
	}
	for name := range d.args {
		errs = append(errs, d.watchFinishedPods(name))
	}
	go d.podGroups.discover(d.ctx)
	go d.optional.Run(d.ctx)
	go d.follow(d.ctx)
	return errors.Join(errs...)
}

func (d *Driver) watchQueues() error {
	informer := d.Informers.InformerFor(&v1alpha1.Queue{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return apiclient.NewInformer(d.queues, &v1alpha1.Queue{})
	})
	d.queueStore, d.owners.Queues = informer.GetStore(), informer.GetStore()
	return follow(d, informer, func(before, queue *v1alpha1.Queue) {
		d.writes.QueueChanged()
		if before == nil || queue == nil {
			d.rereadDependents(workload.QueueName(cmp.Or(before, queue).Name))
		}
		switch {
		case queue == nil:
			d.state.RemoveQueue(before.Name)
		case before == nil || before.UID != queue.UID || before.Generation != queue.Generation:
			d.state.SetQueue(workload.Queue(queue))
		}
	})
}

func (d *Driver) namespaceChanged(before, after *corev1.Namespace) {
	if after == nil || before != nil && maps.Equal(before.Labels, after.Labels) && maps.Equal(before.Annotations, after.Annotations) {
		return
	}
	d.state.RedescribeAll(func(key cluster.GangKey) bool { return key.Namespace == after.Name })
	if before != nil {
		// Pod affinity can select namespaces.
		d.state.Reconsider()
	}
}

func ownerChanged[T interface {
	comparable
	metav1.Object
}](d *Driver) func(before, after T) {
	return func(before, after T) {
		var none T
		for _, owner := range []T{before, after} {
			if owner != none {
				d.redescribeDependents(owner.GetUID())
			}
		}
		if before != none && (after == none || after.GetUID() != before.GetUID()) {
			d.dependents.DropLeft(before.GetUID())
		}
	}
}

// replicaSetChanged moves the pods that came before their ReplicaSet, or whose ReplicaSet has another Deployment now.
func (d *Driver) replicaSetChanged(before, after *appsv1.ReplicaSet) {
	if after != nil && (before == nil || before.UID != after.UID || workload.ControllerUID(before) != workload.ControllerUID(after)) {
		for _, key := range d.dependents.RightOf(after.UID).UnsortedList() {
			for _, p := range d.state.Members(key) {
				d.setPod(p.Object)
			}
		}
	}
	for _, set := range []*appsv1.ReplicaSet{before, after} {
		if set != nil {
			d.redescribeDependents(workload.ControllerUID(set))
		}
	}
	ownerChanged[*appsv1.ReplicaSet](d)(before, after)
}

func (d *Driver) jobChanged(before, after *batchv1.Job) {
	for _, job := range []*batchv1.Job{before, after} {
		if job != nil {
			if key, is := workload.JobSetKey(job); is {
				d.state.Redescribe(key)
			}
		}
	}
	// The indexes of a JobSet's pods depend on their Job's spec, as those of a StatefulSet's do on its.
	if after != nil && after.Labels[operator.JobSetName] != "" && (before == nil || newSpec(before, after)) {
		d.rereadDependents(after.UID)
	}
	ownerChanged[*batchv1.Job](d)(before, after)
}

func newSpec(before, after metav1.Object) bool {
	return before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration()
}

func (d *Driver) statefulSetChanged(before, after *appsv1.StatefulSet) {
	if after != nil {
		if d.state.Redescribe(workload.WorkersKey(after)); before == nil || newSpec(before, after) {
			d.rereadDependents(after.UID)
		}
	}
	ownerChanged[*appsv1.StatefulSet](d)(before, after)
}

// watchFinishedPods tells success from failure. To kube-scheduler's informer, both are deletions.
func (d *Driver) watchFinishedPods(schedulerName string) error {
	selectors := []fields.Selector{fields.OneTermEqualSelector("spec.schedulerName", schedulerName)}
	for _, phase := range []corev1.PodPhase{corev1.PodPending, corev1.PodRunning, corev1.PodUnknown} {
		selectors = append(selectors, fields.OneTermNotEqualSelector("status.phase", string(phase)))
	}
	informer := coreinformers.NewFilteredPodInformer(d.writer, metav1.NamespaceAll, 0, d.owners.FinishedPodIndexers(),
		func(options *metav1.ListOptions) { options.FieldSelector = fields.AndSelectors(selectors...).String() })
	d.owners.FinishedPods = append(d.owners.FinishedPods, informer.GetIndexer())
	err := errors.Join(informer.SetTransform(workload.TrimFinished), follow(d, informer, func(before, pod *corev1.Pod) {
		for _, changed := range []*corev1.Pod{before, pod} {
			if changed == nil {
				continue
			}
			succeeded := before == nil && workload.Succeeded(pod)
			for _, key := range d.owners.GangsOfFinished(changed) {
				d.state.Redescribe(key)
				if d.writes.GangChanged(key); succeeded {
					d.state.Succeeded(key, pod.UID)
				}
			}
		}
		if pod != nil {
			d.noteRefusal(pod)
		}
	}))
	go informer.RunWithContext(d.ctx)
	return err
}

func (d *Driver) noteRefusal(pod *corev1.Pod) {
	if at, refused := workload.Refusal(pod); refused {
		d.state.Refused(d.owners.Locate(pod, cluster.GangKey{}).Gang, pod.Spec.NodeName, at)
	}
}

// relearnRefusals is for when all caches are filled. A pod that was listed before its ReplicaSet did not know its gang.
func (d *Driver) relearnRefusals() {
	for _, finished := range d.owners.FinishedPods {
		for _, pod := range finished.List() {
			d.noteRefusal(pod.(*corev1.Pod))
		}
	}
}
