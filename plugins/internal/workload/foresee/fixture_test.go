package foresee

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/fake"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	restfake "k8s.io/client-go/rest/fake"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/plugins/internal/core/cluster"
	"muster.dev/muster/plugins/internal/core/whatif"
	"muster.dev/muster/plugins/internal/operator"
	"muster.dev/muster/plugins/internal/workload"
)

const namespace = "team"

var now = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

// shorthand keeps a manifest to a line or two.
var shorthand = strings.NewReplacer(
	"$POD", "{metadata: {labels: {app: x}}, spec: {schedulerName: muster, containers: [{name: c, image: i}]}}",
	"$TASK", "{spec: {schedulerName: muster, restartPolicy: Never, containers: [{name: c, image: i}]}}",
	"$RUNS", "schedulerName: muster, containers: [{name: c, image: i}]",
	"$SELECTOR", "selector: {matchLabels: {app: x}}",
	"$ALL", "{name: x, annotations: {muster.dev/min-member: all}}",
)

func objects(t *testing.T, manifests string) (all []runtime.RawExtension) {
	t.Helper()
	for document := range strings.SplitSeq(shorthand.Replace(manifests), "\n---\n") {
		data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(document, "\t", " ")))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, runtime.RawExtension{Raw: data})
	}
	return all
}

func kinds(t *testing.T) operator.Kinds {
	t.Helper()
	described, err := operator.NewKinds([]operator.Description{{
		APIVersion: "example.com/v1", Kind: "Sim", Resource: "sims", RoleLabel: "role", IndexLabel: "index",
		Roles: []operator.RoleDescription{{Name: "main", Template: "spec.main", Leads: true}, {Name: "aid", Replicas: "spec.aids", Template: "spec.aid", Later: true}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return described
}

// world is a cluster that serves everything.
type world struct {
	*testing.T
	client *fake.Clientset
	owners *workload.Owners
	empty  cache.Indexer
	// served has custom resources by their paths.
	served map[string][]byte
}

// api is the fake client, which lacks one for any path, with such a one.
type api struct {
	*fake.Clientset
	root *discovery.DiscoveryClient
}

func (a api) Discovery() discovery.DiscoveryInterfaces { return a.root }

func (w *world) api() api {
	return api{w.client, discovery.NewDiscoveryClient(&restfake.RESTClient{
		NegotiatedSerializer: clientscheme.Codecs,
		Client: restfake.CreateHTTPClient(func(request *http.Request) (*http.Response, error) {
			body, status := w.served[request.URL.Path], http.StatusOK
			if body == nil {
				status = http.StatusNotFound
			}
			return &http.Response{StatusCode: status, Body: io.NopCloser(bytes.NewReader(body))}, nil
		}),
	})}
}

func (w *world) Cache(schema.GroupVersionResource) cache.Indexer { return w.empty }

func (w *world) Unavailable(resource schema.GroupVersionResource, _ cluster.GangKey) bool {
	w.Errorf("a trial had the scheduler look for %s", resource)
	return true
}

func newWorld(t *testing.T, existing string) *world {
	t.Helper()
	w := &world{T: t, client: fake.NewSimpleClientset(), empty: newCache(nil)}
	w.owners = &workload.Owners{
		Namespaces: newCache(nil), CoschedulingGroups: newCache(nil), NativeGroups: newCache(nil), Profiles: sets.New("muster", "zeta"), Optional: w,
	}
	put(w.owners.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	if existing == "" {
		return w
	}
	for _, raw := range objects(t, existing) {
		object, _, err := clientscheme.Codecs.UniversalDeserializer().Decode(raw.Raw, nil, nil)
		if err == nil {
			err = w.client.Tracker().Add(object)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return w
}

func (w *world) read(manifests string) (*Manifests, error) {
	return Read(w.Context(), w.api(), kinds(w.T), namespace, objects(w.T, manifests))
}

func (w *world) try(manifests string) ([]whatif.Proposal, []string) {
	w.Helper()
	m, err := w.read(manifests)
	if err != nil {
		w.Fatal(err)
	}
	gangs, warnings, err := m.Gangs(w.owners, now)
	if err != nil {
		w.Fatal(err)
	}
	return gangs, warnings
}

// summary has each gang's name, its pods, its minimum, its roles that come later and its problem.
func summary(gangs []whatif.Proposal) string {
	var all []string
	for _, g := range gangs {
		text := fmt.Sprintf("%s has %d, needs %d", g.Key.GangName(), len(g.Pods), g.Spec.Minimum)
		for _, role := range g.Spec.Roles {
			if role.Later {
				text += ", later " + role.Name
			}
		}
		if g.Spec.Problem.Reason != "" {
			text += ": " + g.Spec.Problem.Message
		}
		all = append(all, text)
	}
	return strings.Join(all, "; ")
}
