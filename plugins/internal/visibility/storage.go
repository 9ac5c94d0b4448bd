package visibility

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
)

// gangStorage answers from the board. It hands out shallow copies, because encoders write an object's kind into it.
type gangStorage struct {
	board *board.Board
	pages *pager
}

var (
	_ rest.Storage              = (*gangStorage)(nil)
	_ rest.Scoper               = (*gangStorage)(nil)
	_ rest.SingularNameProvider = (*gangStorage)(nil)
	_ rest.Getter               = (*gangStorage)(nil)
	_ rest.Lister               = (*gangStorage)(nil)
)

func (*gangStorage) New() runtime.Object     { return &visibilityv1alpha1.Gang{} }
func (*gangStorage) NewList() runtime.Object { return &visibilityv1alpha1.GangList{} }
func (*gangStorage) NamespaceScoped() bool   { return true }
func (*gangStorage) GetSingularName() string { return "gang" }
func (*gangStorage) Destroy()                {}

// Get scans. A busy queue is republished about as often as it is read, and a scan costs less than indexing it once.
func (s *gangStorage) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	snapshot, err := s.latest()
	if err != nil {
		return nil, err
	}
	namespace := request.NamespaceValue(ctx)
	for _, queue := range snapshot.Queues {
		for i := range queue.Gangs {
			if gang := &queue.Gangs[i]; gang.Name == name && gang.Namespace == namespace {
				return new(*gang), nil
			}
		}
	}
	return nil, apierrors.NewNotFound(gangResource, name)
}

func (s *gangStorage) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	if options.Limit < 0 {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("limit must not be negative, but is %d", options.Limit))
	}
	snapshot, offset, err := s.start(options.Continue)
	if err != nil {
		return nil, err
	}

	list := &visibilityv1alpha1.GangList{Items: []visibilityv1alpha1.Gang{}}
	var matches, remaining int64
	for gang := range newSelector(request.NamespaceValue(ctx), options).in(snapshot) {
		matches++
		switch {
		case matches <= offset:
		case options.Limit == 0 || int64(len(list.Items)) < options.Limit:
			list.Items = append(list.Items, *gang)
		default:
			remaining++
		}
	}
	if remaining > 0 {
		list.Continue = s.pages.token(snapshot, offset+options.Limit)
		list.RemainingItemCount = &remaining
	}
	return list, nil
}

// start returns the snapshot that a list reads, and how many of its matches earlier pages had.
func (s *gangStorage) start(token string) (*board.Snapshot, int64, error) {
	if token != "" {
		return s.pages.resume(token)
	}
	snapshot, err := s.latest()
	return snapshot, 0, err
}

func (s *gangStorage) latest() (*board.Snapshot, error) {
	if snapshot := s.board.Latest(); snapshot != nil {
		return snapshot, nil
	}
	return nil, unavailable("the scheduler is still reading the cluster's state")
}

// unavailable is a 503 that client-go retries, which carries a caller over a change of leader.
func unavailable(cause string) *apierrors.StatusError {
	err := apierrors.NewServiceUnavailable("Muster cannot list gangs right now: " + cause)
	err.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	return err
}
