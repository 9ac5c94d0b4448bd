package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"muster.dev/muster/test/harness"
)

// openb fills a real mixed fleet with real pods, none of which leaves. It measures placement and CPU.
// The files are Alibaba's, published by Weng et al. with "Beware of Fragmentation" (USENIX ATC 2023).
type openb struct {
	// list names the file of pods.
	list    string
	shuffle uint64
	divisor int
}

const (
	shuffles = 5
	// Pods come in waves, so that a scheduler sees next to nothing of the demand that is still to come.
	waveSize = 50
	// A wave is over when all its pods are bound, or none has been for waveQuiet.
	waveQuiet = 250 * time.Millisecond
	// largePods is the name by which the binds of pods with a whole node's GPUs are counted.
	largePods = "large"
)

func openbScenarios(s size, limit time.Duration) (all []scenario) {
	for _, list := range []string{"gpuspec33", "default"} {
		for shuffle := range uint64(shuffles) {
			all = append(all, scenario{
				name: fmt.Sprintf("openb-%s-%d", list, shuffle+1), limit: limit, work: openb{list, shuffle, s.divisor},
				contenders: []*contender{muster, musterMostAllocated, kubeScheduler},
			})
		}
	}
	return all
}

// record is a node or a pod of the files.
type record struct {
	amounts corev1.ResourceList
	gpus    int64
	// models has a node's one, or all that a pod may use. It is empty for a pod that may use any.
	models []string
}

// readRecords takes the columns of GPUs and of models. A pod that shares a GPU has 1 in the first.
func readRecords(path, gpus, models string) (entries []record, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--openb: %w", err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil || len(rows) < 2 {
		return nil, errors.Join(fmt.Errorf("%s is not a table with a heading and rows", path), err)
	}
	var at [4]int
	for i, column := range []string{"cpu_milli", "memory_mib", gpus, models} {
		if at[i] = slices.Index(rows[0], column); at[i] < 0 {
			return nil, fmt.Errorf("%s has no column %q", path, column)
		}
	}
	for line, row := range rows[1:] {
		var numbers [3]int64
		for i := range numbers {
			if numbers[i], err = strconv.ParseInt(row[at[i]], 10, 32); err != nil || numbers[i] < 0 {
				return nil, fmt.Errorf("%s, line %d: %s is %q, but must be a whole number", path, line+2, rows[0][at[i]], row[at[i]])
			}
		}
		entries = append(entries, record{gpus: numbers[2], models: strings.FieldsFunc(row[at[3]], func(r rune) bool { return r == '|' }), amounts: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(numbers[0], resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(numbers[1]<<20, resource.BinarySI),
			harness.GPU:           *resource.NewQuantity(numbers[2], resource.DecimalSI),
		}})
	}
	return entries, nil
}

func (o openb) run(ctx context.Context, t *trial) (err error) {
	nodes, nodesErr := readRecords(filepath.Join(t.options.openb, "openb_node_list_gpu_node.csv"), "gpu", "model")
	pods, podsErr := readRecords(filepath.Join(t.options.openb, "openb_pod_list_"+o.list+".csv"), "num_gpu", "gpu_spec")
	if err := errors.Join(nodesErr, podsErr); err != nil {
		return err
	}
	if err := t.populate(ctx); err != nil {
		return err
	}
	capacity, err := o.addNodes(ctx, t, nodes)
	if err != nil {
		return err
	}
	m, err := t.mould(ctx, batch{name: "openb", members: 1, gpus: 1, bare: true})
	if err != nil {
		return err
	}
	if err := t.warmUp(ctx); err != nil {
		return err
	}
	before, err := t.usage(ctx)
	if err != nil {
		return err
	}
	stopProfile := t.profile(ctx)
	defer func() { err = errors.Join(err, stopProfile()) }()

	rand.New(rand.NewPCG(o.shuffle, 1)).Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	var stream []gang
	for i, asked := 0, int64(0); asked < capacity; i++ {
		stream, asked = append(stream, pods[i%len(pods)].pod(m, i)), asked+pods[i%len(pods)].gpus
		if i > len(pods) && asked == 0 {
			return fmt.Errorf("no pod of the list %q asks for a GPU", o.list)
		}
	}
	for wave := range slices.Chunk(stream, waveSize) {
		if err := t.submitWave(ctx, m.name, wave); err != nil {
			return err
		}
	}
	if err := t.settle(ctx); err != nil {
		return err
	}
	t.Figures[allocated], t.Figures[largeStarted] = 100*float64(t.observer.gpusInUse())/float64(capacity), float64(t.observer.bound(largePods).count)
	_, err = t.spentSince(ctx, before)
	return errors.Join(err, t.observer.failure())
}

func (o openb) addNodes(ctx context.Context, t *trial, entries []record) (gpus int64, _ error) {
	sample, err := t.cluster.Client.CoreV1().Nodes().Create(ctx, placeNode(harness.Node("", 0), 0), dryRun)
	if err != nil {
		return 0, err
	}
	var nodes []object
	for i := 0; i < len(entries); i += o.divisor {
		node := placeNode(sample.DeepCopy(), i)
		node.Labels[harness.ModelLabel] = strings.Join(entries[i].models, "-")
		maps.Copy(node.Status.Capacity, entries[i].amounts)
		maps.Copy(node.Status.Allocatable, entries[i].amounts)
		nodes, gpus = append(nodes, node), gpus+entries[i].gpus
	}
	return gpus, t.store.put(ctx, "minions", nodes)
}

func (e record) pod(m *mould, i int) gang {
	g := m.gang(i, 1)
	pod := g.pods[0]
	pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: e.amounts, Limits: corev1.ResourceList{harness.GPU: e.amounts[harness.GPU]}}
	if e.gpus == gpusPerNode {
		pod.Labels[gangLabel] = largePods
	}
	if len(e.models) > 0 {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: harness.ModelLabel, Operator: corev1.NodeSelectorOpIn, Values: e.models},
			}}},
		}}}
	}
	return g
}

func (t *trial) submitWave(ctx context.Context, name string, wave []gang) error {
	all := t.observer.bound(name).count + len(wave)
	for _, g := range wave {
		g.pods[0].CreationTimestamp.Time = time.Now()
		if err := t.store.putPods(ctx, g); err != nil {
			return err
		}
	}
	for bound := t.observer.bound(name).count; bound < all; bound = t.observer.bound(name).count {
		if more, err := t.observer.await(ctx, name, bound+1, time.Now().Add(waveQuiet)); !more || err != nil {
			return err
		}
	}
	return nil
}
