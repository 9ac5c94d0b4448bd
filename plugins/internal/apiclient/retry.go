// Package apiclient has what all of the scheduler's requests to the API server share: which errors to retry, and
// typed clients for custom resources.
package apiclient

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// RequestTimeout ends a request that gets no answer.
const RequestTimeout = 30 * time.Second

// Moot is true of an error that says that the object is gone, that another has its name, or that it can no longer take
// the change. An admission policy calls a request invalid too, but names no field.
func Moot(err error) bool {
	var refusal apierrors.APIStatus
	if apierrors.IsInvalid(err) && errors.As(err, &refusal) {
		details := refusal.Status().Details
		return details != nil && slices.ContainsFunc(details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" })
	}
	return apierrors.IsNotFound(err) || apierrors.IsConflict(err)
}

// Transient is true of any error but the API server's considered refusal.
func Transient(err error) bool {
	var refusal apierrors.APIStatus
	if !errors.As(err, &refusal) {
		return true
	}
	code := refusal.Status().Code
	return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusUnauthorized
}

// Insist repeats a request until it succeeds or is refused.
func Insist(ctx context.Context, request func(context.Context) error) error {
	delay := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 10, Cap: 2 * time.Second}.DelayFunc()
	for {
		limited, cancel := context.WithTimeout(ctx, RequestTimeout)
		err := request(limited)
		cancel()
		if err == nil || !Transient(err) || !Sleep(ctx, delay()) {
			return err
		}
	}
}

// Sleep returns false if the context ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
