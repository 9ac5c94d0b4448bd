package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

func expediteCommand(kube kubeFlags) *cobra.Command {
	var format format
	var e expediting
	command := &cobra.Command{
		Use:   "expedite (KIND/NAME | KIND NAME | NAME)",
		Short: "Move a workload to the front of its queue",
		Long: `Move a workload to the front of its queue, behind those that were expedited before it. It gets no quota and
no right to evict. This edits spec.expedite of the Queue, and drops the entries of gangs that are gone.`,
		Example: `  kubectl muster expedite job/paper -n vision
  kubectl muster expedite job/paper -n vision --queue org
  kubectl muster expedite job/paper -n vision --undo`,
		ValidArgsFunction: kube.completing(workloadRefs),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return errors.New("name a workload, as in: kubectl muster expedite job/paper")
			}
			if e.kind, e.name, err = parseRef(args); err != nil {
				return err
			}
			if e.client, e.namespace, err = kube.connect(); err != nil {
				return err
			}
			a, err := e.run(command.Context())
			if a.object == nil {
				return err
			}
			return errors.Join(format.print(command, a), err)
		},
	}
	format.addTo(command)
	command.Flags().BoolVar(&e.undo, "undo", false, "put it back into its place")
	command.Flags().StringVar(&e.queue, "queue", "", "a queue above the workload's own, to pass the other queues below that one too")
	completeFlag(command, "queue", kube.completing(queueNames))
	return command
}

// expediting is one command line.
type expediting struct {
	client                       *cluster.Client
	namespace, kind, name, queue string
	undo                         bool

	notices []string
}

// run stops at the first queue that it cannot change, and answers for those that it has changed.
func (e *expediting) run(ctx context.Context) (answer, error) {
	byQueue, err := e.entries(ctx)
	if err != nil {
		return answer{}, err
	}
	var queues []musterv1alpha1.Queue
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(byQueue)) {
		add, remove := byQueue[name], []string(nil)
		if e.undo {
			add, remove = nil, add
		}
		var edit cluster.ListEdit
		if edit, err = e.client.EditExpedite(ctx, name, add, remove); err != nil {
			break
		}
		queues, lines = append(queues, *edit.Queue), append(lines, e.outcome(edit, byQueue[name])...)
	}
	if err != nil && len(queues) == 0 {
		return answer{}, err
	}
	if len(lines) == 0 {
		lines = []string{fmt.Sprintf("%s is not expedited", strings.TrimPrefix(e.kind+"/"+e.name, "/"))}
	}
	return answer{object: queueList(queues), notices: e.notices, text: func(w io.Writer, _ bool, _ time.Time) {
		fmt.Fprintln(w, strings.Join(lines, "\n"))
	}}, err
}

func (e *expediting) outcome(edit cluster.ListEdit, entries []string) (lines []string) {
	say := func(format string, args ...any) { lines = append(lines, terminal.Escape(fmt.Sprintf(format, args...))) }
	list, queue := edit.Queue.Spec.Expedite, edit.Queue.Name
	for _, entry := range entries {
		switch was := slices.Contains(edit.Before, entry); {
		case e.undo && was:
			say("%s is no longer expedited in queue %s", entry, queue)
		case e.undo:
		case was:
			say("%s was already expedited in queue %s, as number %d of %d", entry, queue, slices.Index(list, entry)+1, len(list))
		default:
			say("%s is expedited in queue %s, as number %d of %d", entry, queue, slices.Index(list, entry)+1, len(list))
		}
	}
	if len(edit.Gone) > 0 {
		e.notices = append(e.notices, fmt.Sprintf("Dropped from the list of queue %s, since they are gone: %s.", queue, strings.Join(edit.Gone, ", ")))
	}
	return lines
}

// entries returns, by the queue to edit, those of the workload's gangs.
func (e *expediting) entries(ctx context.Context) (map[string][]string, error) {
	w, err := e.client.Workload(ctx, e.namespace, e.kind, e.name)
	if apierrors.IsNotFound(err) && e.undo {
		// Its entry outlasts it.
		kind := strings.ToLower(e.kind)
		if builtIn, known := cluster.KindNamed(kind); known {
			kind = builtIn.Name
		}
		w, err = &cluster.Workload{Namespace: e.namespace, Gangs: []string{kind + "-" + e.name}}, nil
	}
	if err != nil {
		return nil, err
	}
	line, err := e.client.GangsOf(ctx, w)
	if err != nil {
		return nil, err
	}
	// The right to edit one queue need not come with the right to list them all.
	queues, _ := e.client.Queues(ctx)
	if e.undo && queues != nil {
		return e.listed(w, queues), nil
	}
	if len(line.Gangs) == 0 {
		return nil, cmp.Or(w.Unseen, fmt.Errorf("%s is in no queue: `kubectl muster why` says more", cmp.Or(w.Ref, e.name)))
	}
	byQueue := map[string][]string{}
	for _, gang := range line.Gangs {
		queue, err := e.queueFor(&gang, queues)
		if err != nil {
			return nil, err
		}
		byQueue[queue] = append(byQueue[queue], gang.Namespace+"/"+gang.Name)
		if status := gang.Status; !e.undo && status.Phase == visibilityv1alpha1.Running && status.Members == status.Bound {
			e.notices = append(e.notices, fmt.Sprintf("Warning: %s is running already, so only the pods that it adds or replaces go first.", gang.Name))
		}
	}
	return byQueue, nil
}

// listed finds the workload's entries in whichever queue has them.
func (e *expediting) listed(w *cluster.Workload, queues cluster.Queues) map[string][]string {
	byQueue := map[string][]string{}
	for _, queue := range queues {
		for _, gang := range w.Gangs {
			if entry := w.Namespace + "/" + gang; slices.Contains(queue.Spec.Expedite, entry) && cmp.Or(e.queue, queue.Name) == queue.Name {
				byQueue[queue.Name] = append(byQueue[queue.Name], entry)
			}
		}
	}
	return byQueue
}

func (e *expediting) queueFor(gang *visibilityv1alpha1.Gang, queues cluster.Queues) (string, error) {
	own := gang.Status.Queue
	name := cmp.Or(e.queue, own)
	switch {
	case name == "":
		return "", fmt.Errorf("the queue of %s is not known without the scheduler: name it with --queue", gang.Name)
	case name != own && own != "" && queues != nil && !slices.Contains(queues.Lineage(own), queues.Find(name)):
		return "", fmt.Errorf("%s is in queue %q, which is not below a queue %q", gang.Name, own, name)
	}
	return name, nil
}
