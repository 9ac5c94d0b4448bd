package proposal

import (
	"encoding/json"
	"errors"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"muster.dev/muster/cmd/kubectl-muster/internal/manifest"
)

// asNew drops what the API server had added to an object that was saved from it. With a prefix, the server is to choose the name.
func asNew(object json.RawMessage, prefix string) (json.RawMessage, error) {
	var fields, metadata map[string]json.RawMessage
	if err := json.Unmarshal(object, &fields); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(fields["metadata"], &metadata); err != nil || metadata == nil {
		return nil, errors.New("it has no metadata.name")
	}
	for _, key := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
		delete(metadata, key)
	}
	if delete(fields, "status"); prefix != "" {
		delete(metadata, "name")
		metadata["generateName"], _ = json.Marshal(prefix) // Any string can be.
	}
	fields["metadata"], _ = json.Marshal(metadata) // It has just been decoded.
	return json.Marshal(fields)
}

// withoutGeneratedSelector reports whether the object is a Job that was saved with one, which no other Job may have.
// It does not decode the Job into its type, which would drop the misspelt fields that the dry run is to name.
func withoutGeneratedSelector(o manifest.Object) (_ json.RawMessage, saved bool) {
	var job unstructured.Unstructured
	if o.GroupVersionKind() != batchv1.SchemeGroupVersion.WithKind("Job") || job.UnmarshalJSON(o.JSON) != nil {
		return nil, false
	}
	if manual, _, _ := unstructured.NestedBool(job.Object, "spec", "manualSelector"); manual || job.GetUID() == "" {
		return nil, false
	}
	unstructured.RemoveNestedField(job.Object, "spec", "selector")
	for _, key := range []string{batchv1.ControllerUidLabel, "controller-uid", batchv1.JobNameLabel, "job-name"} {
		unstructured.RemoveNestedField(job.Object, "metadata", "labels", key)
		unstructured.RemoveNestedField(job.Object, "spec", "template", "metadata", "labels", key)
	}
	written, err := job.MarshalJSON()
	return written, err == nil
}
