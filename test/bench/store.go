package main

import (
	"context"
	"fmt"
	"path"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

// A store writes objects straight to etcd, where the API server and its watchers find them. Creating them
// through the API server would take longer than scheduling them.
type store struct{ etcd *clientv3.Client }

type object interface {
	metav1.Object
	runtime.Object
}

var storageCodec = scheme.Codecs.EncoderForVersion(
	protobuf.NewSerializer(scheme.Scheme, scheme.Scheme),
	schema.GroupVersions{corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion, schedulingv1beta1.SchemeGroupVersion},
)

// identify gives a copy of a sample what the API server gives a new object.
func identify(o metav1.Object, namespace, name string) {
	o.SetNamespace(namespace)
	o.SetName(name)
	o.SetUID(uuid.NewUUID())
	o.SetCreationTimestamp(metav1.Now())
}

// put uses no transactions: objects that shared a revision could be lost to a watch that resumes.
func (s store) put(ctx context.Context, directory string, objects []object) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(128)
	for _, o := range objects {
		group.Go(func() error {
			key := path.Join("/registry", directory, o.GetNamespace(), o.GetName())
			value, err := runtime.Encode(storageCodec, o)
			if err == nil {
				_, err = s.etcd.Put(ctx, key, string(value))
			}
			if err != nil {
				return fmt.Errorf("storing %s: %w", key, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// putOwners stores what has to exist before the gangs' pods.
func (s store) putOwners(ctx context.Context, gangs ...gang) error {
	var owners, sets, groups []object
	for _, g := range gangs {
		if g.owner != nil {
			owners = append(owners, g.owner)
		}
		if g.set != nil {
			sets = append(sets, g.set)
		}
		if g.group != nil {
			groups = append(groups, g.group)
		}
	}
	if err := s.put(ctx, "replicasets", owners); err != nil {
		return err
	}
	if err := s.put(ctx, "statefulsets", sets); err != nil {
		return err
	}
	return s.put(ctx, "podgroups", groups)
}

func (s store) putPods(ctx context.Context, gangs ...gang) error {
	var pods []object
	for _, g := range gangs {
		for _, pod := range g.pods {
			pods = append(pods, pod)
		}
	}
	return s.put(ctx, "pods", pods)
}

func (s store) putGangs(ctx context.Context, gangs ...gang) error {
	if err := s.putOwners(ctx, gangs...); err != nil {
		return err
	}
	return s.putPods(ctx, gangs...)
}

// revision grows with every write to the cluster.
func (s store) revision(ctx context.Context) (int64, error) {
	response, err := s.etcd.Get(ctx, "/", clientv3.WithCountOnly())
	if err != nil {
		return 0, fmt.Errorf("reading etcd's revision: %w", err)
	}
	return response.Header.Revision, nil
}
