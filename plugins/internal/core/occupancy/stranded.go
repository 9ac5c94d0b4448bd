package occupancy

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"muster.dev/muster/plugins/internal/core/resource"
)

type ask struct {
	request resource.Amounts
	pods    int
}

// acceleratorOf returns the one that the node has the most of. A device class gives way to its extended resource.
func acceleratorOf(capacity resource.Amounts) (name corev1.ResourceName) {
	var most int64
	for _, a := range capacity {
		isClass := strings.HasPrefix(string(name), resourcev1.ResourceDeviceClassPrefix)
		if resource.IsAccelerator(a.Name) && (a.Value > most || a.Value == most && isClass) {
			name, most = a.Name, a.Value
		}
	}
	return name
}

// companion is the median of what pods ask for beside each accelerator of one kind.
type companion map[corev1.ResourceName]float64

var companionNames = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

func (s *Survey) companionOf(accelerator corev1.ResourceName) companion {
	asks, pods := slices.DeleteFunc(slices.Clone(s.asks), func(a ask) bool { return a.request.Get(accelerator) == 0 }), 0
	for _, a := range asks {
		pods += a.pods
	}
	c := companion{}
	for _, name := range companionNames {
		each := func(a ask) float64 { return float64(a.request.Get(name)) / float64(a.request.Get(accelerator)) }
		slices.SortFunc(asks, func(a, b ask) int { return cmp.Compare(each(a), each(b)) })
		for i, below := 0, 0; 2*below < pods; i++ {
			c[name], below = each(asks[i]), below+asks[i].pods
		}
	}
	return c
}

// strands returns the accelerators for which too little else is left, and of what.
func (c companion) strands(capacity, left resource.Amounts, accelerator corev1.ResourceName) (_ resource.Amounts, by corev1.ResourceName) {
	free := left.Get(accelerator)
	usable := free
	for _, name := range append(slices.Clip(companionNames), corev1.ResourcePods) {
		served := free
		if left.Get(name) == 0 && capacity.Get(name) > 0 {
			served = 0
		} else if c[name] > 0 {
			served = int64(float64(left.Get(name)) / c[name])
		}
		if served < usable {
			usable, by = served, name
		}
	}
	// The same devices may be listed by their class too.
	var stranded resource.Amounts
	for _, a := range left.Only(resource.IsAccelerator) {
		if capacity.Get(a.Name) == capacity.Get(accelerator) {
			stranded = stranded.Plus(resource.Of(a.Name, min(a.Value, free-usable)))
		}
	}
	return stranded, by
}
