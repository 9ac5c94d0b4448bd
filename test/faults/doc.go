// Package faults is the fault run: two replicas of the real scheduler on a real control plane, under a seeded
// series of crashes, API failures and outside interference. docs/reliability.md says what it checks.
//
// A crowd of random gangs competes on nodes of its own throughout. Each fault is staged beside it, in a scene
// with its own nodes and queues, so that the fault strikes at a known moment and has one right outcome.
package faults
