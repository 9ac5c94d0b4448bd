package dashboard

import (
	"cmp"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
)

// state is how far a panel can be trusted.
type state string

const (
	stateLoading   state = "loading"
	stateOK        state = "ok"
	stateStale     state = "stale"
	stateError     state = "error"
	stateForbidden state = "forbidden"
)

// answer is what every route returns. It has data if its state is ok or stale.
type answer[T any] struct {
	State   state     `json:"state"`
	Problem string    `json:"problem,omitempty"`
	AsOf    time.Time `json:"asOf,omitzero"`
	Data    *T        `json:"data,omitempty"`
}

var errOutOfScope = errors.New("this dashboard shows only the gangs of namespace")

func isRefusal(err error) bool { return apierrors.IsForbidden(err) || errors.Is(err, errOutOfScope) }

func answerFrom[T, Shown any](r reading[T], show func(*T) Shown) answer[Shown] {
	a := answer[Shown]{AsOf: r.at}
	if r.err != nil {
		a.Problem = cluster.Worded(r.err).Error()
	}
	switch {
	case r.value != nil:
		if a.State, a.Data = stateOK, new(show(r.value)); r.err != nil {
			a.State = stateStale
		}
	case r.err == nil:
		a.State = stateLoading
	case isRefusal(r.err):
		a.State = stateForbidden
	default:
		a.State = stateError
	}
	return a
}

// needing is r for an answer that also rests on another reading, and so is no better than that.
func needing[T, Other any](r reading[T], other reading[Other]) reading[T] {
	if r.value == nil {
		return r
	}
	if other.value == nil {
		return reading[T]{err: other.err}
	}
	if r.err = cmp.Or(r.err, other.err); other.at.Before(r.at) {
		r.at = other.at
	}
	return r
}
