package migrate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

// field is a place in an object. The input is read through fields and not into its projects' types, because a field
// remembers whether it has been accounted for: whatever has not, by the end, is named to the user.
type field struct {
	object *object
	path   string
	// value is nil if the field is absent or null.
	value json.RawMessage
	// accounted means that the value was carried over, or has a note.
	accounted bool
	// members and items are set once the field has been looked into.
	members map[string]*field
	items   []*field
}

func (f *field) below(path string, value json.RawMessage) *field {
	if string(value) == "null" {
		value = nil
	}
	return &field{object: f.object, path: strings.TrimPrefix(f.path+path, "."), value: value}
}

func (f *field) isSet() bool { return f.value != nil }

// keys returns those of a map, sorted.
func (f *field) keys() []string {
	if f.members == nil {
		f.members = map[string]*field{}
		for key, value := range decode[map[string]json.RawMessage](f, "a map") {
			f.members[key] = f.below("."+key, value)
		}
	}
	return slices.Sorted(maps.Keys(f.members))
}

// at returns a field that is not set where the path leads nowhere.
func (f *field) at(path ...string) *field {
	for i, key := range path {
		if !slices.Contains(f.keys(), key) {
			return f.below("."+strings.Join(path[i:], "."), nil)
		}
		f = f.members[key]
	}
	return f
}

func (f *field) list() []*field {
	if f.items == nil {
		f.items = []*field{}
		for i, value := range decode[[]json.RawMessage](f, "a list") {
			f.items = append(f.items, f.below(fmt.Sprintf("[%d]", i), value))
		}
	}
	return f.items
}

func decode[T any](f *field, expected string) (value T) {
	if f.isSet() && json.Unmarshal(f.value, &value) != nil {
		f.fail("must be " + expected)
	}
	return value
}

// take accounts for the field. It is for values that have no fields of their own.
func take[T string | bool | int32 | []string](f *field, expected string) T {
	f.accounted = true
	return decode[T](f, expected)
}

func (f *field) text() string { return take[string](f, "a string") }

// valid is text that has to pass one of Kubernetes' checks, if it is not empty.
func (f *field) valid(check func(string) []string) string {
	text := f.text()
	if problems := check(text); text != "" && len(problems) > 0 {
		f.fail(problems[0])
	}
	return text
}

// required is valid for text that may not be empty.
func (f *field) required(check func(string) []string) string {
	text := f.valid(check)
	if text == "" {
		f.fail("a name is required")
	}
	return text
}

func (f *field) labels() map[string]string {
	var labels map[string]string
	if len(f.keys()) > 0 {
		labels = map[string]string{}
	}
	for _, key := range f.keys() {
		f.checkKey(key)
		labels[key] = f.at(key).valid(content.IsLabelValue)
	}
	return labels
}

// checkKey is for labels and for resources, whose names have the same form.
func (f *field) checkKey(key string) {
	if problems := content.IsLabelKey(key); len(problems) > 0 {
		f.fail(fmt.Sprintf("%q: %s", key, problems[0]))
	}
}

// quantityForm is the Queue CRD's, less the sign. It keeps out 1e999999999, which would take hours to add up.
var quantityForm = regexp.MustCompile(`^\+?([0-9]{1,30}(\.[0-9]{0,20})?|\.[0-9]{1,20})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$`)

// quantity is nil if the field is not set.
func (f *field) quantity() *resource.Quantity {
	if f.accounted = true; !f.isSet() {
		return nil
	}
	text := strings.TrimSpace(strings.Trim(string(f.value), `"`))
	if !quantityForm.MatchString(text) {
		f.fail("must be a quantity that is not negative, such as 8, 500m or 64Gi")
		return nil
	}
	return new(resource.MustParse(text))
}

func (f *field) resources() corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, name := range f.keys() {
		f.checkKey(name)
		if amount := f.at(name).quantity(); amount != nil {
			list[corev1.ResourceName(name)] = *amount
		}
	}
	return list
}

// note accounts for the field by telling the user what becomes of it.
func (f *field) note(format string, args ...any) {
	f.accounted = true
	f.object.notes = append(f.object.notes, Note{Object: f.object.String(), Field: f.path, Value: f.shown(), Advice: fmt.Sprintf(format, args...)})
}

// lose is note for a field that matters only if it is set.
func (f *field) lose(advice string) {
	if f.isSet() {
		f.note("%s", advice)
	}
}

// oneOf returns the value of an enumeration, whose default comes first. One that is not known is noted, and counts as that.
func (f *field) oneOf(known ...string) string {
	value := f.text()
	if slices.Contains(known, value) {
		return value
	}
	if value != "" {
		f.note("this value is not known, and is read as %s", known[0])
	}
	return known[0]
}

// fail keeps an object's first error, since the later ones tend to follow from it.
func (f *field) fail(problem string) {
	if o := f.object; o.err == nil {
		o.err = fmt.Errorf("%s: %s: %s is %s: %s", o.Source, o, f.path, f.shown(), problem)
	}
}

func (f *field) shown() string {
	var compact bytes.Buffer
	if json.Compact(&compact, f.value) != nil {
		return "not set"
	}
	return compact.String()
}

// noteRest names all that has not been accounted for.
func (f *field) noteRest() {
	switch {
	case f.accounted || !f.isSet():
	case f.members == nil && f.items == nil:
		f.note("import does not know this field, and leaves it out")
	case f.members != nil:
		for _, key := range f.keys() {
			f.members[key].noteRest()
		}
	default:
		for _, item := range f.items {
			item.noteRest()
		}
	}
}
