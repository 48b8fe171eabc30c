package main

import (
	"fmt"
	"strings"
)

const (
	duration   = "sec/op"
	throughput = "SchedulingThroughput/Average"
	// scheduler_perf's samples of throughput miss the end of a run. That is much of a
	// short one, and with preemption it is when nearly all the binds come.
	untilBound = "SchedulingDuration/Duration"
)

// comparison is a benchmark of ours beside one of something else.
type comparison struct {
	work, beside       string
	ours, theirs, unit string
	target             string
	charted            bool
}

var comparisons = []comparison{
	{"Filter, one static port", "NodePorts", "Filter/one/static", "Filter/one/nodeports", duration, "3", true},
	{"Filter, one dynamic port", "NodePorts", "Filter/one/dynamic", "Filter/one/nodeports", duration, "3", true},
	{"Filter, a block of 100", "NodePorts, 100 ports", "Filter/hundred/block", "Filter/hundred/nodeports", duration, "20", true},
	{"Filter, pool with a node selector", "NodePorts", "FilterByNode/selector", "Filter/one/nodeports", duration, "", true},
	{"Filter, node narrows the pool", "NodePorts", "FilterByNode/narrowed", "Filter/one/nodeports", duration, "", true},
	{"Filter, changed node with 110 pods", "`NodeInfo.Snapshot`", "ChangedNode/filter", "ChangedNode/snapshot", duration, "at most 20 µs", false},
	{"Reserve and Unreserve, 1% full, 5,000 nodes", "500 nodes", "Reserve/full=1/nodes=5000", "Reserve/full=1/nodes=500", duration, "no growth", false},
	{"Reserve and Unreserve, 99% full, 5,000 nodes", "500 nodes", "Reserve/full=99/nodes=5000", "Reserve/full=99/nodes=500", duration, "no growth", false},
	{"Binds, one dynamic port, 500 nodes", "stock, no ports", "PerfScheduling/BasicDynamic/500", "PerfScheduling/BasicStock/500", throughput, "0.95", true},
	{"Binds, one dynamic port, 5,000 nodes", "stock, no ports", "PerfScheduling/BasicDynamic/5000", "PerfScheduling/BasicStock/5000", throughput, "0.95", true},
	{"Binds, one dynamic port, 500 nodes", "stock, ignoring the same request", "PerfScheduling/AnnotatedDynamic/500", "PerfScheduling/AnnotatedStock/500", throughput, "", false},
	{"Binds, no ports, 500 nodes", "stock", "PerfScheduling/PortlessOurs/500", "PerfScheduling/PortlessStock/500", throughput, "1, within noise", true},
	{"Binds, no ports, 5,000 nodes", "stock", "PerfScheduling/PortlessOurs/5000", "PerfScheduling/PortlessStock/5000", throughput, "1, within noise", true},
	{"400 binds until full, 500 nodes", "stock, a static port", "PerfScheduling/NearlyFullDynamic/500", "PerfScheduling/NearlyFullStock/500", untilBound, "", true},
	{"1,000 binds until full, 5,000 nodes", "stock, a static port", "PerfScheduling/NearlyFullDynamic/5000", "PerfScheduling/NearlyFullStock/5000", untilBound, "", true},
	{"500 binds by preemption, 500 nodes", "stock, a static port", "PerfScheduling/PreemptionDynamic/500", "PerfScheduling/PreemptionStock/500", untilBound, "", true},
	{"500 binds by preemption, 5,000 nodes", "stock, a static port", "PerfScheduling/PreemptionDynamic/5000", "PerfScheduling/PreemptionStock/5000", untilBound, "", true},
	{"Start to first bind", "stock", "Start/ours", "Start/stock", "s", "0.91", true},
}

// speed is how many times as fast ours is, in each repeat.
func (c comparison) speed(r results) samples {
	if c.unit == throughput {
		return r.get(c.ours, c.unit).over(r.get(c.theirs, c.unit))
	}
	return r.get(c.theirs, c.unit).over(r.get(c.ours, c.unit))
}

func amount(s samples, unit string) string {
	switch value := s.median(); {
	case unit == throughput:
		return fmt.Sprintf("%.0f pods/s", value)
	case value >= 1:
		return fmt.Sprintf("%.1f s", value)
	case value >= 1e-3:
		return fmt.Sprintf("%.1f ms", value*1e3)
	case value >= 1e-6:
		return fmt.Sprintf("%.1f µs", value*1e6)
	default:
		return fmt.Sprintf("%.0f ns", value*1e9)
	}
}

func tables(r results) string {
	var b strings.Builder
	row := func(cells ...string) { b.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	head := func(cells ...string) {
		b.WriteString("\n")
		row(cells...)
		b.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
	}

	head("Work", "Ours", "Beside", "Times as fast", "Repeats", "Target")
	for _, c := range comparisons {
		speed := c.speed(r)
		row(c.work, amount(r.get(c.ours, c.unit), c.unit), c.beside+": "+amount(r.get(c.theirs, c.unit), c.unit), speed.spread("%.2f"), fmt.Sprint(len(speed)), c.target)
	}

	head("Cost", "Measured", "Target")
	row("Allocations in Filter on an unchanged node that fits", fmt.Sprint(r.get("Filter/one/dynamic", "allocs/op").median()), "0")
	row("Writes to a pod with a dynamic port", fmt.Sprintf("%.3f", r.get("Writes", "pod-writes").median()), "1")
	row("Events for it", fmt.Sprintf("%.3f", r.get("Writes", "event-writes").median()), "1, as stock")
	row("Memory at 5,000 nodes and 150,000 pods, MiB", r.get("Memory/ports=1", "MiB").spread("%.1f"), "48")
	row("The same with ten ports a pod, MiB", r.get("Memory/ports=10", "MiB").spread("%.1f"), "at most ten times that")
	row("Filter for 64 blocks that just fail to fit, on a node with 110 holdings", amount(r.get("FitAtTheLimits/holdings=110", duration), duration), "bounded")
	row("The same with 7,040 holdings", amount(r.get("FitAtTheLimits/holdings=7040", duration), duration), "bounded")

	head("Pool", "Allocator", "Pending, of 180", "Of those, with room on a suitable node")
	for _, pool := range []string{"30", "1000"} {
		for _, variant := range []string{"baseline", "ours"} {
			name := "Stranded/pool=" + pool + "/" + variant
			row(pool+" ports", variant, r.get(name, "pending").spread("%.1f"), r.get(name, "stranded").spread("%.1f"))
		}
	}
	return b.String() + "\n"
}
