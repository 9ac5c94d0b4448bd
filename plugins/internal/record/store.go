package record

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/plugins/internal/apiclient"
)

// ConfigMaps is those of the scheduler's namespace.
type ConfigMaps interface {
	Get(context.Context, string, metav1.GetOptions) (*corev1.ConfigMap, error)
	List(context.Context, metav1.ListOptions) (*corev1.ConfigMapList, error)
	Create(context.Context, *corev1.ConfigMap, metav1.CreateOptions) (*corev1.ConfigMap, error)
	Update(context.Context, *corev1.ConfigMap, metav1.UpdateOptions) (*corev1.ConfigMap, error)
}

type store struct {
	client ConfigMaps
	known  map[string]lastSeen
	// vanished means that an object was found deleted, since this was last reset.
	vanished bool
}

// lastSeen is zero for an object that is not known to exist.
type lastSeen struct {
	resourceVersion string
	checksum        uint32
	// unsure means that a write has failed since, and may have been carried out all the same.
	unsure bool
}

func seen(object *corev1.ConfigMap) lastSeen {
	return lastSeen{resourceVersion: object.ResourceVersion, checksum: crc32.ChecksumIEEE(object.BinaryData[contentKey])}
}

func (s *store) has(name string) bool { return s.known[name].resourceVersion != "" }

var (
	errForeign = errors.New("it lacks the label " + partLabel + ", so it is not the record's: delete it, or label it and restart")
	errRival   = errors.New("another process has written it, so it is left until the next save")
)

func (s *store) list(ctx context.Context) (map[string]*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	list, err := s.client.List(ctx, metav1.ListOptions{LabelSelector: partLabel})
	if err != nil {
		return nil, err
	}
	objects := map[string]*corev1.ConfigMap{}
	clear(s.known)
	for i := range list.Items {
		object := &list.Items[i]
		if newer(object) {
			return nil, fmt.Errorf("ConfigMap %s has version %s: %w", object.Name, object.Data[versionKey], errNewer)
		}
		objects[object.Name], s.known[object.Name] = object, seen(object)
	}
	return objects, nil
}

// write replaces the object if that is this leader's to replace. Objects hold sums and not increments, so a write
// whose answer was lost can be repeated.
func (s *store) write(ctx context.Context, object *corev1.ConfigMap) error {
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	if err := s.put(ctx, object); !outdated(err) {
		return err
	}
	last := s.known[object.Name]
	switch current, err := s.client.Get(ctx, object.Name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		s.vanished = true
		delete(s.known, object.Name)
	case err != nil:
		return err
	case !metav1.HasLabel(current.ObjectMeta, partLabel):
		return errForeign
	case newer(current):
		return fmt.Errorf("it has version %s: %w", current.Data[versionKey], errNewer)
	default:
		// A leader that was frozen for longer than its Lease would undo its successor's work. It exits before its next save.
		if s.known[object.Name] = seen(current); !last.unsure && s.known[object.Name].checksum != last.checksum {
			return errRival
		}
	}
	return s.put(ctx, object)
}

func outdated(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

func (s *store) put(ctx context.Context, object *corev1.ConfigMap) (err error) {
	var written *corev1.ConfigMap
	last := s.known[object.Name]
	if object.ResourceVersion = last.resourceVersion; object.ResourceVersion == "" {
		written, err = s.client.Create(ctx, object, metav1.CreateOptions{})
	} else {
		written, err = s.client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		s.known[object.Name] = seen(written)
	} else if !outdated(err) {
		last.unsure = true
		s.known[object.Name] = last
	}
	return err
}
