package checker

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// claim is a HostPortClaim.
type claim struct {
	node  string
	ports []hostPort
	// since is the revision from which it has said this.
	since int64
	// outdated is set once a pod of its name has been bound that keeps something else, or nothing.
	outdated bool
}

func (c *claim) String() string { return fmt.Sprint(c.node, c.ports) }

// NewLeader replays a scheduler's taking of the lease.
func (c *Checker) NewLeader(revision int64) {
	c.leaderSince = revision
	clear(c.promised) // only what has been written passes from one leader to the next
}

// promise notes the kept ports of a pod that runs, and whose clients may therefore have learnt them.
func (c *Checker) promise(key string, h *holder) {
	if kept := keptBy(h.pod, c.pools); len(kept.ports) > 0 && h.byLeader && h.boundAt >= c.leaderSince && !h.settled {
		c.promised[key] = kept
	}
	h.settled = true
}

// PutClaim replays the creation or update of the claim namespace/name, given as JSON.
func (c *Checker) PutClaim(revision int64, key string, data []byte) {
	var object struct {
		Spec struct {
			Node  string
			Ports []entry
		}
	}
	if err := json.Unmarshal(data, &object); err != nil {
		c.report(Unfounded, revision, "the claim %s: %v", key, err)
	}
	next := &claim{node: object.Spec.Node, since: revision}
	for _, e := range object.Spec.Ports {
		slices.Sort(e.Protocols)
		next.ports = append(next.ports, e.ports()...)
	}
	if grounds := key + " " + next.String(); !c.kept[grounds] && c.doubts[key] > 0 {
		c.doubts[key]--
		c.kept[grounds] = true
	} else if !c.kept[grounds] {
		c.report(Unfounded, revision, "the claim %s keeps %s, which no pod of that name was given with keep", key, next)
	}
	if old := c.claims[key]; old == nil || old.String() != next.String() {
		h := c.bound[key]
		c.claims[key], next.outdated = next, h != nil && keptBy(h.pod, c.pools).String() != next.String()
		c.Claims++
	}
}

// DeleteClaim replays the removal of a claim.
func (c *Checker) DeleteClaim(key string) {
	delete(c.claims, key)
	delete(c.promised, key)
	if h := c.bound[key]; h != nil {
		h.settled = true // its ports have been given up, even if it has yet to run
	}
}

// checkClaims notes what a pod that has just been bound may claim, and compares its ports with the claims
// that its scheduler must have known. A watch can be late by any time, so those are the claims that were
// there when the leader started. A pod from before then could have been bound by the last leader.
func (c *Checker) checkClaims(revision int64, key string, h *holder) {
	kept := keptBy(h.pod, c.pools)
	if len(kept.ports) > 0 {
		c.kept[key+" "+kept.String()] = true
	}
	if own := c.claims[key]; own != nil && own.String() != kept.String() {
		own.outdated = true
	}
	if delete(c.promised, key); len(h.ports) == 0 || h.isForeign() {
		return
	}
	for name, other := range c.promised {
		if gone := c.bound[name] == nil || c.bound[name].ports == nil; !gone || other.node != h.pod.Spec.NodeName {
			continue
		}
		if c.BindsBesideKept++; h.holdsAny(other.ports) {
			c.report(GivenAway, revision, "%s got %v, and %s had run with keep on %s", key, h.ports, name, other)
		}
	}
	for name, other := range c.claims {
		if name == key || other.outdated || other.node != h.pod.Spec.NodeName || other.since > c.leaderSince || c.created[key] < c.leaderSince {
			continue
		}
		if c.BindsBesideClaims++; h.holdsAny(other.ports) {
			c.report(Taken, revision, "%s got %v, and the claim %s has kept %s since revision %d", key, h.ports, name, other, other.since)
		}
	}
}

func hasKeep(pod *v1.Pod, request string) bool {
	return slices.Contains(strings.Split(pod.Annotations[requestPrefix+request], ","), "keep")
}

func keptBy(pod *v1.Pod, pools map[string]Pool) *claim {
	kept := &claim{node: pod.Spec.NodeName}
	for _, name := range requestNames(pod) {
		if hasKeep(pod, name) {
			e, _ := granted(pod, name, pools) // grantedPorts reports what is wrong
			kept.ports = append(kept.ports, e.ports()...)
		}
	}
	return kept
}
