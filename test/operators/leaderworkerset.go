package main

import (
	"context"
	"errors"

	ctrl "sigs.k8s.io/controller-runtime"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"
	"sigs.k8s.io/lws/pkg/controllers"
	"sigs.k8s.io/lws/pkg/webhooks"
)

func leaderWorkerSet() operator {
	const module = "sigs.k8s.io/lws"
	return operator{
		addToScheme: lwsv1.AddToScheme,
		crds:        []moduleFile{{module, "config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml"}},
		webhooks:    &moduleFile{module, "config/webhook"},
		setUp: func(_ context.Context, m ctrl.Manager) error {
			events := m.GetEventRecorder("leaderworkerset")
			// Each nil is the provider of gang scheduling, which is off by default and knows only Volcano.
			return errors.Join(
				controllers.SetupIndexes(m.GetFieldIndexer()),
				controllers.NewLeaderWorkerSetReconciler(m.GetClient(), m.GetScheme(), events).SetupWithManager(m),
				controllers.NewPodReconciler(m.GetClient(), m.GetScheme(), events, nil).SetupWithManager(m),
				webhooks.SetupLeaderWorkerSetWebhook(m),
				webhooks.NewPodWebhook(nil).Setup(m),
			)
		},
	}
}
