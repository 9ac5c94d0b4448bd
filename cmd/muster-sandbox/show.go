package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"muster.dev/muster/apis/v1alpha1"
	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/test/harness"
)

const (
	// quietTime outlasts the controllers' work on a manifest and the scheduler's delay in writing Queue status.
	quietTime = 2 * time.Second
	// settleTimeout ends the wait for workloads that keep changing.
	settleTimeout = 30 * time.Second
)

// show applies the manifests, and has kubectl-muster tell what came of them.
func (s *sandbox) show(ctx context.Context, cluster *harness.Cluster, bin string) error {
	if len(s.manifests) == 0 {
		return nil
	}
	var gangs []visibilityv1alpha1.Gang
	for _, path := range s.manifests {
		fmt.Fprintf(s.out, "Applying %s...\n", path)
		err := cluster.ApplyFile(ctx, "", path)
		if err != nil {
			return err
		}
		// Timestamps are whole seconds, so only a pause puts one file's gangs ahead of the next one's.
		if gangs, err = settledGangs(ctx, cluster); err != nil {
			return err
		}
	}
	for _, args := range questions(gangs) {
		fmt.Fprintf(s.out, "\n$ kubectl muster %s\n", strings.Join(args, " "))
		command := exec.CommandContext(ctx, filepath.Join(bin, "kubectl-muster"), args...)
		command.Env = append(os.Environ(), "KUBECONFIG="+cluster.Kubeconfig, "KUBECACHEDIR="+filepath.Join(cluster.Dir, "cache"))
		command.Stdout, command.Stderr = s.out, os.Stderr
		if err := command.Run(); err != nil {
			return fmt.Errorf("running kubectl-muster: %w", err)
		}
	}
	return nil
}

// questions ask for the line, the queues, and why the first gang in line waits.
func questions(gangs []visibilityv1alpha1.Gang) [][]string {
	all := [][]string{{"gangs", "-A"}, {"queues"}}
	first := slices.IndexFunc(gangs, func(g visibilityv1alpha1.Gang) bool { return g.Status.Position == 1 })
	if first < 0 {
		return all
	}
	why := []string{"why", "gang/" + gangs[first].Name}
	if kind, name, _ := strings.Cut(gangs[first].Name, "-"); slices.Contains([]string{"deployment", "statefulset", "job", "pod"}, kind) {
		why[1] = kind + "/" + name
	}
	if namespace := gangs[first].Namespace; namespace != "default" {
		why = append(why, "-n", namespace)
	}
	return append(all, why)
}

// settledGangs returns the gangs once none is starting and nothing has changed for a while.
func settledGangs(ctx context.Context, cluster *harness.Cluster) (gangs []visibilityv1alpha1.Gang, err error) {
	var last map[string]string
	start, changed := time.Now(), time.Now()
	err = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		if gangs, err = listGangs(ctx, cluster); err != nil {
			return false, fmt.Errorf("listing gangs: %w", err)
		}
		states := map[string]string{}
		for _, g := range gangs {
			states[g.Namespace+"/"+g.Name] = fmt.Sprint(g.Status.Members, g.Status.Bound, g.Status.Reason)
			if g.Status.Reason == v1alpha1.Starting {
				changed = time.Now()
			}
		}
		if !maps.Equal(states, last) {
			last, changed = states, time.Now()
		}
		return time.Since(changed) > quietTime || time.Since(start) > settleTimeout, nil
	})
	return gangs, err
}

func listGangs(ctx context.Context, cluster *harness.Cluster) ([]visibilityv1alpha1.Gang, error) {
	body, err := cluster.Client.Discovery().RESTClient().Get().
		AbsPath("apis", visibilityv1alpha1.SchemeGroupVersion.String(), "gangs").
		SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var list visibilityv1alpha1.GangList
	err = json.Unmarshal(body, &list)
	return list.Items, err
}
