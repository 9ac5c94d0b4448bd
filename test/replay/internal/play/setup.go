// Package play submits a trace to the real scheduler in a sandbox, and records what becomes of each job.
//
// Every time.Duration here is in the trace's time, unless its name or comment says wall time.
package play

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/trace"
)

// Setup is what the runs of one replay share.
type Setup struct {
	Trace              trace.Trace
	Nodes, GPUsPerNode int
	// Speed is how many seconds of the trace pass in one of wall time.
	Speed             float64
	StarvationTimeout time.Duration
	// Seed decides by how much each job overstates its run time.
	Seed uint64
}

// GPUs is the size of the cluster.
func (s Setup) GPUs() int { return s.Nodes * s.GPUsPerNode }

// Wall turns a time of the trace into wall time.
func (s Setup) Wall(d time.Duration) time.Duration { return time.Duration(float64(d) / s.Speed) }

// TraceTime turns wall time into a time of the trace.
func (s Setup) TraceTime(wall time.Duration) time.Duration {
	return time.Duration(float64(wall) * s.Speed)
}

// Members is how many pods, and so nodes, a job needs: as few as will hold its GPUs.
func (s Setup) Members(job trace.Job) int { return (job.GPUs + s.GPUsPerNode - 1) / s.GPUsPerNode }

// stated returns the run time that each job's user would give: the true one times a factor that is
// uniform from 1 to overstate. A job has the same factor under every policy.
func (s Setup) stated(overstate float64) []time.Duration {
	random := rand.New(rand.NewPCG(s.Seed, 0))
	stated := make([]time.Duration, len(s.Trace.Jobs))
	for i, job := range s.Trace.Jobs {
		stated[i] = time.Duration(float64(job.Runtime) * (1 + (overstate-1)*random.Float64()))
	}
	return stated
}

// medians returns the median run time of each tenant's jobs.
func (s Setup) medians() map[string]time.Duration {
	runtimes := map[string][]time.Duration{}
	for _, job := range s.Trace.Jobs {
		runtimes[job.Tenant] = append(runtimes[job.Tenant], job.Runtime)
	}
	medians := map[string]time.Duration{}
	for tenant, own := range runtimes {
		slices.Sort(own)
		medians[tenant] = own[len(own)/2]
	}
	return medians
}

// Policy is how the queues are set up, and what the jobs tell the scheduler.
type Policy struct {
	Name  string
	Order v1alpha1.Order
	// Reserves gives the queues a starvation timeout.
	Reserves bool
	// StatesRuntimes gives the jobs an expected run time, which backfill and estimates need.
	StatesRuntimes bool
	// StatesMedians gives each job the median run time of its tenant's jobs in place of its own.
	StatesMedians bool
	// OneQueue makes the tenants users of one queue. Otherwise each has its own.
	OneQueue bool
	// HalfLife is that queue's usageHalfLife.
	HalfLife time.Duration
}

// Policies are all that can be compared.
var Policies = []Policy{
	{Name: "strict", Order: v1alpha1.StrictFIFO, Reserves: true, StatesRuntimes: true},
	{Name: "no-reservations", Order: v1alpha1.BestEffortFIFO, StatesRuntimes: true},
	{Name: "no-backfill", Order: v1alpha1.BestEffortFIFO, Reserves: true},
	{Name: "backfill", Order: v1alpha1.BestEffortFIFO, Reserves: true, StatesRuntimes: true},
	{Name: "fifo", Order: v1alpha1.BestEffortFIFO, Reserves: true, StatesRuntimes: true, OneQueue: true},
	{Name: "fair-share", Order: v1alpha1.FairShare, Reserves: true, StatesRuntimes: true, OneQueue: true},
	{Name: "fair-share-6h", Order: v1alpha1.FairShare, Reserves: true, StatesRuntimes: true, OneQueue: true, HalfLife: 6 * time.Hour},
	{Name: "queue-median", Order: v1alpha1.BestEffortFIFO, StatesMedians: true},
	{Name: "learned", Order: v1alpha1.BestEffortFIFO},
}

// Variant is what sets one run apart from the others.
type Variant struct {
	Policy
	// Overstate is the largest factor by which a job overstates its run time. With 1, all tell the truth.
	Overstate float64
}

// String names the run, in a form fit for a file name.
func (v Variant) String() string {
	if v.Overstate == 1 {
		return v.Name
	}
	return fmt.Sprintf("%s-%gx", v.Name, v.Overstate)
}
