package apiclient

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestAWriteIsMootOnlyIfThePodCanNoLongerTakeIt(t *testing.T) {
	pods, kind := corev1.Resource("pods"), schema.GroupKind{Kind: "Pod"}
	byPolicy := apierrors.NewInvalid(kind, "p", nil)
	byPolicy.ErrStatus.Details.Causes = []metav1.StatusCause{{Message: "denied by a policy"}}
	otherUID := apierrors.NewInvalid(kind, "p", field.ErrorList{field.Invalid(field.NewPath("metadata", "uid"), "old", "field is immutable")})
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"gone":                 {apierrors.NewNotFound(pods, "p"), true},
		"changed":              {apierrors.NewConflict(pods, "p", errors.New("stale")), true},
		"replaced":             {otherUID, true},
		"replaced and wrapped": {fmt.Errorf("patching: %w", otherUID), true},
		"invalid by a policy":  {byPolicy, false},
		"invalid, no details":  {&apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonInvalid}}, false},
		"forbidden":            {apierrors.NewForbidden(pods, "p", errors.New("no")), false},
		"unanswered":           {context.DeadlineExceeded, false},
		"no error":             {nil, false},
	} {
		if got := Moot(c.err); got != c.want {
			t.Errorf("%s: moot is %t", name, got)
		}
	}
}
