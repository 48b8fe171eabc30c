//go:build perf

package perf

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

// batch is pods that are created together, and timed until a watch shows them bound.
type batch struct {
	// name is the value of their label "batch", and the start of their names.
	name string
	pods int
	// interval is the time from one creation to the next. With none, they come as fast as the API server takes them.
	interval time.Duration
	// queued pauses the scheduler while the pods are created, and leaves that out of the timing.
	queued bool
	pod    func(i int) *v1.Pod
}

func (w batch) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: "batch=" + w.name}
}

// timing is what a batch took.
type timing struct {
	// total runs from the first creation, or from the end of the scheduler's pause, to the last bind.
	total time.Duration
	// waits has each pod's time from the request to create it until its bind, the shortest first.
	waits []time.Duration
	// cpu is the processor time of each program.
	cpu map[string]time.Duration
}

// programs returns the cluster's processes by name.
func (c cluster) programs() map[string]*controlplane.Process {
	all := map[string]*controlplane.Process{"apiserver": c.APIServers[0].Process, "etcd": c.EtcdMembers[0].Process, "scheduler": c.scheduler.Process}
	if c.installed {
		all["controller"] = c.controller.Process
	}
	return all
}

// awaitRest returns once no program is busy.
func (c cluster) awaitRest() {
	for last := -time.Hour; ; time.Sleep(2 * time.Second) {
		var used time.Duration
		for _, process := range c.programs() {
			used += cpu(c.b, process)
		}
		if used-last < 300*time.Millisecond {
			return
		}
		last = used
	}
}

// bind creates the batch, and returns once all its pods are bound.
func (c cluster) bind(w batch) timing {
	ctx, cancel := context.WithTimeout(c.b.Context(), 10*time.Minute)
	defer cancel()
	none, err := c.Client.CoreV1().Pods(namespace).List(ctx, w.selector())
	testenv.Must(c.b, err)
	// The API server ends a watch that falls behind in a burst.
	binds, err := watchtools.NewRetryWatcherWithContext(ctx, none.ResourceVersion, cache.NewFilteredListWatchFromClient(c.Client.CoreV1().RESTClient(), "pods", namespace, func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = w.selector().LabelSelector, "spec.nodeName!="
	}))
	testenv.Must(c.b, err)
	defer binds.Stop()
	seen := make(chan map[string]time.Time, 1)
	go func() { seen <- arrivals(binds, w.pods) }()

	var created []time.Time
	if w.queued {
		c.pauseScheduler()
		created = c.createBatch(w)
		c.awaitRest()
	}
	t, start := timing{cpu: map[string]time.Duration{}}, time.Now()
	for name, process := range c.programs() {
		t.cpu[name] = -cpu(c.b, process)
	}
	if w.queued {
		testenv.Must(c.b, c.scheduler.Signal(syscall.SIGCONT))
	} else {
		created = c.createBatch(w)
	}
	bound := <-seen
	t.total = time.Since(start)
	if len(bound) < w.pods {
		c.b.Fatalf("%d of the %d pods of %s were seen bound", len(bound), w.pods, w.name)
	}
	for name, process := range c.programs() {
		t.cpu[name] += cpu(c.b, process)
	}
	for i := range created {
		t.waits = append(t.waits, bound[fmt.Sprint(w.name, "-", i)].Sub(created[i]))
	}
	slices.Sort(t.waits)
	return t
}

// createBatch returns when the request for each pod was sent.
func (c cluster) createBatch(w batch) []time.Time {
	start, created := time.Now(), make([]time.Time, w.pods)
	c.addPods(w.pods, func(i int) *v1.Pod {
		pod := w.pod(i)
		pod.Name = fmt.Sprint(w.name, "-", i)
		metav1.SetMetaDataLabel(&pod.ObjectMeta, "batch", w.name)
		time.Sleep(time.Until(start.Add(time.Duration(i) * w.interval)))
		created[i] = time.Now()
		return pod
	})
	return created
}

// pauseScheduler stops the process between two renewals of its Lease. One that was under way would time out, and end the scheduler.
func (c cluster) pauseScheduler() {
	version := func() string {
		held, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(c.b.Context(), lease, metav1.GetOptions{})
		testenv.Must(c.b, err)
		return held.ResourceVersion
	}
	for before := version(); version() == before; {
		time.Sleep(100 * time.Millisecond)
	}
	time.Sleep(500 * time.Millisecond)
	testenv.Must(c.b, c.scheduler.Signal(syscall.SIGSTOP))
}

// arrivals returns when each pod first appeared, once n have or the watch has ended.
func arrivals(pods watch.Interface, n int) map[string]time.Time {
	at := map[string]time.Time{}
	for event := range pods.ResultChan() {
		if event.Type == watch.Added {
			at[event.Object.(*v1.Pod).Name] = time.Now()
		}
		if len(at) == n {
			break
		}
	}
	return at
}

// report gives the time on the clock and the processor time for each pod, under names that end in the variant.
func (t timing) report(b *testing.B, variant string, repeat int) {
	pods := float64(len(t.waits))
	report(b, "rate/"+variant, repeat, pods/t.total.Seconds(), "binds/s")
	var all time.Duration
	for _, program := range slices.Sorted(maps.Keys(t.cpu)) {
		all += t.cpu[program]
		report(b, "cpu/"+program+"/"+variant, repeat, t.cpu[program].Seconds()/pods, "s")
	}
	report(b, "cpu/all/"+variant, repeat, all.Seconds()/pods, "s")
}
