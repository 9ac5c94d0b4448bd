package operator

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// published has, for each kind, the type that it is decoded into and the module that publishes its CRD.
// A module without a version is in go.mod.
var published = map[*Kind]struct {
	stored      reflect.Type
	module, crd string
}{
	LeaderWorkerSet: {reflect.TypeFor[storedLeaderWorkerSet](), "sigs.k8s.io/lws", "config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml"},
	JobSet:          {reflect.TypeFor[storedJobSet](), "sigs.k8s.io/jobset", "config/components/crd/bases/jobset.x-k8s.io_jobsets.yaml"},
	MPIJob:          {reflect.TypeFor[storedMPIJob](), "github.com/kubeflow/mpi-operator", "manifests/base/kubeflow.org_mpijobs.yaml"},
	pyTorchJob:      {reflect.TypeFor[storedPyTorchJob](), "github.com/kubeflow/training-operator@v1.9.3", "manifests/base/crds/kubeflow.org_pytorchjobs.yaml"},
	TrainJob:        {reflect.TypeFor[storedTrainJob](), "github.com/kubeflow/trainer/v2@v2.1.0", "manifests/base/crds/trainer.kubeflow.org_trainjobs.yaml"},
	RayCluster:      {reflect.TypeFor[storedRayCluster](), "github.com/ray-project/kuberay/ray-operator@v1.8.0", "config/crd/bases/ray.io_rayclusters.yaml"},
	RayJob:          {reflect.TypeFor[storedRayJob](), "github.com/ray-project/kuberay/ray-operator@v1.8.0", "config/crd/bases/ray.io_rayjobs.yaml"},
	SparkApplication: {
		reflect.TypeFor[storedSparkApplication](), "github.com/kubeflow/spark-operator/v2@v2.6.1", "config/crd/bases/sparkoperator.k8s.io_sparkapplications.yaml",
	},
}

func readCRD(t *testing.T, module, file string) *apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	download := exec.CommandContext(t.Context(), "go", "mod", "download", "-json", module)
	if strings.Contains(module, "@") {
		// Outside our module, so that go.sum stays as it is.
		download.Dir = t.TempDir()
	}
	out, err := download.Output()
	var found struct{ Dir string }
	if err != nil || json.Unmarshal(out, &found) != nil {
		t.Fatalf("downloading %s: %v: %s", module, err, out)
	}
	text, err := os.ReadFile(filepath.Join(found.Dir, file))
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err != nil || yaml.Unmarshal(text, crd) != nil {
		t.Fatalf("reading %s of %s: %v", file, module, err)
	}
	return crd
}

func TestEachFieldThatIsReadIsInThePublishedCRD(t *testing.T) {
	for _, kind := range (Kinds{}).All() {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			spec := readCRD(t, published[kind].module, published[kind].crd).Spec
			i := slices.IndexFunc(spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
				return v.Served && v.Name == kind.Resource.Version
			})
			if i < 0 || spec.Names.Kind != kind.Name || spec.Names.Plural != kind.Resource.Resource || spec.Group != kind.Resource.Group {
				t.Fatalf("the CRD has %+v in %s, and not %v", spec.Names, spec.Group, kind.Resource)
			}
			matches(t, "", published[kind].stored, spec.Versions[i].Schema.OpenAPIV3Schema)
		})
	}
}

var schemaTypes = map[reflect.Kind]string{
	reflect.Struct: "object", reflect.Map: "object", reflect.Slice: "array",
	reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer",
}

func matches(t *testing.T, path string, ours reflect.Type, theirs *apiextensionsv1.JSONSchemaProps) {
	t.Helper()
	if ours.Kind() == reflect.Pointer {
		ours = ours.Elem()
	}
	switch {
	case theirs.Type != schemaTypes[ours.Kind()]:
		t.Errorf("%s is of the type %q in the CRD, and read as %s", path, theirs.Type, ours)
	case ours == reflect.TypeFor[template](), ours == reflect.TypeFor[container](), strings.HasPrefix(ours.PkgPath(), "k8s.io/") && ours.Kind() == reflect.Struct:
		// These are Kubernetes' own, and older CRDs lack its newer fields.
	case ours.Kind() == reflect.Slice:
		matches(t, path+"[]", ours.Elem(), theirs.Items.Schema)
	case ours.Kind() == reflect.Map:
		matches(t, path+".*", ours.Elem(), theirs.AdditionalProperties.Schema)
	case ours.Kind() == reflect.Struct:
		for _, field := range reflect.VisibleFields(ours) {
			if name := field.Tag.Get("json"); !field.Anonymous {
				matches(t, path+"."+name, field.Type, new(theirs.Properties[name]))
			}
		}
	}
}
