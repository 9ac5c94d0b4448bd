package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"muster.dev/muster/internal/apiservice"
)

const notLoggedIn = "the cluster does not accept your credentials (log in again, or check your kubeconfig)"

// Worded is the error itself, unless that is a 401, whose own words say only "Unauthorized".
func Worded(err error) error {
	if apierrors.IsUnauthorized(err) {
		return errors.New(notLoggedIn)
	}
	return err
}

// Outage words an error of Ask. A list of gangs is never "not found" while the API is registered.
func (c *Client) Outage(ctx context.Context, err error) string {
	switch {
	case apierrors.IsNotFound(err):
		return "the visibility API is off (there is no APIService " + apiservice.Name + ")"
	case apierrors.IsForbidden(err):
		return "the visibility API is closed to you (the ClusterRole muster-viewer opens it)"
	case apierrors.IsUnauthorized(err) && c.refusesCredentials(ctx):
		return notLoggedIn
	}
	if outage := c.diagnose(ctx, err); outage != nil {
		return fmt.Sprintf("the visibility API is down (%s)", outage)
	}
	return fmt.Sprintf("the visibility API is down (%v)", err)
}

// refusesCredentials tells the API server's 401 from that of a scheduler which does not trust the API server's proxy.
func (c *Client) refusesCredentials(ctx context.Context) bool {
	_, err := c.apiService(ctx)
	return apierrors.IsUnauthorized(err)
}

func (c *Client) apiService(ctx context.Context) (*apiregistrationv1.APIService, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.gangs.Client.Timeout, gangsTimeout))
	defer cancel()
	return apiservice.Get(ctx, c.gangs)
}

// diagnose returns nil if it has nothing to add to the error.
func (c *Client) diagnose(ctx context.Context, askErr error) *apiservice.Outage {
	service, err := c.apiService(ctx)
	switch {
	case err == nil:
		return apiservice.Diagnose(service, 0)
	case apierrors.IsForbidden(err) && !schedulerAnswered(askErr):
		return &apiservice.Outage{Cause: apiservice.UnknownCause, Evidence: askErr.Error()}
	default:
		return nil
	}
}

// schedulerAnswered tells the scheduler's errors, which are Status objects, from the plain text of the API server's proxy.
func schedulerAnswered(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && !apierrors.IsUnexpectedServerError(err)
}
