package visibility

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
)

func TestANamespaceSeesTheQueuesThatConcernIt(t *testing.T) {
	under := func(parent string, q *board.Queue) *board.Queue { q.Spec.Parent = parent; return q }
	selecting := func(team string, q *board.Queue) *board.Queue {
		q.Selector = labels.Set{"team": team}.AsSelector()
		return q
	}
	org, home := under("root", queue("org")), under("org", queue("home"))
	org.Spec.Limit = corev1.ResourceList{"cpu": resource.MustParse("8")}
	home.Spec.Expedite = []string{"secret/job-x", "a/job-y", "ab/job-z"}
	queues := []*board.Queue{
		selecting("secret", queue("closed", pending("a/job-1"))), queue("default"), home, under("closed", selecting("a", queue("inner", pending("a/job-2")))),
		under("loop", queue("loop", pending("a/job-6"))), queue("open", pending("a/job-3")), org, queue("root"),
		selecting("a", queue("shared", running("a/job-4"))), {Name: "typo", Gangs: []visibilityv1alpha1.Gang{pending("a/job-5")}},
		selecting("a", queue("unused", pending("secret/job-x"))),
	}
	namespaces := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	r := start(t, func(cfg *Config) { cfg.Namespaces = corelisters.NewNamespaceLister(namespaces) })
	r.publish(queues...)

	for annotation, want := range map[string]string{"home": "home* org shared", "": "default* loop open shared", "closed": "shared"} {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"team": "a"}}}
		if annotation != "" {
			namespace.Annotations = map[string]string{musterv1alpha1.QueueAnnotation: annotation}
		}
		if err := namespaces.Update(namespace); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, view := range read[visibilityv1alpha1.QueueViewList](r.as(tenant), api+"/namespaces/a/queueviews").Items {
			got = append(got, view.Name+map[bool]string{true: "*"}[view.Own])
			if expedited := strings.Join(view.Spec.Expedite, " "); view.Name == "home" && expedited != "a/job-y" {
				t.Errorf("the tenant sees %q expedited", expedited)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with the queue %q on it, the namespace sees %q, want %q", annotation, got, want)
		}
	}
	r.as(tenant).answers(api+"/queueviews", http.StatusForbidden)
	r.answers(api+"/queueviews?fieldSelector=metadata.name=home", http.StatusOK, "secret/job-x")
	r.accepting(asTable).answers(api+"/queueviews", http.StatusOK, "cpu=8")
}
