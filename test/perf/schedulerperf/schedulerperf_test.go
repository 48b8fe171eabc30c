//go:build perf

// Package schedulerperf measures throughput with Kubernetes' own scheduler_perf.
// It needs etcd on PATH; `make bench` sees to that.
package schedulerperf

import (
	"errors"
	"log"
	"os"
	"testing"

	v1 "k8s.io/api/core/v1"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	perf "k8s.io/kubernetes/test/integration/scheduler_perf"

	"hostports.dev/scheduler/pkg/plugins/hostports"
)

func TestMain(m *testing.M) {
	// Given no address, scheduler_perf would fill any etcd that it finds on port 2379.
	// Given one that cannot be dialled, it starts its own.
	if err := errors.Join(os.Setenv("KUBE_INTEGRATION_ETCD_URL", "none"), perf.InitTests()); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func BenchmarkPerfScheduling(b *testing.B) {
	// The shipped command adds the ports to the Scheduled event, and so writes no event
	// of its own. scheduler_perf has no hook for that; this makes the same writes.
	factory := hostports.NewFactory(hostports.Options{Announce: func(*v1.Pod, string) {}})
	perf.RunBenchmarkPerfScheduling(b, "workloads.yaml", "hostports", frameworkruntime.Registry{hostports.Name: factory})
}
