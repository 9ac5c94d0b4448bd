package panel

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// Usage is a page of totals, the largest first.
type Usage struct {
	Page[Total]
	By       visibilityv1alpha1.UsageKey `json:"by"`
	Coverage visibilityv1alpha1.Coverage `json:"coverage"`
	// Most is the largest AcceleratorHours on any page.
	Most float64 `json:"most"`
}

// Total is what a queue, user or pool has used.
type Total struct {
	Name               string  `json:"name"`
	AcceleratorHours   float64 `json:"acceleratorHours"`
	CPUHours           float64 `json:"cpuHours"`
	Starts             int64   `json:"starts"`
	MeanWaitSeconds    float64 `json:"meanWaitSeconds"`
	LongestWaitSeconds float64 `json:"longestWaitSeconds"`
	Evictions          int64   `json:"evictions"`
}

// NewUsage searches the totals' names. Only totals by queue can be filtered by queue.
func NewUsage(list *visibilityv1alpha1.UsageTotalList, by visibilityv1alpha1.UsageKey, filter Filter, rows Rows) Usage {
	const hour = 3600
	usage := Usage{By: by, Coverage: list.Coverage}
	if by != visibilityv1alpha1.ByQueue {
		filter.queues = nil
	}
	var totals []Total
	for _, t := range list.Items {
		if usage.Most = max(usage.Most, t.AcceleratorSeconds/hour); filter.selects(index(t.Name), t.Name) {
			totals = append(totals, Total{
				Name: t.Name, AcceleratorHours: t.AcceleratorSeconds / hour, CPUHours: t.ResourceSeconds[corev1.ResourceCPU] / hour,
				Starts: t.Starts, MeanWaitSeconds: t.WaitSeconds / float64(max(t.Starts, 1)), LongestWaitSeconds: t.LongestWaitSeconds, Evictions: t.Evictions,
			})
		}
	}
	slices.SortFunc(totals, func(a, b Total) int {
		return cmp.Or(cmp.Compare(b.AcceleratorHours, a.AcceleratorHours), cmp.Compare(b.CPUHours, a.CPUHours), cmp.Compare(a.Name, b.Name))
	})
	usage.Page = pageOf(totals, rows)
	return usage
}
