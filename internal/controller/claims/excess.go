package claims

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// This file decides which away claims a namespace must give up. It does no I/O.

const (
	// grace is how long any pod may take to restart before a limit other than a quota can cost it its claim.
	grace = time.Minute
	// churn is the number of new names that show that a namespace is not merely restarting its pods.
	churn = 2
)

// awayClaim is a claim whose pod is away.
type awayClaim struct {
	*claims.Claim
	object *v1alpha1.HostPortClaim
	// left is when the pod went, and newNames is how many of the namespace's claims have been created since.
	left     time.Time
	newNames int
	// expected says that a StatefulSet wants the pod.
	expected bool
}

// tenant is what the limits of one namespace depend on.
type tenant struct {
	away         []*awayClaim
	pods         map[string]*v1.Pod // the cached ones, by name
	quotas       []v1.ResourceQuota
	pools        *pools.Table
	maxAwayPorts int
}

// limit is a bound on what a namespace's away claims may keep together.
type limit struct {
	// name tells a limit from the others, and why is for the event.
	name, why string
	room      int64
}

// charge is what one claim takes of a limit.
type charge struct {
	limit
	amount int64
	// waived says that the claim stays even if it does not fit. It leaves less room for the others all the same.
	waived bool
}

type drop struct {
	*awayClaim
	why string
}

// excess returns the claims that do not fit. Those that are the likeliest to be used again are served first.
func (t tenant) excess(now time.Time) (drops []drop) {
	expected := slices.DeleteFunc(slices.Clone(t.away), func(c *awayClaim) bool { return !c.expected })
	others := slices.DeleteFunc(slices.Clone(t.away), func(c *awayClaim) bool { return c.expected })
	quotas, used := t.quotaLimits(), map[string]int64{}
	for _, group := range [][]*awayClaim{expected, others} {
		slices.SortFunc(group, func(a, b *awayClaim) int { return cmp.Or(b.left.Compare(a.left), cmp.Compare(a.Name, b.Name)) })
		for _, c := range group {
			charges := append(t.quotaCharges(c, quotas), t.hoardingCharges(c, now)...)
			if i := slices.IndexFunc(charges, func(ch charge) bool { return !ch.waived && used[ch.name]+ch.amount > ch.room }); i >= 0 {
				drops = append(drops, drop{c, charges[i].why})
				continue
			}
			for _, ch := range charges {
				used[ch.name] += ch.amount
			}
		}
	}
	return drops
}

// usageOf returns what a pod counts for in quotas. A pod without host ports, or nil, counts for nothing here.
func usageOf(pod *v1.Pod) resources.Counts {
	if pod == nil || !podports.HasPorts(pod) {
		return nil
	}
	usage := resources.Counts{v1.ResourcePods: 1}
	maps.Copy(usage, resources.Requested(pod))
	return usage
}

func keptBy(c *awayClaim) resources.Counts {
	kept := resources.Counts{}
	for _, port := range c.Ports {
		kept.Add(port.Pool, port.Protocols, port.Count)
	}
	return kept
}

// quotaLimits returns the room that the pods leave in the tightest quota on each resource. It
// counts the pods itself, because a quota's status goes on counting one for a while after it has left.
func (t tenant) quotaLimits() map[v1.ResourceName]limit {
	used, limits := resources.Counts{}, map[v1.ResourceName]limit{}
	for _, pod := range t.pods {
		for name, amount := range usageOf(pod) {
			used[name] += amount
		}
	}
	for _, quota := range t.quotas {
		if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
			continue
		}
		for key, hard := range quota.Spec.Hard {
			name := resources.InQuota(key)
			if key == "count/pods" {
				name = v1.ResourcePods
			}
			room := hard.Value() - used[name]
			if tightest, ok := limits[name]; !ok || room < tightest.room {
				limits[name] = limit{string(name), fmt.Sprintf("the ResourceQuota %s allows %s=%s, and claims count beside the pods", quota.Name, key, hard.String()), room}
			}
		}
	}
	return limits
}

// quotaCharges spares no claim. A restart needs no sparing, since each claim takes just the room that its pod has left.
func (t tenant) quotaCharges(c *awayClaim, limits map[v1.ResourceName]limit) (charges []charge) {
	kept, successor := keptBy(c), usageOf(t.pods[c.Name])
	kept[v1.ResourcePods] = 1
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		// A pod of the claim's name that waits for less has been counted already.
		if l, ok := limits[name]; ok && kept[name] > successor[name] {
			charges = append(charges, charge{limit: l, amount: kept[name] - successor[name]})
		}
	}
	return charges
}

// hoardingCharges are those of claims.maxAwayPorts, and of half of each pool on the claim's node.
func (t tenant) hoardingCharges(c *awayClaim, now time.Time) []charge {
	if c.expected {
		return nil
	}
	restarting := now.Sub(c.left) < grace && c.newNames < churn
	total := charge{waived: restarting, limit: limit{
		"total", fmt.Sprintf("a namespace may keep %d ports for pods that are away (claims.maxAwayPorts)", t.maxAwayPorts), int64(t.maxAwayPorts),
	}}
	kept := resources.Counts{}
	for _, port := range c.Ports {
		total.amount += int64(port.Count)
		// Ports that an edit has taken out of the pool starve nobody.
		if pool := t.pools.Get(port.Pool); pool != nil && pool.Ports.Overlaps(port.Range()) {
			kept.Add(port.Pool, port.Protocols, pool.Ports.Intersect(portset.New(port.Range())).Len())
		}
	}
	charges := []charge{total}
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		poolName, _ := resources.PoolOf(name)
		why := fmt.Sprintf("the namespace has claims under newer names, and may keep only half of pool %s on a node for pods that are away", poolName)
		half := limit{c.Node + "/" + string(name), why, int64(t.pools.Get(poolName).Ports.Len() / 2)}
		charges = append(charges, charge{amount: kept[name], waived: restarting || c.newNames == 0, limit: half})
	}
	return charges
}
