package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
)

// completionTimeout is how long a shell may hang on a cluster that does not answer.
const completionTimeout = 5 * time.Second

// completion is one press of the tab key.
type completion struct {
	client    *cluster.Client
	namespace string
	args      []string
	prefix    string
}

func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	utilruntime.Must(command.RegisterFlagCompletionFunc(flag, complete))
}

// completing offers the candidates that fit. An error offers none, since a shell has nowhere to show it.
func (f kubeFlags) completing(candidates func(context.Context, completion) ([]string, error)) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		client, namespace, err := f.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		words, _ := candidates(ctx, completion{client, namespace, args, prefix})
		return offer(words, prefix)
	}
}

func (f kubeFlags) completeContexts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	config, _ := f.ToRawKubeConfigLoader().RawConfig()
	return offer(slices.Sorted(maps.Keys(config.Contexts)), prefix)
}

func offer(words []string, prefix string) ([]string, cobra.ShellCompDirective) {
	words = slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, prefix) })
	if len(words) > 0 && strings.HasSuffix(words[0], "/") {
		return words, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}

func namespaceNames(ctx context.Context, c completion) ([]string, error) {
	return c.client.Names(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), "")
}

func queueNames(ctx context.Context, c completion) ([]string, error) {
	names, err := c.client.Names(ctx, musterv1alpha1.SchemeGroupVersion.WithResource("queues"), "")
	if apierrors.IsForbidden(err) {
		var forest cluster.Forest
		forest, err = c.client.Forest(ctx, c.namespace)
		for i := range forest.Queues {
			names = append(names, forest.Queues[i].Name)
		}
	} else if !slices.Contains(names, musterv1alpha1.DefaultQueue) {
		names = append(names, musterv1alpha1.DefaultQueue)
	}
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(c.args, name) }), err
}

func gangNames(ctx context.Context, c completion) ([]string, error) {
	line, err := c.client.Gangs(ctx, cluster.Query{Namespace: c.namespace})
	var names []string
	for _, gang := range line.Gangs {
		names = append(names, gang.Name)
	}
	return names, err
}

// subjectRefs adds what only "why" takes.
func subjectRefs(ctx context.Context, c completion) ([]string, error) {
	kind, _, slashed := strings.Cut(c.prefix, "/")
	prefix := kind + "/"
	if len(c.args) == 1 {
		kind, prefix = c.args[0], ""
	}
	list := nodeNames
	switch {
	case len(c.args) == 0 && !slashed:
		kinds, err := workloadRefs(ctx, c)
		return append(kinds, "queue/", "node/"), err
	case len(c.args) > 1:
		return nil, nil
	case isQueueKind(kind):
		list = queueNames
	case !isNodeKind(kind):
		return workloadRefs(ctx, c)
	}
	names, err := list(ctx, c)
	for i := range names {
		names[i] = prefix + names[i]
	}
	return names, err
}

// workloadRefs completes the kind, and then the name after a slash or a space.
func workloadRefs(ctx context.Context, c completion) ([]string, error) {
	kind, _, slashed := strings.Cut(c.prefix, "/")
	switch {
	case len(c.args) == 1 && !strings.Contains(c.args[0], "/"):
		return namesOfKind(ctx, c, c.args[0])
	case len(c.args) > 0:
		return nil, nil
	case !slashed:
		kinds := []string{"gang/", "pod/"}
		for _, kind := range cluster.Kinds {
			kinds = append(kinds, kind.Name+"/")
		}
		return kinds, nil
	}
	names, err := namesOfKind(ctx, c, kind)
	for i := range names {
		names[i] = kind + "/" + names[i]
	}
	return names, err
}

func namesOfKind(ctx context.Context, c completion, word string) ([]string, error) {
	if kind, ok := cluster.KindNamed(word); ok {
		return c.client.Names(ctx, kind.Resource, c.namespace)
	}
	switch word {
	case "pod", "pods", "po":
		return c.client.Names(ctx, corev1.SchemeGroupVersion.WithResource("pods"), c.namespace)
	case "gang", "gangs":
		return gangNames(ctx, c)
	}
	return nil, nil
}
