package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/fleet"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

func nodesCommand(kube kubeFlags) *cobra.Command {
	var (
		display display
		by      string
	)
	command := &cobra.Command{
		Use:     "nodes [--by LABEL]",
		Aliases: []string{"node"},
		Short:   "Show what is used, reserved, free and stranded on the nodes, and the largest gang that fits",
		Long: `Show what is used, reserved, free and stranded on the nodes, by pool or by any node label.

Reserved room is kept for a gang that is about to start or is replacing a pod. Stranded room is on a node that is
cordoned or not ready, or is GPUs with too little CPU or memory left beside them. The largest gang counts free room
only: "kubectl muster try" also minds quota, taints and selectors.`,
		Example: `  kubectl muster nodes
  kubectl muster nodes --by topology.kubernetes.io/zone -o wide
  kubectl muster nodes --by kubernetes.io/hostname`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("nodes takes no names: for one node, run kubectl muster why node/%s", args[0])
			}
			if by == "pool" {
				by = ""
			} else if problems := validation.IsQualifiedName(by); len(problems) > 0 {
				return fmt.Errorf("--by must be pool or the key of a node label, such as %s, but is %q", corev1.LabelTopologyZone, by)
			}
			client, namespace, err := kube.connect()
			if err != nil {
				return err
			}
			key := by
			return display.show(command, func(ctx context.Context) (answer, error) { return readNodes(ctx, client, namespace, key) })
		},
	}
	display.addTo(command)
	command.Flags().StringVar(&by, "by", "pool", "Add the nodes up by pool, or by this label's value")
	completeFlag(command, "by", kube.completing(func(ctx context.Context, c completion) ([]string, error) {
		keys, err := c.client.NodeLabelKeys(ctx)
		return append([]string{"pool"}, keys...), err
	}))
	return command
}

// nodeTotals is what -o json prints.
type nodeTotals struct {
	// By is "pool", or a label's key.
	By     string        `json:"by"`
	Groups []fleet.Group `json:"groups"`
	Total  fleet.Group   `json:"total"`
}

func readNodes(ctx context.Context, client *cluster.Client, namespace, by string) (answer, error) {
	nodes, err := client.Nodes(ctx, cluster.NodeQuery{By: by}, namespace)
	if err != nil {
		return answer{}, err
	}
	totals := nodeTotals{By: cmp.Or(by, "pool"), Groups: fleet.Groups(nodes), Total: fleet.Sum("", nodes)}
	a := answer{object: totals, text: totals.write}
	if len(nodes) == 0 {
		a.notices = []string{"The cluster has no nodes."}
	} else if by != "" && totals.Groups[0].Name == "" {
		a.notices = []string{"Warning: no node has the label " + by + "."}
	}
	return a, nil
}

func (t nodeTotals) write(w io.Writer, wide bool, _ time.Time) {
	if len(t.Groups) == 0 {
		return
	}
	heading := strings.ToUpper(t.By[strings.LastIndex(t.By, "/")+1:])
	rows := [][]string{{heading, "NODES", "RESOURCE", "CAPACITY", "USED", "RESERVED", "FREE", "STRANDED", "LARGEST GANG THAT FITS"}}
	for _, g := range t.Groups {
		rows = append(rows, groupRows(cmp.Or(g.Name, "<none>"), g, wide)...)
	}
	if len(t.Groups) > 1 {
		rows = append(rows, groupRows("(all)", t.Total, wide)...)
	}
	terminal.Table(w, rows)
}

func groupRows(name string, g fleet.Group, wide bool) (rows [][]string) {
	count := fmt.Sprint(g.Nodes)
	if g.Closed > 0 {
		count += fmt.Sprintf(" (%d closed)", g.Closed)
	}
	resources := g.Resources
	if wide {
		resources = terminal.Resources(g.Capacity)
	}
	for _, resource := range resources {
		var fitting []string
		for _, gang := range g.Largest {
			if gang.Resource == resource {
				fitting = append(fitting, gang.String())
			}
		}
		largest := strings.Join(fitting, ", or ")
		if slices.Contains(g.Resources, resource) {
			largest = cmp.Or(largest, "none")
		}
		row := []string{name, count, string(resource)}
		for _, list := range []corev1.ResourceList{g.Capacity, g.Used, g.Reserved, g.Free, g.Stranded} {
			row = append(row, terminal.Amount(list, resource))
		}
		rows, name, count = append(rows, append(row, largest)), "", ""
	}
	return rows
}
