package main

import (
	"context"
	"errors"

	ctrl "sigs.k8s.io/controller-runtime"
	jobsetv1alpha2 "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/jobset/pkg/controllers"
	"sigs.k8s.io/jobset/pkg/webhooks"
)

func jobSet() operator {
	const module = "sigs.k8s.io/jobset"
	return operator{
		addToScheme: jobsetv1alpha2.AddToScheme,
		crds:        []moduleFile{{module, "config/components/crd/bases/jobset.x-k8s.io_jobsets.yaml"}},
		webhooks:    &moduleFile{module, "config/components/webhook"},
		setUp: func(ctx context.Context, m ctrl.Manager) error {
			events := m.GetEventRecorder("jobset")
			return errors.Join(
				controllers.SetupJobSetIndexes(ctx, m.GetFieldIndexer()),
				controllers.SetupPodIndexes(ctx, m.GetFieldIndexer()),
				controllers.NewJobSetReconciler(m.GetClient(), m.GetScheme(), events).SetupWithManager(m),
				controllers.NewPodReconciler(m.GetClient(), m.GetScheme(), events).SetupWithManager(m),
				webhooks.Setup(m),
			)
		},
	}
}
