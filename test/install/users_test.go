package install

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// submission is a manifest with one place for the annotation.
type submission struct{ path, manifest string }

const (
	podSpec   = "{restartPolicy: Never, containers: [{name: c, image: c}]}"
	jobsPath  = "/apis/batch/v1/namespaces/default/jobs"
	cronsPath = "/apis/batch/v1/namespaces/default/cronjobs"
)

var submissions = map[string]submission{
	"a pod":            {"/api/v1/namespaces/default/pods", "{metadata: {name: users, annotations: HERE}, spec: " + podSpec + "}"},
	"a Job":            {jobsPath, "{metadata: {name: users, annotations: HERE}, spec: {template: {spec: " + podSpec + "}}}"},
	"a Job's pods":     {jobsPath, "{metadata: {name: users}, spec: {template: {metadata: {annotations: HERE}, spec: " + podSpec + "}}}"},
	"a CronJob's Jobs": {cronsPath, "{metadata: {name: users}, spec: {schedule: '@daily', jobTemplate: {metadata: {annotations: HERE}, spec: {template: {spec: " + podSpec + "}}}}}"},
	"a CronJob's pods": {cronsPath, "{metadata: {name: users}, spec: {schedule: '@daily', jobTemplate: {spec: {template: {metadata: {annotations: HERE}, spec: " + podSpec + "}}}}}"},
	"a PodGroup": {
		"/apis/scheduling.x-k8s.io/v1alpha1/namespaces/default/podgroups",
		"{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: users, annotations: HERE}, spec: {minMember: 2}}",
	},
	"a Deployment's pods": {
		"/apis/apps/v1/namespaces/default/deployments",
		"{metadata: {name: users}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}, annotations: HERE}, spec: {containers: [{name: c, image: c}]}}}}",
	},
}

const podGroupCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: podgroups.scheduling.x-k8s.io}, spec: {group: scheduling.x-k8s.io, scope: Namespaced, names: {kind: PodGroup, plural: podgroups},
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// restAs acts as a user whom RBAC allows everything, so that only admission can refuse.
func (c cluster) restAs(user string, groups ...string) rest.Interface {
	config := rest.CopyConfig(c.Config)
	config.QPS, config.Impersonate = -1, rest.ImpersonationConfig{UserName: user, Groups: append(groups, "system:masters")}
	client, err := kubernetes.NewForConfig(config)
	check(c.t, err)
	return client.Discovery().RESTClient()
}

// send states that user, or with "null" none.
func (c cluster) send(request *rest.Request, manifest, user string) error {
	annotations := fmt.Sprintf("{muster.dev/user: %s}", user)
	if user == "" {
		annotations = "{note: hello}"
	}
	body, err := yaml.YAMLToJSON([]byte(strings.Replace(manifest, "HERE", annotations, 1)))
	check(c.t, err)
	return request.Body(body).Do(c.t.Context()).Error()
}

func (c cluster) checkVerifyUser() {
	check(c.t, c.Apply(c.t.Context(), "", []byte(podGroupCRD)))
	ann, bob := c.restAs("ann@example.com"), c.restAs("bob")
	exempt := []rest.Interface{
		c.restAs("pipeline"), c.restAs("argo", "deployers"),
		c.restAs("system:serviceaccount:kube-system:job-controller", "system:serviceaccounts:kube-system"),
	}
	for name, s := range submissions {
		post := func(as rest.Interface) *rest.Request {
			return as.Post().AbsPath(s.path).SetHeader("Content-Type", "application/json")
		}
		create := func(as rest.Interface, user string) error {
			return c.send(post(as).Param("dryRun", metav1.DryRunAll), s.manifest, user)
		}
		eventually(c.t, func() error {
			return refused(create(bob, "ann@example.com"), `is "ann@example.com", but must be your own name, "bob"`)
		})
		check(c.t, create(bob, ""))
		for _, as := range exempt {
			check(c.t, create(as, "ann@example.com"))
		}
		check(c.t, c.send(post(ann), s.manifest, "ann@example.com"))
		// Kubernetes itself keeps a Job's template from changing.
		if name != "a Job's pods" {
			c.checkUserIsFixed(name, s, ann, bob)
		}
		check(c.t, ann.Delete().AbsPath(s.path, "users").Param("propagationPolicy", "Background").Do(c.t.Context()).Error())
	}
}

func (c cluster) checkUserIsFixed(name string, s submission, ann, bob rest.Interface) {
	patch := func(as rest.Interface, user string) error {
		kind := types.StrategicMergePatchType
		if name == "a PodGroup" {
			kind = types.MergePatchType
		}
		return c.send(as.Patch(kind).AbsPath(s.path, "users").Param("dryRun", metav1.DryRunAll), s.manifest, user)
	}
	for action, err := range map[string]error{"give it away": patch(ann, "bob"), "take it over": patch(bob, "bob"), "remove its user": patch(ann, "null")} {
		if err := refused(err, "cannot be added, changed or removed"); err != nil {
			c.t.Errorf("%s: a tenant tries to %s: %v", name, action, err)
		}
	}
	if err := patch(bob, ""); err != nil {
		c.t.Errorf("%s: a teammate cannot edit anything else: %v", name, err)
	}
}
