package claims

import (
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
)

// This file owns the rule for when a claim is in force.

// Standing is how a claim stands to the pod of its name.
type Standing int

const (
	// InUse says that the pod exists and has not given the ports up. The claim's time does not run.
	InUse Standing = iota
	// Away says that there is no such pod. The claim is in force until its Expiry.
	Away
	// Abandoned says that the name has passed to a bound pod that keeps nothing. The claim has ended.
	Abandoned
)

// StandingOf takes the pod of the claim's name, or nil if there is none.
func (c *Claim) StandingOf(pod *v1.Pod) Standing {
	if pod == nil || podports.Finished(pod) {
		return Away
	}
	if pod.Spec.NodeName == "" {
		// A waiting pod that asks for less must not hold the rest for ever, beyond the reach of a quota.
		requests, _ := podports.Requests(pod) // a pod with a bad request asks for nothing
		if slices.ContainsFunc(c.Ports, func(kept podports.Assigned) bool { return !asksFor(requests, kept) }) {
			return Away
		}
		return InUse
	}
	// A record that is damaged or newer does not show that the pod has given anything up.
	answers, err := podports.Answers(pod)
	if errors.Is(err, podports.ErrNoRecord) || err == nil && !slices.ContainsFunc(answers, func(a podports.Assigned) bool { return a.Keep }) {
		return Abandoned
	}
	return InUse
}

func asksFor(requests []podports.Request, kept podports.Assigned) bool {
	return slices.ContainsFunc(requests, func(r podports.Request) bool {
		return r.Keep && r.Name == kept.Name && r.Pool == kept.Pool && r.Count >= kept.Count && r.Protocols&kept.Protocols == kept.Protocols
	})
}

// Expiry returns when the claim of a pod that is away ends. lastSeen is when the caller itself saw that pod go, or first
// missed it, and may be zero. It counts if it is later than what the claim says, which may be from an earlier absence.
func (c *Claim) Expiry(lastSeen time.Time) time.Time {
	// The claim stores its time in whole seconds, rounded down.
	if stored := c.AwaySince.Add(time.Second); stored.After(lastSeen) {
		return stored.Add(c.TTL)
	}
	return lastSeen.Add(c.TTL)
}

// InForce reports whether the claim keeps its ports. See StandingOf for pod, and Expiry for lastSeen.
// If nobody knows when the pod left, its time has not begun to run.
func (c *Claim) InForce(pod *v1.Pod, lastSeen, now time.Time) bool {
	switch c.StandingOf(pod) {
	case InUse:
		return true
	case Away:
		return c.AwaySince.IsZero() && lastSeen.IsZero() || now.Before(c.Expiry(lastSeen))
	}
	return false
}
