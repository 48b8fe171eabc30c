package main

import "fmt"

var groups = []comparison{
	{"CPU for each, if all hold the number", "Group/cpu/all/group", "Group/cpu/all/ordinary", "s", speed, ""},
	{"CPU for each, if only the leader does", "Group/cpu/all/leader", "Group/cpu/all/ordinary", "s", speed, ""},
}

// rateRow compares two rates of binds.
func rateRow(r results, work, ours, theirs string) []string {
	a, b := r.get(ours, "binds/s"), r.get(theirs, "binds/s")
	return []string{work, fmt.Sprintf("%.0f", a.median()), fmt.Sprintf("%.0f", b.median()), a.over(b).spread("%.2f") + " times as fast"}
}

// scaleRows has ours and stock at the full size, their ratio, and then both at a tenth of the size.
func scaleRows(r results) (rows [][]string) {
	whole := func(s samples) string { return fmt.Sprintf("%.0f", s.median()) }
	for _, f := range []struct {
		work, name, unit string
		format           func(samples) string
		oursAlone        bool
	}{
		{"Pods created and bound in a second", "rate", "binds/s", whole, false},
		{"Pods bound in a second, if they were created beforehand", "rate/queued", "binds/s", whole, false},
		{"From create to bind at 50 pods a second, 99th percentile", "p99", "s", seconds, false},
		{"CPU to create and bind a pod", "cpu/all", "s", seconds, false},
		{"The scheduler's part", "cpu/scheduler", "s", seconds, false},
		{"From the scheduler's start to its first bind", "start/scheduler", "s", seconds, false},
		{"From the controller's start to its first answer", "start/controller", "s", seconds, true},
		{"The scheduler's peak memory, in MiB", "memory/scheduler", "MiB", whole, false},
		{"The controller's", "memory/controller", "MiB", whole, true},
		{"The API server's", "memory/apiserver", "MiB", whole, false},
		{"etcd's", "memory/etcd", "MiB", whole, false},
	} {
		get := func(size, cluster string) samples { return r.get("Scale/"+size+"/"+f.name+"/"+cluster, f.unit) }
		row := []string{f.work, f.format(get("full", "ours")), "", "", f.format(get("tenth", "ours")), ""}
		if !f.oursAlone {
			row[2], row[3], row[5] = f.format(get("full", "stock")), get("full", "ours").over(get("full", "stock")).spread("%.2f"), f.format(get("tenth", "stock"))
		}
		rows = append(rows, row)
	}
	return rows
}
