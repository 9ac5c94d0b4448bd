package operator

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/plugins/internal/workload/annotation"
)

// longExponent is what makes a quantity slow to parse.
var longExponent = regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{2}`)

const longestQuantity = 64

// ParseQuantity refuses those that CRDs admit and that would take hours to read.
func ParseQuantity(text string) (resource.Quantity, error) {
	if len(text) <= longestQuantity && !longExponent.MatchString(text) {
		if parsed, err := resource.ParseQuantity(strings.TrimSpace(text)); err == nil {
			return parsed, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%s, which must be a quantity such as 500m or 2Gi", annotation.Quoted(text))
}

type quantity resource.Quantity

func (q *quantity) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	parsed, err := ParseQuantity(strings.Trim(string(data), `"`))
	if err != nil {
		return fmt.Errorf("a pod template asks for %w", err)
	}
	*q = quantity(parsed)
	return nil
}

type quantities map[corev1.ResourceName]quantity

func (q quantities) list() corev1.ResourceList {
	if len(q) == 0 {
		return nil
	}
	list := make(corev1.ResourceList, len(q))
	for name, amount := range q {
		list[name] = resource.Quantity(amount)
	}
	return list
}

type requirements struct {
	Requests quantities             `json:"requests"`
	Limits   quantities             `json:"limits"`
	Claims   []corev1.ResourceClaim `json:"claims"`
}

func (r *requirements) read() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: r.Requests.list(), Limits: r.Limits.list(), Claims: r.Claims}
}

type container struct {
	Name          string                         `json:"name"`
	Image         string                         `json:"image"`
	Resources     requirements                   `json:"resources"`
	Ports         []corev1.ContainerPort         `json:"ports"`
	RestartPolicy *corev1.ContainerRestartPolicy `json:"restartPolicy"`
}

func readContainers(stored []container) (containers []corev1.Container) {
	for _, c := range stored {
		containers = append(containers, corev1.Container{
			Name: c.Name, Image: c.Image, Resources: c.Resources.read(), Ports: c.Ports, RestartPolicy: c.RestartPolicy,
		})
	}
	return containers
}

type metadata struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

// template is what a pod template says about where its pods fit.
type template struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		Containers                []container                       `json:"containers"`
		InitContainers            []container                       `json:"initContainers"`
		Resources                 *requirements                     `json:"resources"`
		ResourceClaims            []corev1.PodResourceClaim         `json:"resourceClaims"`
		RestartPolicy             corev1.RestartPolicy              `json:"restartPolicy"`
		NodeSelector              map[string]string                 `json:"nodeSelector"`
		Affinity                  *corev1.Affinity                  `json:"affinity"`
		Tolerations               []corev1.Toleration               `json:"tolerations"`
		TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
		HostNetwork               bool                              `json:"hostNetwork"`
		HostUsers                 *bool                             `json:"hostUsers"`
		SchedulerName             string                            `json:"schedulerName"`
		SchedulingGroup           *corev1.PodSchedulingGroup        `json:"schedulingGroup"`
		PriorityClassName         string                            `json:"priorityClassName"`
		RuntimeClassName          *string                           `json:"runtimeClassName"`
	} `json:"spec"`
}

// read adds the labels that the operator gives the template's pods.
func (t *template) read(own labels.Set) *corev1.PodTemplateSpec {
	spec := &t.Spec
	read := &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(t.Metadata.Labels, own), Annotations: t.Metadata.Annotations},
		Spec: corev1.PodSpec{
			Containers: readContainers(spec.Containers), InitContainers: readContainers(spec.InitContainers), RestartPolicy: spec.RestartPolicy,
			NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
			TopologySpreadConstraints: spec.TopologySpreadConstraints, HostNetwork: spec.HostNetwork, HostUsers: spec.HostUsers,
			SchedulerName: spec.SchedulerName, SchedulingGroup: spec.SchedulingGroup,
			PriorityClassName: spec.PriorityClassName, RuntimeClassName: spec.RuntimeClassName, ResourceClaims: spec.ResourceClaims,
		},
	}
	if spec.Resources != nil {
		read.Spec.Resources = new(spec.Resources.read())
	}
	return read
}
