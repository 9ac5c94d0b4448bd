package scale_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/forecast"
	"muster.dev/muster/plugins/internal/core/hold"
	"muster.dev/muster/plugins/internal/core/quota"
	"muster.dev/muster/plugins/internal/core/resource"
)

// pace is the time between two events.
const pace = 10 * time.Millisecond

// compare reports the cost at two sizes, and their ratio.
func compare(b *testing.B, base, other int, cost func(size int) time.Duration) {
	var costs [2]time.Duration
	for b.Loop() {
		costs[0] += cost(base)
		costs[1] += cost(other)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(costs[0].Seconds()/float64(b.N), fmt.Sprintf("cpu-s@%d", base))
	b.ReportMetric(costs[1].Seconds()/float64(b.N), fmt.Sprintf("cpu-s@%d", other))
	b.ReportMetric(costs[1].Seconds()/costs[0].Seconds(), "ratio")
}

// fill runs one such job on each of the first nodes.
func (r *rig) fill(nodes int, j job) (uids []types.UID) {
	for i := range nodes {
		j.node = on(i)
		uids = append(uids, r.submit(j)...)
	}
	r.after(time.Second)
	return uids
}

// Gangs that all differ arrive at a full cluster. After each, a pod leaves whose room is too small for any.
func BenchmarkDistinctWaitingShapes(b *testing.B) {
	compare(b, 100, 1000, func(shapes int) time.Duration {
		r := newRig(b, 1000)
		r.fill(1000, job{pods: 1, gpus: 7})
		small := r.fill(1000, job{pods: 1, gpus: 1})
		defer func() { r.expect("pods started", r.started, 0) }()
		return r.cpuOf(func() {
			for i := range shapes {
				r.submit(job{pods: 2, gpus: 4, mebibytes: i})
				r.after(pace)
				r.remove(small[i])
				r.after(pace)
			}
		})
	})
}

// Urgent pods arrive at a full cluster, and each evicts one pod. Only once all wait do the victims leave, one by one.
func BenchmarkPreemptors(b *testing.B) {
	compare(b, 100, 1000, func(preemptors int) time.Duration {
		r := newRig(b, 1000)
		r.fill(1000, job{pods: 1, gpus: 8})
		defer func() { r.expect("pods started", r.started, preemptors) }()
		return r.cpuOf(func() {
			for range preemptors {
				r.submit(job{pods: 1, gpus: 8, priority: 1})
				r.after(pace)
			}
			r.expect("victims", len(r.victims), preemptors)
			for _, uid := range r.victims {
				r.remove(uid)
				r.after(pace)
			}
		})
	})
}

// In each of many queues a gang starves and reserves two nodes. Then 40 of the pods on those end, one by one.
func BenchmarkReservations(b *testing.B) {
	compare(b, 20, 200, func(queues int) time.Duration {
		r := newRig(b, 1000)
		for i := range queues {
			r.addQueue(fmt.Sprint("team-", i), func(q *quota.Spec) { q.StarvationTimeout = time.Second })
		}
		var running []types.UID
		for i := range 1000 {
			running = append(running, r.submit(job{pods: 1, gpus: 8, runtime: time.Hour + time.Duration(i)*time.Second, node: on(i)})...)
		}
		r.after(time.Second)
		defer func() { r.expect("pods started", r.started, 40) }()
		return r.cpuOf(func() {
			for i := range queues {
				r.submit(job{queue: fmt.Sprint("team-", i), pods: 2, gpus: 8})
				r.after(pace)
			}
			for range 200 {
				r.after(pace)
			}
			r.expect("reservations", r.holds(hold.Reservation), queues)
			for _, uid := range running[:40] {
				r.remove(uid)
				r.after(pace)
			}
		})
	})
}

// A gang of one-GPU pods has reserved all GPUs of a full cluster. Pods that need none come and go beside it, in the same limited queue.
func BenchmarkSmallPodsBesideAHold(b *testing.B) {
	for _, slots := range []int{5000, 50000} {
		b.Run(fmt.Sprint(slots), func(b *testing.B) {
			nodes := slots / gpusPerNode
			compare(b, 0, slots, func(held int) time.Duration {
				r := newRig(b, nodes)
				r.addQueue(v1alpha1.DefaultQueue, func(q *quota.Spec) {
					q.StarvationTimeout, q.Overall.Limit = time.Second, resource.Of("cpu", 1<<40)
				})
				r.fill(nodes, job{pods: 1, gpus: 8})
				if held > 0 {
					r.submit(job{pods: held, gpus: 1})
				}
				for range 3 {
					r.after(2 * time.Second)
				}
				r.expect("reservations", r.holds(hold.Reservation), min(1, held))
				const pods, stay = 10000, 100
				defer func() { r.expect("pods started", r.started, pods) }()
				return r.cpuOf(func() {
					var uids []types.UID
					for i := range pods {
						if uids = append(uids, r.submit(job{pods: 1})...); i >= stay {
							r.remove(uids[i-stay])
						}
						r.after(pace)
					}
				})
			})
		})
	}
}

// Gangs of 1 to 64 GPUs in 20 queues wait on 1,000 full nodes. All state their run times.
func BenchmarkEstimates(b *testing.B) {
	const gangs = 3000
	var cost time.Duration
	estimated := 0
	for b.Loop() {
		r := newRig(b, 1000)
		runtime := func(i int) time.Duration { return 10*time.Minute + time.Duration(i*7919%7200)*time.Second }
		for i := range 20 {
			r.addQueue(fmt.Sprint("team-", i), func(*quota.Spec) {})
		}
		for i := range 1000 {
			r.submit(job{queue: fmt.Sprint("team-", i%20), pods: 1, gpus: 8, runtime: runtime(i), node: on(i)})
		}
		for i := range gangs {
			r.submit(job{queue: fmt.Sprint("team-", i%20), pods: 1 << (i % 7 / 2), gpus: 1 << (i % 11 / 3), runtime: runtime(i)})
			r.after(pace)
		}
		cost += r.cpuOf(func() {
			end := time.Now().Add(time.Minute)
			estimated += len(forecast.Of(r.state).Play(func() bool { return time.Now().Before(end) }))
		})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(cost.Seconds()/float64(b.N), "cpu-s")
	b.ReportMetric(float64(estimated)/float64(b.N), fmt.Sprintf("estimates/%d", gangs))
}
