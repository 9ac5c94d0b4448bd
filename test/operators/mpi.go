package main

import (
	"context"
	"flag"

	mpioptions "github.com/kubeflow/mpi-operator/cmd/mpi-operator/app/options"
	"github.com/kubeflow/mpi-operator/pkg/apis/kubeflow/v2beta1"
	mpiclient "github.com/kubeflow/mpi-operator/pkg/client/clientset/versioned"
	mpiinformers "github.com/kubeflow/mpi-operator/pkg/client/informers/externalversions"
	"github.com/kubeflow/mpi-operator/pkg/controller"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	podgroupclient "sigs.k8s.io/scheduler-plugins/pkg/generated/clientset/versioned"
)

// mpi creates PodGroups if it is given the name of a scheduler.
func mpi(gangScheduler string) operator {
	crds := []moduleFile{{"github.com/kubeflow/mpi-operator", "manifests/base/kubeflow.org_mpijobs.yaml"}}
	if gangScheduler != "" {
		crds = append(crds, moduleFile{"sigs.k8s.io/scheduler-plugins", "config/crd/bases/scheduling.x-k8s.io_podgroups.yaml"})
	}
	return operator{addToScheme: v2beta1.AddToScheme, crds: crds, setUp: func(_ context.Context, m ctrl.Manager) error {
		return m.Add(manager.RunnableFunc(func(ctx context.Context) error { return runMPI(ctx, m.GetConfig(), gangScheduler) }))
	}}
}

func runMPI(ctx context.Context, config *rest.Config, gangScheduler string) error {
	settings := mpioptions.NewServerOption()
	// Declaring the flags is what sets the defaults.
	settings.AddFlags(flag.NewFlagSet("mpi", flag.ContinueOnError))
	settings.Namespace, settings.GangSchedulingName = "", gangScheduler

	client, jobClient := kubernetes.NewForConfigOrDie(config), mpiclient.NewForConfigOrDie(config)
	builtIn, jobs := informers.NewSharedInformerFactory(client, 0), mpiinformers.NewSharedInformerFactory(jobClient, 0)
	core := builtIn.Core().V1()
	c, err := controller.NewMPIJobController(ctx, client, jobClient, nil, podgroupclient.NewForConfigOrDie(config),
		core.ConfigMaps(), core.Secrets(), core.Services(), builtIn.Batch().V1().Jobs(), core.Pods(),
		builtIn.Scheduling().V1().PriorityClasses(), jobs.Kubeflow().V2beta1().MPIJobs(), settings)
	if err != nil {
		return err
	}
	builtIn.Start(ctx.Done())
	jobs.Start(ctx.Done())
	if c.PodGroupCtrl != nil {
		c.PodGroupCtrl.StartInformerFactory(ctx.Done())
	}
	return c.Run(settings.Threadiness, ctx.Done())
}
