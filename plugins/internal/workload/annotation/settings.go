// Package annotation reads what users state about a gang on its objects.
package annotation

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

const (
	volcanoMinMember = "scheduling.volcano.sh/group-min-member"
	volcanoQueue     = "scheduling.volcano.sh/queue-name"
)

// Source is an object whose annotations are about a gang.
type Source struct {
	Kind string
	Meta *metav1.ObjectMeta
}

// On returns the Source for an object of that kind.
func On(kind string, meta *metav1.ObjectMeta) Source { return Source{kind, meta} }

// Stated is a value, and where it was found. The zero value is not set.
type Stated[T any] struct {
	Value     T
	Source    Source
	Key, Text string
}

// Set reports whether any source states the value.
func (s Stated[T]) Set() bool { return s.Key != "" }

func (s Stated[T]) String() string {
	return fmt.Sprintf("%s %q has %s: %s", s.Source.Kind, s.Source.Meta.Name, s.Key, Quoted(s.Text))
}

// DisagreementError has two sources of one tier that state different values.
type DisagreementError string

func (e DisagreementError) Error() string { return "the gang's members disagree: " + string(e) }

// Settings is what annotations say about a gang.
type Settings struct {
	Minimum, GroupSize       Stated[Counts]
	Queue, User              Stated[string]
	Required, GroupTopology  Stated[string]
	Preferred, TopologyRoles Stated[[]string]
	Runtime                  Stated[time.Duration]
	Preemptible              Stated[bool]
}

// Read takes each setting from the first of the tiers that states it. The sources in one tier have to agree.
// It goes on after an error, so that an invalid gang is still listed in its own queue.
func (s *Settings) Read(withMinimum bool, tiers ...[]Source) (err error) {
	if withMinimum {
		s.Minimum, err = Minimum(tiers...)
	}
	return cmp.Or(err,
		read(&s.Queue, tiers, parseQueue, v1alpha1.QueueAnnotation, volcanoQueue),
		read(&s.User, tiers, parseUser, v1alpha1.UserAnnotation),
		read(&s.Runtime, tiers, parseRuntime, v1alpha1.ExpectedRuntimeAnnotation),
		read(&s.Required, tiers, parseLabelKey, v1alpha1.TopologyRequiredAnnotation),
		read(&s.Preferred, tiers, parseLabelKeys, v1alpha1.TopologyPreferredAnnotation),
		read(&s.Preemptible, tiers, parseBool, v1alpha1.PreemptibleAnnotation),
		read(&s.GroupSize, tiers, parseGroupSizes, v1alpha1.GroupSizeAnnotation),
		read(&s.GroupTopology, tiers, parseLabelKey, v1alpha1.GroupTopologyAnnotation),
		read(&s.TopologyRoles, tiers, parseRoles, v1alpha1.TopologyRolesAnnotation))
}

// NeedRoles reports whether any setting is about roles or groups.
func (s *Settings) NeedRoles() bool {
	return s.Minimum.Value.ByRole != nil || s.GroupSize.Set() || s.GroupTopology.Set() || s.TopologyRoles.Set()
}

// Minimum reads that setting alone.
func Minimum(tiers ...[]Source) (minimum Stated[Counts], err error) {
	err = read(&minimum, tiers, parseMinimums, v1alpha1.MinMemberAnnotation, volcanoMinMember)
	return minimum, err
}

// MinimumByRole passes over the sources whose minimum names no role.
func MinimumByRole(tiers ...[]Source) (Stated[Counts], error) {
	byRole := make([][]Source, len(tiers))
	for i, tier := range tiers {
		for _, from := range tier {
			if strings.Contains(from.Meta.Annotations[v1alpha1.MinMemberAnnotation], "=") {
				byRole[i] = append(byRole[i], from)
			}
		}
	}
	return Minimum(byRole...)
}

// Queue reads that setting alone.
func Queue(tiers ...[]Source) (queue Stated[string], err error) {
	err = read(&queue, tiers, parseQueue, v1alpha1.QueueAnnotation, volcanoQueue)
	return queue, err
}

// User reads that setting alone.
func User(tiers ...[]Source) (user Stated[string], err error) {
	err = read(&user, tiers, parseUser, v1alpha1.UserAnnotation)
	return user, err
}

// AsksForGang reports whether a pod's annotations make sense only together with other pods.
func AsksForGang(annotations map[string]string) bool {
	text, stated := annotations[v1alpha1.MinMemberAnnotation]
	if !stated {
		text, stated = annotations[volcanoMinMember]
	}
	if stated {
		if count, _ := ParseCount(text); count.Pods != 1 { // Reading the gang reports the error.
			return true
		}
	}
	_, grouped := annotations[v1alpha1.GroupSizeAnnotation]
	return grouped
}

// read prefers the first key where an object has several.
func read[T any](into *Stated[T], tiers [][]Source, parse func(string) (T, error), keys ...string) error {
	for _, tier := range tiers {
		for _, from := range tier {
			key, text := lookUp(from.Meta.Annotations, keys)
			if key == "" || into.Set() && text == into.Text {
				continue
			}
			value, err := parse(text)
			found := Stated[T]{value, from, key, text}
			switch {
			case err != nil:
				return fmt.Errorf("%s, which %w", found, err)
			case !into.Set():
				*into = found
			case !reflect.DeepEqual(value, into.Value):
				return DisagreementError(fmt.Sprintf("%s, but %s", *into, found))
			}
		}
		if into.Set() {
			break
		}
	}
	return nil
}

func lookUp(annotations map[string]string, keys []string) (key, text string) {
	for _, key := range keys {
		if text, has := annotations[key]; has {
			return key, text
		}
	}
	return "", ""
}
