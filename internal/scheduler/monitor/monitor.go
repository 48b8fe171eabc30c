// Package monitor reports on host ports: pool use, waiting pods, clashes, and
// missing or unreadable records. It writes metrics, events and the pools' status.
//
// It reads the informers on a timer of its own. Scheduling never depends on it.
package monitor

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"

	"hostports.dev/scheduler/internal/mistakes"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/scheduler/livepools"
	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/internal/scheduler/podindex"
)

// period is the time between reports. A pool's status is written at most that often.
const period = 5 * time.Second

// Profile is one scheduler profile that has the plugin.
type Profile struct {
	Name  string
	Pools func() *pools.Table
	// Live is set if the pools are HostPortPool objects.
	Live    *livepools.Source
	Waiting *Waiting
}

// Monitor reports for all the profiles of one scheduler.
type Monitor struct {
	pods     podindex.Index
	nodes    listers.NodeLister
	synced   []cache.InformerSynced
	recorder events.EventRecorder

	mu       sync.Mutex
	profiles []Profile
	stale    sets.Set[string] // nodes that changed since the last report

	// The rest belongs to Run.
	surveys  map[string]*survey
	tallies  map[string]*tally           // by profile
	reported map[string]sets.Set[string] // by profile, the pools that have metrics
}

// New returns a monitor of the factory's pods and nodes. The caller passes their
// events to PodChanged and NodeChanged, because one more event handler would slow the start.
func New(factory informers.SharedInformerFactory, pods podindex.Index, recorder events.EventRecorder) *Monitor {
	podInformer, nodeInformer := factory.Core().V1().Pods().Informer(), factory.Core().V1().Nodes().Informer()
	return &Monitor{
		pods: pods, nodes: factory.Core().V1().Nodes().Lister(), recorder: recorder,
		synced: []cache.InformerSynced{podInformer.HasSynced, nodeInformer.HasSynced},
		stale:  sets.New[string](), surveys: map[string]*survey{}, tallies: map[string]*tally{}, reported: map[string]sets.Set[string]{},
	}
}

// Add includes a profile in the reports.
func (m *Monitor) Add(profile Profile) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.profiles = append(m.profiles, profile)
}

// NodeChanged marks a node for the next report. before is nil for an addition, and
// after for a deletion. It must also be called for the nodes in the informer's first list.
func (m *Monitor) NodeChanged(before, after *v1.Node) { m.touch(cmp.Or(after, before).Name) }

// PodChanged marks a pod's node for the next report, and tells a new pod of its author's mistakes. It need
// not be called for the pods in the informer's first list, because the first report reads every node.
func (m *Monitor) PodChanged(before, after *v1.Pod) {
	// Whoever wrote the pod's template may never see the warnings of admission, if an operator stands between them.
	if after != nil && (before == nil || before.UID != after.UID) {
		if found := mistakes.In(after); len(found) > 0 {
			m.recorder.Eventf(after, nil, v1.EventTypeWarning, reasonMistake, "Monitoring", "%.1000s", strings.Join(found, ". "))
		}
	}
	if before != nil && after != nil && before.UID == after.UID && before.Spec.NodeName == after.Spec.NodeName &&
		before.Annotations[podports.RecordKey] == after.Annotations[podports.RecordKey] && podports.HasRequests(before) == podports.HasRequests(after) {
		return
	}
	for _, pod := range [...]*v1.Pod{before, after} {
		if pod != nil && pod.Spec.NodeName != "" && podports.HasPorts(pod) {
			m.touch(pod.Spec.NodeName)
		}
	}
}

func (m *Monitor) touch(node string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stale.Insert(node)
}

// Run reports until ctx ends. It starts once the informers have synced, which
// with delayCacheUntilActive they do only in the leader.
func (m *Monitor) Run(ctx context.Context) {
	if cache.WaitForCacheSync(ctx.Done(), m.synced...) {
		// The first report waits too, so that it does not slow the first binds.
		_ = wait.PollUntilContextCancel(ctx, period, false, func(ctx context.Context) (bool, error) {
			m.Report(ctx)
			return false, nil
		})
	}
}

// Report makes one report. It must not be called while Run is running.
func (m *Monitor) Report(ctx context.Context) {
	m.mu.Lock()
	stale, profiles := m.stale, m.profiles
	m.stale = sets.New[string]()
	m.mu.Unlock()

	for name := range stale {
		last := m.surveys[name]
		if node, err := m.nodes.Get(name); err == nil {
			m.surveys[name] = m.survey(node, last)
		} else {
			delete(m.surveys, name)
		}
		for _, t := range m.tallies {
			t.add(last, -1)
			t.add(m.surveys[name], +1)
		}
	}
	var clashing, unreadable, unassigned, misaddressed int
	for _, s := range m.surveys {
		clashing += len(s.clashing)
		unreadable += len(s.unreadable)
		unassigned += len(s.unassigned)
		misaddressed += len(s.misaddressed)
	}
	metrics.Clashes.Set(float64(clashing))
	metrics.UnreadableRecords.Set(float64(unreadable))
	metrics.UnassignedPods.Set(float64(unassigned))
	metrics.StaleAddresses.Set(float64(misaddressed))

	statusWritten := false
	for _, profile := range profiles {
		profile.Waiting.report(profile.Name, m.pods, m.surveys)
		table := profile.Pools()
		reportSource(profile)
		if t := m.tallies[profile.Name]; t == nil || t.table != table {
			m.tallies[profile.Name] = newTally(table, m.surveys)
		}
		usage := m.tallies[profile.Name].byPool()
		m.reportPools(profile, usage)
		if profile.Live != nil && !statusWritten {
			writeStatus(ctx, profile.Live, table, usage)
			statusWritten = true
		}
	}
}
