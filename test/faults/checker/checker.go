// Package checker replays a cluster's pod history and reports where it breaks
// the scheduler's promises. It is written from the documented annotations and
// shares no code with the product, so that one mistake cannot hide in both.
package checker

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Rule names a promise.
type Rule string

// The promises that a history can break.
const (
	// Overlap means that two live pods on a node, or two ports of one pod, collide.
	Overlap Rule = "overlap"
	// Incomplete means that the write that bound a pod did not give it all that it asked for.
	Incomplete Rule = "incomplete"
	// Changed means that a bound pod's node or ports changed.
	Changed Rule = "changed"
	// Taken means that a pod was given a port which another pod's claim kept.
	Taken Rule = "taken"
	// Unfounded means that a claim keeps what its pod never held.
	Unfounded Rule = "unfounded"
	// GivenAway means that a pod was given a port which another had used with the option keep, and had not given up.
	GivenAway Rule = "given away"
	// Met means that an assigned port and a static port of another scheduler's pod collide.
	Met Rule = "met"
	// Misled means that a pod was given a port to which another pod's ready endpoint led.
	Misled Rule = "misled"
	// Split means that two live members of a group have different numbers.
	Split Rule = "split"
	// Evicted means that the scheduler stopped a pod that had its ports first.
	Evicted Rule = "evicted"
)

// Violation is one broken promise.
type Violation struct {
	Rule Rule
	// Revision is that of the write that broke it.
	Revision int64
	Detail   string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s at revision %d: %s", v.Rule, v.Revision, v.Detail)
}

// Pool is the widest range of ports that a pool has during a history.
type Pool struct{ First, Last int }

// Counts say how much of a history each rule has had a say in.
type Counts struct {
	// Binds counts the pods that were bound, and BindsWithPorts those with any host port.
	Binds, BindsWithPorts int
	// Claims counts the claims that were made or moved, and BindsBesideClaims the binds that were checked against one.
	Claims, BindsBesideClaims int
	// ForeignBinds counts the pods with host ports that another scheduler bound.
	ForeignBinds int
	// BindsBesideKept counts the binds that were checked against the kept ports of a pod that had gone, and BindsBesideEndpoints those checked against an endpoint.
	BindsBesideKept, BindsBesideEndpoints int
	// BindsBesideMembers counts the binds whose number was checked against that of another member of the group.
	BindsBesideMembers int
	// Rejections counts the pods that the scheduler stopped for a clash.
	Rejections int
}

// Checker follows one history. It is not safe for concurrent use.
type Checker struct {
	Counts
	// Violations are in the order of the history.
	Violations []Violation

	pools map[string]Pool
	bound map[string]*holder // by namespace/name, like the next five
	// created has the revision at which each pod was created, and waited that of its last write without a node.
	created, waited map[string]int64
	claims          map[string]*claim
	// promised has what each pod that has run under the present leader keeps, whether or not a claim says so.
	promised  map[string]*claim
	endpoints map[string]*endpoint
	// doubts counts the pods with keep that were deleted unbound. A scheduler that was binding one cannot know that, and may write its claim.
	doubts     map[string]int
	asksToKeep map[string]bool
	// kept has every claim that a pod has had grounds for.
	kept        map[string]bool
	leaderSince int64
}

type holder struct {
	pod     *v1.Pod // as it was bound
	boundAt int64
	ports   []hostPort // none once the pod has finished
	// numbers has what it shares with its groups, until it has finished.
	numbers map[string]string
	// cameSecond is set if it met another pod's port when it was bound, and rejected once the scheduler has stopped it.
	cameSecond, rejected bool
	// byLeader is set if no earlier leader than the one at that time can have bound it.
	byLeader bool
	// settled is set once nothing more is to be promised to it.
	settled bool
}

// ourScheduler is the schedulerName of the pods that the product binds.
const ourScheduler = "hostport-scheduler"

func (h *holder) isForeign() bool { return h.pod.Spec.SchedulerName != ourScheduler }

func (h *holder) holdsAny(ports []hostPort) bool {
	return slices.ContainsFunc(h.ports, func(mine hostPort) bool { return slices.ContainsFunc(ports, mine.collides) })
}

// New returns a checker for a cluster that has these pools and no pods yet.
func New(pools map[string]Pool) *Checker {
	return &Checker{
		pools: pools, bound: map[string]*holder{}, created: map[string]int64{}, waited: map[string]int64{},
		claims: map[string]*claim{}, promised: map[string]*claim{}, endpoints: map[string]*endpoint{}, kept: map[string]bool{},
		doubts: map[string]int{}, asksToKeep: map[string]bool{},
	}
}

// Put replays the creation or update of a pod.
func (c *Checker) Put(revision int64, pod *v1.Pod) {
	key := pod.Namespace + "/" + pod.Name
	if _, exists := c.created[key]; !exists {
		c.created[key] = revision
	}
	h, known := c.bound[key]
	switch {
	case known && (pod.UID != h.pod.UID || pod.Spec.NodeName != h.pod.Spec.NodeName || !maps.Equal(assignment(pod), assignment(h.pod))):
		c.report(Changed, revision, "%s was bound to %s with %v and is now on %q with %v", key, h.pod.Spec.NodeName, assignment(h.pod), pod.Spec.NodeName, assignment(pod))
	case pod.Spec.NodeName == "":
		c.waited[key] = revision
		c.asksToKeep[key] = slices.ContainsFunc(requestNames(pod), func(name string) bool { return hasKeep(pod, name) })
		return
	case !known:
		h = c.bind(revision, key, pod)
	}
	c.checkRejection(revision, key, h, pod)
	switch pod.Status.Phase {
	case v1.PodSucceeded, v1.PodFailed:
		h.ports, h.numbers = nil, nil
	case v1.PodRunning:
		c.promise(key, h)
	}
}

// Delete replays the removal of the pod namespace/name. A pod that is only
// terminating has not been removed.
func (c *Checker) Delete(key string) {
	if c.bound[key] == nil && c.asksToKeep[key] {
		c.doubts[key]++
		delete(c.promised, key)
		if own := c.claims[key]; own != nil {
			own.outdated = true
		}
	}
	delete(c.asksToKeep, key)
	delete(c.bound, key)
	delete(c.created, key)
	delete(c.waited, key)
}

func (c *Checker) bind(revision int64, key string, pod *v1.Pod) *holder {
	granted, err := grantedPorts(pod, c.pools)
	if err != nil {
		c.report(Incomplete, revision, "%s: %v", key, err)
	}
	h := &holder{pod: pod, boundAt: revision, ports: append(granted, staticPorts(pod)...), byLeader: c.waited[key] >= c.leaderSince}
	for i, mine := range granted {
		if slices.ContainsFunc(h.ports[i+1:], mine.collides) {
			c.report(Overlap, revision, "%s has %s twice", key, mine)
		}
	}
	for otherKey, other := range c.bound {
		if other.pod.Spec.NodeName != pod.Spec.NodeName {
			continue
		}
		for _, mine := range h.ports {
			rule := clash(mine, other.ports, h.isForeign() || other.isForeign())
			h.cameSecond = h.cameSecond || rule == Met
			if excused := rule == Met && (h.isUnadmitted() || other.isUnadmitted()); rule != "" && !excused {
				c.report(rule, revision, "%s (%s) got %s on %s, which %s (%s) has held since revision %d",
					key, pod.UID, mine, pod.Spec.NodeName, otherKey, other.pod.UID, other.boundAt)
				break
			}
		}
	}
	c.checkClaims(revision, key, h)
	c.checkEndpoints(revision, key, h)
	c.checkGroups(revision, key, h)
	c.bound[key] = h
	c.Binds++
	if len(h.ports) > 0 {
		c.BindsWithPorts++
		if h.isForeign() {
			c.ForeignBinds++
		}
	}
	return h
}

// clash returns the rule that two pods on a node break with these ports, if any. Two
// schedulers can always race for one static port, and the kubelet then rejects the second pod.
func clash(mine hostPort, theirs []hostPort, foreign bool) Rule {
	for _, other := range theirs {
		switch {
		case !mine.collides(other):
		case !foreign:
			return Overlap
		case mine.assigned || other.assigned:
			return Met
		}
	}
	return ""
}

func (c *Checker) report(rule Rule, revision int64, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{Rule: rule, Revision: revision, Detail: fmt.Sprintf(format, args...)})
}
