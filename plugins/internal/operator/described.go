package operator

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"muster.dev/muster/plugins/internal/workload/annotation"
)

// Description is an entry of the plugin arg workloadKinds.
type Description struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Resource   string `json:"resource"`
	// NameLabel is the pods' label that has the object's name. Without it, the object has to be their controller.
	NameLabel  string `json:"nameLabel"`
	RoleLabel  string `json:"roleLabel"`
	IndexLabel string `json:"indexLabel"`
	// Suspend is the path of a field that is true while the object wants no pods.
	Suspend string            `json:"suspend"`
	Roles   []RoleDescription `json:"roles"`
}

// RoleDescription says where an object has the pods of one role. A path is the names of fields, with dots between them.
type RoleDescription struct {
	Name     string `json:"name"`
	Replicas string `json:"replicas"`
	Template string `json:"template"`
	Leads    bool   `json:"leads"`
	Later    bool   `json:"later"`
}

// NewKinds checks the descriptions. Its errors start with the index of the wrong one.
func NewKinds(descriptions []Description) (Kinds, error) {
	var kinds Kinds
	for i, d := range descriptions {
		if err := d.check(); err != nil {
			return Kinds{}, fmt.Errorf("[%d].%w", i, err)
		}
		// A gang's name has the kind, but not its group.
		if slices.ContainsFunc(kinds.All(), func(k *Kind) bool { return strings.EqualFold(k.Name, d.Kind) }) {
			return Kinds{}, fmt.Errorf("[%d].kind is %q, which Muster reads already", i, d.Kind)
		}
		resource := schema.FromAPIVersionAndKind(d.APIVersion, d.Kind).GroupVersion().WithResource(d.Resource)
		kinds.described = append(kinds.described, &Kind{Name: d.Kind, Resource: resource, read: d.read, described: &d})
	}
	return kinds, nil
}

func (d *Description) check() error {
	group, version, _ := strings.Cut(d.APIVersion, "/")
	switch {
	case !strings.Contains(group, ".") || len(validation.IsDNS1123Subdomain(group)) > 0 || len(validation.IsDNS1123Label(version)) > 0:
		return fmt.Errorf("apiVersion is %q, but must be a custom resource's group and version, such as kubeflow.org/v1", d.APIVersion)
	case len(validation.IsDNS1035Label(strings.ToLower(d.Kind))) > 0 || d.Kind == strings.ToLower(d.Kind):
		return fmt.Errorf("kind is %q, but must be a kind as its manifests have it, such as TFJob", d.Kind)
	case len(validation.IsDNS1123Label(d.Resource)) > 0:
		return fmt.Errorf("resource is %q, but must be the kind's plural in lower case, such as tfjobs", d.Resource)
	case len(d.Roles) > 1 && d.RoleLabel == "":
		return errors.New("roleLabel is missing, but must tell the pods of several roles apart")
	}
	for _, label := range [][2]string{{"nameLabel", d.NameLabel}, {"roleLabel", d.RoleLabel}, {"indexLabel", d.IndexLabel}} {
		if problems := validation.IsQualifiedName(label[1]); label[1] != "" && len(problems) > 0 {
			return fmt.Errorf("%s is %q, which is no label's key: %s", label[0], label[1], problems[0])
		}
	}
	for i := range d.Roles {
		if err := d.checkRole(i); err != nil {
			return fmt.Errorf("roles[%d].%w", i, err)
		}
	}
	return checkPath("suspend", d.Suspend)
}

func (d *Description) checkRole(i int) error {
	role := d.Roles[i]
	name := annotation.RoleName(role.Name)
	switch {
	case !annotation.ValidRole(name) && (name != "" || d.RoleLabel != ""):
		return fmt.Errorf("name is %q, but must be a value of the label in roleLabel", role.Name)
	case slices.ContainsFunc(d.Roles[:i], func(other RoleDescription) bool { return annotation.RoleName(other.Name) == name }):
		return fmt.Errorf("name is %q, which an earlier role has", role.Name)
	case role.Later && role.Template == "":
		return errors.New("template is missing, but pods that come later are planned from it")
	case role.Replicas == "" && role.Template == "":
		return errors.New("replicas is missing: give its path, or that of the template of a single pod")
	}
	return errors.Join(checkPath("replicas", role.Replicas), checkPath("template", role.Template))
}

func steps(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }

func checkPath(field, path string) error {
	if path != "" && (slices.Contains(steps(path), "") || strings.ContainsAny(path, "[]{}$* ")) {
		return fmt.Errorf("%s is %q, but must be the names of fields with dots between them, such as spec.replicas", field, path)
	}
	return nil
}

// at returns nil if the object has nothing there.
func at[T any](data []byte, path string) (value *T, err error) {
	if path == "" {
		return nil, nil
	}
	for _, step := range steps(path) {
		var fields map[string]json.RawMessage
		if err := utiljson.Unmarshal(data, &fields); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if data = fields[step]; data == nil {
			return nil, nil
		}
	}
	if err := utiljson.Unmarshal(data, &value); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

func (d *Description) read(o *Object, data []byte) error {
	suspend, err := at[bool](data, d.Suspend)
	if err != nil {
		return err
	}
	o.Stopped, o.Completes = suspend != nil && *suspend, true
	for _, role := range d.Roles {
		replicas, replicasErr := at[int64](data, role.Replicas)
		stored, templateErr := at[template](data, role.Template)
		if err := errors.Join(replicasErr, templateErr); err != nil {
			return err
		}
		part := Part{Role: annotation.RoleName(role.Name), Size: count(replicas, 0), Leads: role.Leads, Later: role.Later}
		if stored != nil {
			own := labels.Set{d.NameLabel: o.Name, d.RoleLabel: role.Name}
			delete(own, "")
			part.Size, part.Template, part.Path = count(replicas, 1), stored.read(own), steps(role.Template)
		}
		if part.Later && part.Size > 0 && stored == nil {
			return fmt.Errorf("%s is missing, and the pods of the role %q are planned from it", role.Template, part.Role)
		}
		part.Minimum = part.Size
		o.Parts = append(o.Parts, part)
	}
	return nil
}

func (k *Kind) describedMember(pod *corev1.Pod) (Member, bool) {
	d, ref := k.described, metav1.GetControllerOfNoCopy(pod)
	member := Member{Kind: k, Object: pod.Labels[d.NameLabel]}
	if k.Is(ref) {
		member.Object = ref.Name
	}
	if member.Object == "" {
		return Member{}, false
	}
	member.Role, member.Index = annotation.RoleName(pod.Labels[d.RoleLabel]), ParseIndex(pod.Labels[d.IndexLabel])
	for _, role := range d.Roles {
		if name := annotation.RoleName(role.Name); name == member.Role || d.RoleLabel == "" {
			member.Role, member.Leads = name, role.Leads
		}
	}
	return member, true
}
