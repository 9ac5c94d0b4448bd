package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/optional"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/composite"
	"muster.dev/muster/plugins/internal/workload/describe"
)

// describe is the core's Describer.
func (d *Driver) describe(key cluster.GangKey, pods iter.Seq[*cluster.Pod]) cluster.GangSpec {
	described := describe.Gang(&d.owners, key, pods, time.Now())
	for _, name := range described.Reads {
		d.dependents.Add(name, key)
	}
	for _, role := range described.Roles {
		if role.Template != nil && d.devices != nil {
			d.devices.ReadTemplate(role.Template)
		}
	}
	if described.Warning == "" {
		delete(d.warnings, key)
	} else if described.Warning != d.warnings[key].text && !described.Provisional {
		d.warnings[key] = warning{described.Owner, described.Warning}
		d.warn(d.warnings[key])
	}
	return described.GangSpec
}

// warning is about something that a gang states and Muster ignores.
type warning struct {
	owner corev1.ObjectReference
	text  string
}

// warn does nothing on a replica that does not lead.
func (d *Driver) warn(w warning) {
	if d.Board.Latest() != nil {
		d.Recorder.Eventf(&w.owner, nil, corev1.EventTypeWarning, string(v1alpha1.QueueNotFound), "Scheduling", "%s", w.text)
	}
}

func (d *Driver) warnOfAll() {
	for _, w := range d.warnings {
		d.warn(w)
	}
}

// forget is for a gang that the core has dropped.
func (d *Driver) forget(key cluster.GangKey) {
	d.dependents.DropRight(key)
	delete(d.warnings, key)
	if d.optional != nil {
		d.optional.Forget(key)
		d.scales.Forget(key)
	}
}

// reread is for a change that may give a gang's pods another gang, role or index.
func (d *Driver) reread(key cluster.GangKey) {
	for _, p := range d.state.Members(key) {
		if d.owners.Locate(p.Object, key) != workload.PlaceOf(&p.PodSpec) {
			d.setPod(p.Object)
		}
	}
	d.state.Redescribe(key)
}

func (d *Driver) rereadDependents(owner types.UID) {
	for _, key := range d.dependents.RightOf(owner).UnsortedList() {
		d.reread(key)
	}
}

func (d *Driver) rereadAll() {
	var keys []cluster.GangKey
	d.state.RedescribeAll(func(key cluster.GangKey) bool {
		keys = append(keys, key)
		return false
	})
	for _, key := range keys {
		d.reread(key)
	}
}

// watchOperators has to come before the watch of finished pods, whose index depends on the kinds.
func (d *Driver) watchOperators() (err error) {
	if d.owners.Kinds, err = workloadKinds(d.args); err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(rest.AddUserAgent(rest.CopyConfig(d.Client), "muster"))
	if err != nil {
		return fmt.Errorf("making a client for operators' objects: %w", err)
	}
	resources := []optional.Resource{{
		GroupVersionResource: composite.Resource, Indexers: composite.Indexers, Read: readComposite,
		Changed: func(before, after metav1.Object) { d.update(func() { d.treeChanged(before, after) }) },
	}}
	for _, kind := range d.owners.Kinds.All() {
		resources = append(resources, optional.Resource{
			GroupVersionResource: kind.Resource, Changed: d.objectChanged,
			Read: func(meta *metav1.ObjectMeta, data []byte) metav1.Object { return kind.Read(meta, data) },
		})
	}
	redescribe := func(keys ...cluster.GangKey) {
		d.update(func() {
			for _, key := range keys {
				d.state.Redescribe(key)
			}
		})
	}
	root := d.writer.Discovery().RESTClient()
	d.optional = optional.NewWatcher(optional.Config{
		Resources: resources, Client: client, Discovery: root,
		Switched: func() { d.update(d.rereadAll) }, Answered: func(keys []cluster.GangKey) { redescribe(keys...) },
	})
	d.scales = optional.NewScales(root, func(key cluster.GangKey) { redescribe(key) })
	d.owners.Optional, d.owners.Scales = d.optional, d.scales
	return nil
}

func readComposite(meta *metav1.ObjectMeta, data []byte) metav1.Object {
	group := &schedulingv1alpha3.CompositePodGroup{}
	// The API server has checked it against this very type.
	utilruntime.HandleError(utiljson.Unmarshal(data, group))
	group.ObjectMeta = *meta
	return group
}

// objectChanged passes over the many changes to a status that say nothing about the gang.
func (d *Driver) objectChanged(before, after metav1.Object) {
	object := cmp.Or(after, before).(*operator.Object)
	if before != nil && after != nil {
		was := *before.(*operator.Object)
		if was.ResourceVersion = object.ResourceVersion; reflect.DeepEqual(&was, object) {
			return
		}
	}
	d.update(func() { d.rereadDependents(workload.Name(object.Kind.Name, object.Namespace, object.Name)) })
}

// treeChanged is for a CompositePodGroup or a child of one.
func (d *Driver) treeChanged(before, after metav1.Object) {
	if !sameButForStatus(before, after) {
		d.rereadDependents(workload.TreesName(cmp.Or(after, before).GetNamespace()))
	}
}

func sameButForStatus(before, after metav1.Object) bool {
	return before != nil && after != nil && before.GetUID() == after.GetUID() && before.GetGeneration() == after.GetGeneration() &&
		before.GetGeneration() > 0 && before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp()) &&
		maps.Equal(before.GetAnnotations(), after.GetAnnotations()) && maps.Equal(before.GetLabels(), after.GetLabels())
}
