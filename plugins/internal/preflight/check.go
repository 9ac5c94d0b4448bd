package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"

	"muster.dev/muster/apis/v1alpha1"
)

const parallelReviews = 16

// Check reports, all in one error, a missing Queue CRD and every right that the scheduler lacks.
// lease is nil when there is no leader election. Call it after Adapt, since feature gates
// decide which rights are needed.
func Check(ctx context.Context, cfg *rest.Config, lease *types.NamespacedName) error {
	s, err := connect(cfg)
	if err != nil {
		return err
	}
	rules := clusterRules
	if lease != nil {
		rules = slices.Concat(rules, leaseRules(*lease))
	}
	return insist(ctx, func() error {
		hasQueues, err := s.serves(ctx, v1alpha1.SchemeGroupVersion.WithResource("queues"))
		if err != nil {
			return err
		}
		if !hasQueues {
			err = fmt.Errorf("the API server at %s lacks the CustomResourceDefinition queues.muster.dev (%s): install it with `kubectl apply -f manifests/crds/`",
				s.host, v1alpha1.SchemeGroupVersion.Version)
		}
		return errors.Join(err, s.checkRights(ctx, rules))
	})
}

func (s *server) checkRights(ctx context.Context, rules []rule) error {
	needed, err := s.needed(ctx, rules)
	if err != nil {
		return err
	}
	missing, err := s.denied(ctx, needed)
	if err != nil || len(missing) == 0 {
		return err
	}
	return fmt.Errorf("%s may not %s: grant that, as the roles named muster-scheduler in manifests/install.yaml do", s.user(ctx), describe(missing))
}

func (s *server) needed(ctx context.Context, rules []rule) ([]right, error) {
	var needed []right
	for _, r := range rules {
		if r.gate != "" && !utilfeature.DefaultFeatureGate.Enabled(r.gate) {
			continue
		}
		rights := r.rights()
		if r.optional {
			served, err := s.servesInAnyVersion(ctx, schema.GroupResource{Group: r.group, Resource: rights[0].Resource})
			if err != nil {
				return nil, err
			}
			if !served {
				continue
			}
		}
		needed = append(needed, rights...)
	}
	return needed, nil
}

// denied reviews each right by itself. One SelfSubjectRulesReview would be cheaper, but it
// misses what webhook authorizers grant.
func (s *server) denied(ctx context.Context, rights []right) ([]right, error) {
	allowed := make([]bool, len(rights))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(parallelReviews)
	for i, r := range rights {
		reviews.Go(func() error {
			review := &authorizationv1.SelfSubjectAccessReview{}
			review.Spec.ResourceAttributes = (*authorizationv1.ResourceAttributes)(&r)
			review, err := s.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			if err != nil {
				return s.explain(err)
			}
			allowed[i] = review.Status.Allowed
			return nil
		})
	}
	if err := reviews.Wait(); err != nil {
		return nil, err
	}
	var denied []right
	for i, r := range rights {
		if !allowed[i] {
			denied = append(denied, r)
		}
	}
	return denied, nil
}

// user names the scheduler's identity, if the server tells it.
func (s *server) user(ctx context.Context) string {
	review, err := s.client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "the scheduler's user"
	}
	return fmt.Sprintf("the user %q", review.Status.UserInfo.Username)
}
