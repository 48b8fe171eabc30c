// Package faults tests that no port is given twice or lost while things break.
// Real scheduler processes reach a real API server through a proxy that injects
// faults, and an independent checker replays every write of a pod, a claim or an endpoint.
//
// TestRandomFaults and TestSeveralServers draw their faults from a seed; the other
// tests each arrange one dangerous order of events. docs/guarantees.md says what
// they establish.
package faults
