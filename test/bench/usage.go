package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
)

// usage is what has been spent so far.
type usage struct {
	schedulerCPU, controlPlaneCPU float64
	writes                        float64
}

func (t *trial) usage(ctx context.Context) (u usage, err error) {
	if t.scheduler != nil {
		if u.schedulerCPU, err = cpuSeconds(t.scheduler.PID()); err != nil {
			return u, err
		}
	}
	if u.controlPlaneCPU, err = cpuSeconds(t.cluster.APIServer.PID(), t.etcd.PID()); err != nil {
		return u, err
	}
	metrics, err := t.cluster.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return u, fmt.Errorf("reading the API server's metrics: %w", err)
	}
	u.writes, err = countWrites(metrics)
	return u, err
}

// spentSince records the scheduler's CPU and peak memory, and returns all that was spent after an earlier reading.
func (t *trial) spentSince(ctx context.Context, before usage) (usage, error) {
	now, err := t.usage(ctx)
	if err != nil {
		return usage{}, err
	}
	spent := usage{now.schedulerCPU - before.schedulerCPU, now.controlPlaneCPU - before.controlPlaneCPU, now.writes - before.writes}
	if t.scheduler != nil {
		t.Figures[schedulerCPU] = spent.schedulerCPU
		t.Figures[peakMemory], err = peakMiB(t.scheduler.PID())
	}
	return spent, err
}

// countWrites adds up the API server's count of requests that write, failed ones included. Reviews store
// nothing, and the only lease is the API server's own.
func countWrites(metrics []byte) (float64, error) {
	const name = "apiserver_request_total"
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(metrics))
	if err != nil {
		return 0, fmt.Errorf("parsing the API server's metrics: %w", err)
	}
	if families[name] == nil {
		return 0, errors.New("the API server's metrics lack " + name)
	}
	var total float64
	for _, metric := range families[name].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		writes := slices.Contains([]string{"POST", "PUT", "PATCH", "APPLY", "DELETE"}, labels["verb"])
		if writes && labels["dry_run"] == "" && labels["resource"] != "leases" && !strings.HasSuffix(labels["resource"], "reviews") {
			total += metric.GetCounter().GetValue()
		}
	}
	return total, nil
}

func cpuSeconds(pids ...int) (total float64, _ error) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, err
		}
		stat, err := process.Stat()
		if err != nil {
			return 0, err
		}
		total += stat.CPUTime()
	}
	return total, nil
}

func peakMiB(pid int) (float64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM) / (1 << 20), err
}

func describeMachine() (string, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return "", fmt.Errorf("the benchmark needs Linux: %w", err)
	}
	memory, err := fs.Meminfo()
	if err != nil {
		return "", err
	}
	cpuinfo, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return "", err
	}
	processor := runtime.GOARCH
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); match != nil {
		processor = string(match[1])
	}
	return fmt.Sprintf("%d cores (%s), %.0f GiB, %s", runtime.NumCPU(), processor, float64(*memory.MemTotal)/(1<<20), runtime.Version()), nil
}
