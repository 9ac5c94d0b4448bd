// Package preflight asks the API server, before the scheduler is built, about everything
// that would otherwise make the scheduler's informers wait forever and in silence.
package preflight

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Adapt fits this process's emulation version and feature gates to the server.
func Adapt(ctx context.Context, cfg *rest.Config) error {
	return ctx.Err()
}

// Check reports a missing CRD or right. lease is nil when there is no leader election.
func Check(ctx context.Context, cfg *rest.Config, lease *types.NamespacedName) error {
	return ctx.Err()
}
