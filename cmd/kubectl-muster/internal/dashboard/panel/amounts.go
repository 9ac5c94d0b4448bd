package panel

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// amount is finite, since JSON has no other numbers. It is exact to a thousandth, so that 300m is not 0.30000000000000004.
func amount(list corev1.ResourceList, names ...corev1.ResourceName) (sum float64) {
	for _, name := range names {
		quantity := list[name]
		sum += min(max(quantity.AsApproximateFloat64(), 0), math.MaxInt64)
	}
	return math.Round(sum*1000) / 1000
}

func isGPU(name corev1.ResourceName) bool { return strings.HasSuffix(string(name), "/gpu") }

// chief is the resource to show if there is room for one. It is empty if there is none.
func chief(names []corev1.ResourceName) corev1.ResourceName {
	if len(names) == 0 {
		return ""
	}
	return names[max(slices.IndexFunc(names, isGPU), 0)]
}

// asks reads like "24 GPUs" or "500m cpu".
func asks(requests corev1.ResourceList) string {
	name := chief(terminal.Resources(requests))
	switch quantity := requests[name]; {
	case name == "" || name == corev1.ResourcePods:
		return ""
	case isGPU(name):
		return terminal.Count(quantity.Value(), "GPU")
	default:
		return quantity.String() + " " + string(name)
	}
}
