package admit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	evaluator "k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"
)

// quotaUse is what the pods would add to a ResourceQuota.
type quotaUse struct {
	*corev1.ResourceQuota
	added corev1.ResourceList
}

func (s *Server) lookUpQuotas() error {
	list, err := s.client.CoreV1().ResourceQuotas(s.namespace).List(s.ctx, cached)
	if err != nil {
		return s.without("ResourceQuotas", "the trial does not tell whether they admit the pods", err)
	}
	for i := range list.Items {
		s.quotas = append(s.quotas, quotaUse{ResourceQuota: &list.Items[i]})
	}
	return nil
}

// UseQuota counts n such pods of a workload.
func (s *Server) UseQuota(workload string, pod *corev1.Pod, n int) {
	pods := evaluator.NewPodEvaluator(nil, clock.RealClock{})
	for i := range s.quotas {
		q := &s.quotas[i]
		if matches, _ := pods.Matches(q.ResourceQuota, pod); !matches || n == 0 { // A scope that cannot be read matches nothing.
			continue
		}
		limited := pods.MatchingResources(quota.ResourceNames(q.Status.Hard))
		if err := pods.Constraints(limited, pod); err != nil {
			s.warnings.Add("ResourceQuota %q would refuse the pods of %s, which the trial ignores: %v", q.Name, workload, err)
		}
		usage, _ := pods.Usage(pod) // It fails only for what is no pod.
		usage = quota.Mask(usage, limited)
		for name, amount := range usage {
			amount.Mul(int64(n))
			usage[name] = amount
		}
		q.added = quota.Add(q.added, usage)
	}
}

// CheckQuotas warns of those that the pods so far would exceed.
func (s *Server) CheckQuotas() {
	for _, q := range s.quotas {
		total := quota.Add(q.added, q.Status.Used)
		for _, name := range slices.Sorted(maps.Keys(q.added)) {
			if added, used, hard, sum := q.added[name], q.Status.Used[name], q.Status.Hard[name], total[name]; !added.IsZero() && sum.Cmp(hard) > 0 {
				s.warnings.Add("ResourceQuota %q would refuse some of the pods, which the trial ignores: they need %s of %s, and %s of its %s are used",
					q.Name, &added, name, &used, &hard)
			}
		}
	}
}
