package describe

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/workload"
	"muster.dev/muster/plugins/internal/workload/annotation"
)

// kueueLabel names one of Kueue's LocalQueues.
const kueueLabel = "kueue.x-k8s.io/queue-name"

// setHint keeps the first.
func (d *description) setHint(from source, key, text string) {
	if name := strings.TrimSpace(text); name != "" && !d.hint.Set() {
		d.hint = annotation.Stated[string]{Value: name, Source: from, Key: key, Text: text}
	}
}

func (d *description) readHint(tiers ...[]source) {
	if d.Queue.Set() {
		return
	}
	for _, tier := range tiers {
		for _, from := range tier {
			d.setHint(from, kueueLabel, from.Meta.Labels[kueueLabel])
		}
	}
}

// followHint does not make the gang wait for a Queue that is missing: whoever wrote the hint never asked for one.
func (d *description) followHint() (warning string) {
	if !d.hint.Set() || d.Queue.Set() || d.hint.Value == d.spec.Queue {
		return ""
	}
	name := d.hint.Value
	d.reads = append(d.reads, workload.QueueName(name))
	if _, exists := workload.Named[metav1.Object](d.Queues, "", name); exists {
		d.spec.Queue = name
		return ""
	}
	return fmt.Sprintf("%s, but there is no Queue of that name, so gang %q is in queue %q: create the Queue, or name one in the annotation %s",
		d.hint, d.key.GangName(), d.spec.Queue, v1alpha1.QueueAnnotation)
}
