package describe

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/resource"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/composite"
)

var dawn = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

var versions = map[string]string{
	"Job": "batch/v1", "Pod": "v1", "Rollout": "argoproj.io/v1alpha1", "CloneSet": "apps.kruise.io/v1alpha1", "Flock": "example.com/v1",
	"LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1", "JobSet": "jobset.x-k8s.io/v1alpha2", "TrainJob": "trainer.kubeflow.org/v1alpha1",
	"MPIJob": "kubeflow.org/v2beta1", "PyTorchJob": "kubeflow.org/v1", "TFJob": "kubeflow.org/v1",
	"RayCluster": "ray.io/v1", "RayJob": "ray.io/v1", "SparkApplication": "sparkoperator.k8s.io/v1beta2",
}

// meta reads traits: "key=value" is a label, "key: value" an annotation, and "Kind/name" the controller.
func meta(name string, traits ...string) metav1.ObjectMeta {
	m := metav1.ObjectMeta{
		Namespace: "ns", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(dawn),
		Labels: map[string]string{}, Annotations: map[string]string{},
	}
	for _, trait := range traits {
		if key, value, is := strings.Cut(trait, ": "); is {
			m.Annotations[key] = value
		} else if key, value, is := strings.Cut(trait, "="); is {
			m.Labels[key] = value
		} else {
			kind, owner, _ := strings.Cut(trait, "/")
			ref := metav1.OwnerReference{Kind: kind, Name: owner, UID: types.UID(owner), Controller: ptr.To(true)}
			ref.APIVersion = cmp.Or(versions[kind], "apps/v1")
			m.OwnerReferences = []metav1.OwnerReference{ref}
		}
	}
	return m
}

func with[T metav1.Object](object T, edit func(T)) T {
	edit(object)
	return object
}

func aPod(name string, traits ...string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: meta(name, traits...)}
}

// aSuccess ended a minute after dawn.
func aSuccess(name string, traits ...string) *corev1.Pod {
	return with(aPod(name, traits...), func(p *corev1.Pod) {
		ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(dawn.Add(time.Minute))}}
		p.Finalizers = []string{batchv1.JobTrackingFinalizer}
		p.Status = corev1.PodStatus{Phase: corev1.PodSucceeded, ContainerStatuses: []corev1.ContainerStatus{{State: ended}}}
	})
}

func inAShutdown(p *corev1.Pod) {
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet}}
}

func later(p *corev1.Pod) { p.CreationTimestamp.Time = dawn.Add(time.Hour) }

func aDeployment(name string, replicas int32, traits ...string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: meta(name, traits...), Spec: appsv1.DeploymentSpec{Replicas: &replicas}}
}

func aReplicaSet(name string, replicas int32, traits ...string) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{ObjectMeta: meta(name, traits...), Spec: appsv1.ReplicaSetSpec{Replicas: &replicas}}
}

func aStatefulSet(name string, replicas int32, traits ...string) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: meta(name, traits...), Spec: appsv1.StatefulSetSpec{Replicas: &replicas}}
}

func aJob(name string, parallelism, completions int32, traits ...string) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: meta(name, traits...), Spec: batchv1.JobSpec{Parallelism: &parallelism, Completions: &completions}}
}

func aPodGroup(name string, minMember int32, traits ...string) *workload.OperatorGroup {
	return &workload.OperatorGroup{PodGroup: coscheduling.PodGroup{ObjectMeta: meta(name, traits...), Spec: coscheduling.PodGroupSpec{MinMember: minMember}}}
}

func aNamespace(traits ...string) *corev1.Namespace {
	return with(&corev1.Namespace{ObjectMeta: meta("ns", traits...)}, func(n *corev1.Namespace) { n.Namespace = "" })
}

type objects []metav1.Object

// world is the caches that a scheduler would have of some objects.
type world struct {
	*workload.Owners
	served  map[schema.GroupVersionResource]cache.Indexer
	members []*corev1.Pod
	scale   workload.Scale
}

func (w *world) Cache(resource schema.GroupVersionResource) cache.Indexer { return w.served[resource] }

func (*world) Unavailable(schema.GroupVersionResource, cluster.GangKey) bool { return true }

func (w *world) Read(cluster.GangKey, *metav1.OwnerReference, int) workload.Scale { return w.scale }

// ReadTemplate takes each device that is claimed for a GPU.
func (*world) ReadTemplate(spec *cluster.PodSpec, specs, _ map[string]*resourcev1.ResourceClaimSpec) error {
	for _, claim := range specs {
		if claim != nil {
			spec.Request = spec.Request.Plus(resource.Of("nvidia.com/gpu", claim.Devices.Requests[0].Exactly.Count))
		}
	}
	return nil
}

func newStore(indexers cache.Indexers) cache.Indexer {
	return cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexers)
}

// world serves the optional resources that it has an object of.
func (all objects) world() (*world, error) {
	w := &world{served: map[schema.GroupVersionResource]cache.Indexer{}, scale: workload.Scale{Unknown: "it has none"}}
	w.Owners = &workload.Owners{
		Namespaces: newStore(nil), Deployments: newStore(nil), StatefulSets: newStore(nil), DaemonSets: newStore(nil), Queues: newStore(nil),
		CoschedulingGroups: newStore(nil), NativeGroups: newStore(composite.Indexers),
		ReplicaSets: newStore(workload.ReplicaSetIndexers), Jobs: newStore(workload.JobIndexers), Kinds: testKinds, Optional: w, Scales: w,
		Profiles: sets.New("muster", "second"), Devices: w, Siblings: composite.Siblings{},
	}
	w.FinishedPods = []cache.Indexer{newStore(w.FinishedPodIndexers())}
	for _, object := range append(objects{aNamespace()}, all...) {
		if pod, is := object.(*corev1.Pod); is && pod.Status.Phase != corev1.PodSucceeded {
			w.members = append(w.members, pod)
		} else if scale, is := object.(*autoscalingv1.Scale); is {
			w.scale = workload.Scale{Replicas: int(scale.Spec.Replicas)}
		} else if _, err := workload.TrimFinished(object); err != nil {
			return nil, err
		} else if err := w.storeOf(object).Add(object); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// gangs returns what the core gets for each gang of the pods.
func (w *world) gangs() map[cluster.GangKey]Description {
	gangs := map[cluster.GangKey]Description{}
	state := engine.New(func(gang cluster.GangKey, pods iter.Seq[*cluster.Pod]) cluster.GangSpec {
		gangs[gang] = Gang(w.Owners, gang, pods, dawn.Add(time.Second))
		return gangs[gang].GangSpec
	})
	for _, pod := range w.members {
		state.SetPod(workload.Pod(pod, w.Locate(pod, cluster.GangKey{})))
	}
	state.Settle()
	return gangs
}

// describe returns the one gang of the pods among the objects.
func (all objects) describe() (cluster.GangKey, Description, error) {
	w, err := all.world()
	if err != nil {
		return cluster.GangKey{}, Description{}, err
	}
	gangs := w.gangs()
	keys := slices.Collect(maps.Keys(gangs))
	if len(keys) != 1 {
		return cluster.GangKey{}, Description{}, fmt.Errorf("the pods are in the gangs %v", keys)
	}
	return keys[0], gangs[keys[0]], nil
}

func (w *world) serve(resource schema.GroupVersionResource, indexers cache.Indexers) cache.Store {
	if w.served[resource] == nil {
		w.served[resource] = newStore(indexers)
	}
	return w.served[resource]
}

func (w *world) storeOf(object metav1.Object) cache.Store {
	switch object := object.(type) {
	case *corev1.Namespace:
		return w.Namespaces
	case *v1alpha1.Queue:
		return w.Queues
	case *appsv1.Deployment:
		return w.Deployments
	case *appsv1.ReplicaSet:
		return w.ReplicaSets
	case *appsv1.StatefulSet:
		return w.StatefulSets
	case *appsv1.DaemonSet:
		return w.DaemonSets
	case *batchv1.Job:
		return w.Jobs
	case *workload.OperatorGroup:
		return w.CoschedulingGroups
	case *schedulingv1beta1.PodGroup:
		return w.NativeGroups
	case *schedulingv1alpha3.CompositePodGroup:
		return w.serve(composite.Resource, composite.Indexers)
	case *resourcev1.ResourceClaimTemplate:
		return w.serve(workload.ClaimTemplates, nil)
	case *operator.Object:
		if object.Labels[operator.LWSRevision] != "" {
			return w.serve(operator.Revisions, operator.RevisionIndexers)
		}
		return w.serve(object.Kind.Resource, nil)
	default:
		return w.FinishedPods[0]
	}
}

// testKinds has two that a plugin arg describes, one of them without its roles.
var testKinds, _ = operator.NewKinds([]operator.Description{{
	APIVersion: "kubeflow.org/v1", Kind: "TFJob", Resource: "tfjobs",
	RoleLabel: "training.kubeflow.org/replica-type", IndexLabel: "training.kubeflow.org/replica-index",
	Roles: []operator.RoleDescription{
		{Name: "chief", Template: "spec.tfReplicaSpecs.Chief.template", Leads: true},
		{Name: "worker", Replicas: "spec.tfReplicaSpecs.Worker.replicas", Template: "spec.tfReplicaSpecs.Worker.template", Later: true},
	},
}, {APIVersion: "example.com/v1", Kind: "Flock", Resource: "flocks"}})
