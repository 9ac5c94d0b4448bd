package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

// Decode reads what a manifest has at a path. It checks the values first: the decoder's errors name neither the field
// nor the value, and it would take hours over some quantities.
func Decode[T any](d *Document, w *Warnings, path ...string) (*T, error) {
	var at *field.Path
	for _, step := range path {
		if i, err := strconv.Atoi(step); err == nil {
			at = at.Index(i)
		} else {
			at = at.Child(step)
		}
	}
	value := d.At(path...)
	if err := (checker{d, w}).check(value, reflect.TypeFor[T](), at); err != nil {
		return nil, err
	}
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	decoded := new(T)
	return decoded, utiljson.Unmarshal(data, decoded)
}

type checker struct {
	document *Document
	warnings *Warnings
}

func (c checker) check(value any, t reflect.Type, at *field.Path) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if value == nil {
		return nil
	}
	if custom, is := reflect.New(t).Interface().(json.Unmarshaler); is {
		return checkCustom(value, custom, at)
	}
	if wanted := mismatch(value, t); wanted != "" {
		return fmt.Errorf("%s is %s, which must be %s", at, Shown(value), wanted)
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if err := c.check(item, t.Elem(), at.Index(i)); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err := c.checkEntry(value[key], t, key, at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c checker) checkEntry(value any, in reflect.Type, key string, at *field.Path) error {
	if in.Kind() == reflect.Map {
		return c.check(value, in.Elem(), at.Key(key))
	}
	if t := fieldOf(in, key); t != nil {
		return c.check(value, t, at.Child(key))
	}
	// The types here have only some of an operator's fields. It is no error, since the cluster may be newer than Muster.
	if strings.HasPrefix(in.PkgPath(), "k8s.io/") {
		c.warnings.Add("%s has the unknown field %s, which the trial ignores and the API server may refuse", c.document, annotation.Quoted(at.Child(key).String()))
	}
	return nil
}

// fieldOf returns nil if the struct has none of that name in JSON.
func fieldOf(t reflect.Type, key string) reflect.Type {
	for i := range t.NumField() {
		f := t.Field(i)
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name == "" && f.Anonymous {
			if inlined := fieldOf(f.Type, key); inlined != nil {
				return inlined
			}
		} else if name == key {
			return f.Type
		}
	}
	return nil
}

func checkCustom(value any, into json.Unmarshaler, at *field.Path) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if _, isQuantity := into.(*resource.Quantity); isQuantity {
		if _, err := operator.ParseQuantity(strings.Trim(string(data), `"`)); err != nil {
			return fmt.Errorf("%s is %w", at, err)
		}
	}
	if err := into.UnmarshalJSON(data); err != nil {
		return fmt.Errorf("%s is %s: %w", at, Shown(value), err)
	}
	return nil
}

// mismatch says what the value would have to be, unless it is that.
func mismatch(value any, t reflect.Type) (wanted string) {
	var fits bool
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		_, fits = value.(map[string]any)
		wanted = "an object"
	case reflect.Slice:
		_, fits = value.([]any)
		wanted = "a list"
	case reflect.Bool:
		_, fits = value.(bool)
		wanted = "true or false"
	case reflect.Int32, reflect.Int64:
		n, isWhole := value.(int64)
		if f, is := value.(float64); is && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			n, isWhole = int64(f), true
		}
		fits, wanted = isWhole && !t.OverflowInt(n), fmt.Sprintf("a whole number of at most %d bits", t.Bits())
	default:
		_, fits = value.(string)
		wanted = "a string, in quotes"
	}
	if fits {
		return ""
	}
	return wanted
}

// Shown is a value as a message has it.
func Shown(value any) string {
	switch value := value.(type) {
	case string:
		return annotation.Quoted(value)
	case []any:
		return "a list"
	case map[string]any:
		return "an object"
	}
	return fmt.Sprint(value)
}
