package status

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
)

// almostFull is the share of a pool, in percent, from which the alert HostPortPoolAlmostFull fires too.
const almostFull = 90

// usage is a pool's use over all nodes.
type usage struct {
	*pools.Pool
	nodes, offered, used int
}

func (u usage) percent() int { return 100 * u.used / max(1, u.offered) }

func (f *Facts) checkPools(c *Check) {
	if c.lacks(f.Catalog.Denied, "list HostPortPools") {
		return
	}
	usages := f.checkTables(c)
	if len(usages) == 0 {
		return
	}
	countable := !c.lacks(f.Nodes.Denied, "list nodes") && f.seesAllPods(c) && !c.lacks(f.Pods.ClaimsUnseen, "list HostPortClaims in all namespaces")
	c.each(f.count(usages), Problem, "BadNodeAnnotation", "node(s) offer no ports of a pool, because of an annotation.", "Correct or remove it: kubectl annotate node NODE --overwrite KEY=VALUE")
	var phrases, unoffered, full, risky []string
	for _, u := range usages {
		phrase := u.Name
		if countable {
			phrase = fmt.Sprintf("%s %d%% used on %d node(s)", u.Name, u.percent(), u.nodes)
		}
		phrases = append(phrases, phrase)
		if u.offered == 0 && !f.Nodes.Denied {
			unoffered = append(unoffered, "pool "+u.Name)
		} else if countable && u.percent() >= almostFull {
			full = append(full, fmt.Sprintf("pool %s: %d of %d ports", u.Name, u.used, u.offered))
		}
		if warning := u.Warning(); warning != "" {
			risky = append(risky, "pool "+u.Name+": "+warning)
		}
	}
	if len(phrases) > shown {
		phrases = append(phrases[:shown], fmt.Sprintf("and %d more", len(phrases)-shown))
	}
	c.say("%s", strings.Join(phrases, ", "))
	c.each(unoffered, Warning, "PoolOnNoNode", "pool(s) have no port on any node.", "Compare the pool's nodeSelector with the nodes' labels, and see kubectl hostports nodes.")
	c.each(full, Warning, "PoolAlmostFull", "pool(s) are full or nearly so.", "Widen the pool or add nodes. To see who holds its ports: kubectl hostports list -A --pool NAME")
	c.each(risky, Warning, "PoolInEphemeralRange", "pool(s) share ports with outgoing connections.", "Move the pool below 32768, or reserve its ports on every node.")
	c.lacks(f.PortQuotas.Denied, "list ResourceQuotas in all namespaces")
	c.each(f.PortQuotas.Value, Warning, "QuotaIdle", "ResourceQuota(s) on ports limit no pod, because pods do not count their ports.", "Set the chart's capacity.enabled.")
}

// checkTables reports the pools that do not serve, and returns those that do. Profiles may share a pool.
func (f *Facts) checkTables(c *Check) (usages []usage) {
	catalog, rejected := f.Catalog.Value, sets.New[string]()
	for _, profile := range catalog.Profiles {
		table := catalog.Table(profile, cluster.Unseen{})
		if table.Err() != nil {
			c.say("cannot be read")
			c.problem("NoPoolsCRD", "The HostPortPool CRD is missing, so every pod with requests stays Pending.", restore+" Then apply your pools.")
			return nil
		}
		for _, pool := range table.Serving() {
			if !slices.ContainsFunc(usages, func(u usage) bool { return u.Name == pool.Name && u.Ports.String() == pool.Ports.String() }) {
				usages = append(usages, usage{Pool: pool})
			}
		}
		for _, name := range catalog.PoolNames() {
			if rejection, ok := table.Rejected(name); ok {
				rejected.Insert("pool " + name + ": " + rejection.Message)
			}
		}
	}
	c.each(sets.List(rejected), Problem, "PoolNotServing", "pool(s) do not serve.", "Correct or delete each: kubectl edit hostportpool NAME")
	// Without the scheduler's configuration and the controller's arguments, the pools may be among the chart's values.
	if len(usages) == 0 && !c.lacks(f.Config.Value == nil && f.Controller.Denied, "get the ConfigMap "+cluster.ConfigMapName+", which may have the pools") {
		c.say("none serves")
		c.problem("NoPool", "No pool serves, so every pod with requests stays Pending.", "Create a HostPortPool. A request that names no pool uses the one called default.")
	}
	return usages
}

// count fills in the usages, and returns a line for each node that a bad annotation takes out of a pool.
func (f *Facts) count(usages []usage) (bad []string) {
	for _, node := range f.Nodes.Value {
		ports, fault := node.Ports(), ""
		for i := range usages {
			u := &usages[i]
			if offered, held, ok := ports.Use(u.Pool, podports.AllProtocols); ok {
				u.nodes, u.offered, u.used = u.nodes+1, u.offered+offered.Len(), u.used+held.Len()
			} else if fault == "" && u.SelectsNode(node.Config.Labels) {
				fault = node.BadAnnotations(u.Name)
			}
		}
		if fault != "" {
			bad = append(bad, "node "+node.Name+": "+fault)
		}
	}
	return bad
}
