package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"muster.dev/muster/apis/v1alpha1"
)

// updateCRDs forces conflicts, since Helm or an earlier `kubectl apply` owns the schema.
const updateCRDs = "kubectl apply --server-side --force-conflicts -f manifests/crds/"

// ReportOldCRD logs the fields and values of a Queue's spec that the installed CRD lacks, and that users therefore cannot set.
// Helm leaves CRDs as they are, so an upgraded scheduler often meets an old one. It works without those fields,
// and so nothing here is an error to the caller.
func ReportOldCRD(ctx context.Context, cfg *rest.Config) {
	missing, err := missingQueueFields(ctx, cfg)
	switch logger := klog.FromContext(ctx); {
	case ctx.Err() != nil:
	case err != nil:
		logger.Info("Cannot tell whether the CRD queues.muster.dev is current; scheduling goes on", "err", err)
	case len(missing) > 0:
		logger.Error(nil, "The CRD queues.muster.dev is older than this Muster; scheduling goes on, but these fields and values cannot be set until it is updated",
			"fields", strings.Join(missing, ", "), "fix", updateCRDs)
	default:
		logger.V(2).Info("The CRD queues.muster.dev has every field that this Muster reads")
	}
}

func missingQueueFields(ctx context.Context, cfg *rest.Config) ([]string, error) {
	s, err := connect(cfg)
	if err != nil {
		return nil, err
	}
	var missing []string
	// The server publishes a schema a moment after it is given the CRD, so an old one is asked for again too.
	err = insist(ctx, func() error {
		spec, err := s.queueSpecSchema(ctx)
		if err != nil {
			return err
		}
		if missing = append(spec.lacks(reflect.TypeFor[v1alpha1.QueueSpec](), "spec"), spec.lacksOrders()...); len(missing) > 0 {
			return errors.New("the schema is old")
		}
		return nil
	})
	if len(missing) > 0 {
		return missing, nil
	}
	return nil, err
}

// openAPISchema is the part of an OpenAPI v3 schema that says which fields and values exist.
type openAPISchema struct {
	Properties map[string]openAPISchema `json:"properties"`
	Items      *openAPISchema           `json:"items"`
	Enum       []json.RawMessage        `json:"enum"`
	// Values is a schema or a boolean.
	Values json.RawMessage `json:"additionalProperties"`
	// KeepsUnknown means that the server stores fields that Properties does not name.
	KeepsUnknown bool `json:"x-kubernetes-preserve-unknown-fields"`
}

// queueSpecSchema reads the published schema, which every signed-in user may. Reading the CRD would take a new right.
func (s *server) queueSpecSchema(ctx context.Context) (openAPISchema, error) {
	url := path.Join("/openapi/v3/apis", v1alpha1.SchemeGroupVersion.String())
	body, err := s.get(ctx, url)
	if err != nil {
		return openAPISchema{}, fmt.Errorf("getting %s: %w", url, err)
	}
	var document struct {
		Components struct {
			Schemas map[string]openAPISchema `json:"schemas"`
		} `json:"components"`
	}
	if err := json.Unmarshal(body, &document); err != nil {
		return openAPISchema{}, fmt.Errorf("reading %s: %w", url, err)
	}
	// The server names a CRD's schema after its group, reversed.
	group := strings.Split(v1alpha1.SchemeGroupVersion.Group, ".")
	slices.Reverse(group)
	name := strings.Join(append(group, v1alpha1.SchemeGroupVersion.Version, "Queue"), ".")
	spec, found := document.Components.Schemas[name].Properties["spec"]
	if !found {
		return openAPISchema{}, fmt.Errorf("%s does not describe the spec of %s", url, name)
	}
	return spec, nil
}

// lacksOrders is for the spec's schema. It returns the values of spec.order that the server would refuse.
func (o openAPISchema) lacksOrders() (missing []string) {
	allowed := o.Properties["order"].Enum
	for _, order := range []v1alpha1.Order{v1alpha1.BestEffortFIFO, v1alpha1.StrictFIFO, v1alpha1.FairShare} {
		if len(allowed) > 0 && !slices.ContainsFunc(allowed, func(value json.RawMessage) bool { return string(value) == strconv.Quote(string(order)) }) {
			missing = append(missing, "spec.order: "+string(order))
		}
	}
	return missing
}

// lacks returns the paths of the type's fields that the schema does not have, as in "spec.pools[].limit".
// Nothing is listed below a field that is itself missing.
func (o openAPISchema) lacks(t reflect.Type, at string) (missing []string) {
	// Quantities and durations are structs in Go and strings in JSON.
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	switch t.Kind() {
	case reflect.Pointer:
		return o.lacks(t.Elem(), at)
	case reflect.Slice:
		if o.Items != nil {
			return o.Items.lacks(t.Elem(), at+"[]")
		}
	case reflect.Map:
		var values openAPISchema
		if json.Unmarshal(o.Values, &values) == nil {
			return values.lacks(t.Elem(), at+".*")
		}
	case reflect.Struct:
		fields := jsonFields(t)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if property, found := o.Properties[name]; found {
				missing = append(missing, property.lacks(fields[name], at+"."+name)...)
			} else if !o.KeepsUnknown {
				missing = append(missing, at+"."+name)
			}
		}
	}
	return missing
}

// jsonFields returns the types of a struct's fields by their names in JSON, those of inlined structs included.
func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			maps.Copy(fields, jsonFields(field.Type))
		case name != "" && name != "-":
			fields[name] = field.Type
		}
	}
	return fields
}
