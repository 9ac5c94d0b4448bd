package operator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

// TemplateSource is a part's template as messages name it.
func (o *Object) TemplateSource(part *Part) annotation.Source {
	meta := part.Template.ObjectMeta
	meta.Name = o.Name
	return annotation.On(fmt.Sprintf("the %s template of %s", cmp.Or(part.Role, "pod"), o.Kind.Name), &meta)
}

// division finds the manifests that were written for pods that are scheduled one by one, such as a Ray head in another
// queue than its workers. As one gang they would be refused. That is right only where somebody has asked for a gang.
func division(o *Object) string {
	if annotation.AsksForGang(o.Annotations) {
		return ""
	}
	byScheduler := map[string][]annotation.Source{}
	for i := range o.Parts {
		if part := &o.Parts[i]; part.Template != nil {
			if annotation.AsksForGang(part.Template.Annotations) {
				return ""
			}
			name := part.Template.Spec.SchedulerName
			byScheduler[name] = append(byScheduler[name], o.TemplateSource(part))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byScheduler)) {
		if why := disagreement(annotation.On(o.Kind.Name, &o.ObjectMeta), byScheduler[name]); why != "" {
			return why
		}
	}
	return ""
}

func disagreement(object annotation.Source, templates []annotation.Source) string {
	var settings annotation.Settings
	if found, is := errors.AsType[annotation.DisagreementError](settings.Read(false, []annotation.Source{object}, templates)); is {
		return string(found)
	}
	// Protection that was asked for one role would keep the others within the queue's guarantee too.
	if protected := settings.Preemptible; protected.Set() && !protected.Value && protected.Source != object {
		for _, template := range templates {
			if _, stated := template.Meta.Annotations[v1alpha1.PreemptibleAnnotation]; !stated {
				return fmt.Sprintf("%s, but %s %q has not", protected, template.Kind, template.Meta.Name)
			}
		}
	}
	return ""
}
