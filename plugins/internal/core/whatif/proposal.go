// Package whatif answers what the scheduler would decide, with the code that decides. It leaves everything as it was.
package whatif

import "muster.dev/muster/plugins/internal/core/cluster"

// Proposal is a gang that does not exist, with the pods that its owner would create before any of them runs.
// Its key and its pods' UIDs are those of nothing that exists.
type Proposal struct {
	Key  cluster.GangKey
	Spec cluster.GangSpec
	Pods []cluster.PodSpec
}
