// Package capacity owns the extended resources in nodes' status, by which quotas and autoscalers count ports.
//
// A kubelet that restarts admits its pods again, and kills those over a capacity that is present, even
// at zero. It ignores one that is absent. So a resource is either absent, or at least what the node's pods request.
package capacity

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const (
	workers = 8
	// policyLag is how long after the controller's start the mutating policy may still have counted a pod's ports.
	policyLag = time.Minute
)

// Options are the loop's dependencies and settings.
type Options struct {
	Client  typedv1.NodesGetter
	Pools   *client.Pools
	Pods    view.Cache[view.Pod]
	Nodes   view.Cache[view.Node]
	Metrics loop.Metrics
	// Args are the scheduler's, defaulted and valid.
	Args *config.HostPortsArgs
	// Enabled is false if only those resources are wanted that a waiting pod still requests.
	Enabled bool
}

// Controller keeps the nodes' resources up to date.
type Controller struct {
	Options
	objects view.Cache[v1alpha1.HostPortPool]
	nodes   *loop.Loop[string]
	table   atomic.Pointer[pools.Table]
	started time.Time

	mu sync.Mutex
	// awaited counts, for each resource, the unbound pods that request it.
	awaited map[v1.ResourceName]int
}

// New returns a controller that has not started.
func New(o Options) (*Controller, error) {
	c := &Controller{Options: o, started: time.Now(), awaited: map[v1.ResourceName]int{}}
	c.nodes = loop.New("capacity", o.Metrics, c.sync)
	c.objects = view.NewCache(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return o.Pools.List(ctx, options)
		},
		WatchFuncWithContext: o.Pools.Watch,
	}, func(pool *v1alpha1.HostPortPool) *v1alpha1.HostPortPool { return pool }, nil)
	c.objects.OnError(o.Metrics.CacheFailed)
	o.Metrics.Gauge("advertising_nodes", "Nodes that advertise a pool as an extended resource.", nil, func() int {
		return len(slices.DeleteFunc(c.Nodes.List(), func(node *view.Node) bool { return len(node.Capacity) == 0 }))
	})
	table, err := pools.FromConfig(o.Args.Pools)
	c.table.Store(table)
	return c, err
}

// Synced reports whether the caches have been filled.
func (c *Controller) Synced() bool {
	return c.Pods.HasSynced() && c.Nodes.HasSynced() && (c.Args.PoolSource != config.PoolSourceAPI || c.objects.HasSynced())
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	fromAPI := c.Args.PoolSource == config.PoolSourceAPI
	if fromAPI {
		group.Go(func() { c.objects.Run(ctx) })
	}
	if !view.Await(ctx, c.Synced) {
		return
	}
	if fromAPI {
		c.readPools()
		c.objects.OnChange(func(before, after *v1alpha1.HostPortPool) {
			if before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation {
				c.readPools()
			}
		})
	}
	// Until it has counted every waiting pod, the loop could withdraw a resource that one needs.
	counted := c.Pods.OnChange(c.podChanged)
	c.Nodes.OnChange(func(_, node *view.Node) {
		if node != nil {
			c.nodes.Add(node.Name)
		}
	})
	if view.Await(ctx, counted) {
		c.nodes.Run(ctx, workers)
	}
}

func (c *Controller) readPools() {
	table := pools.FromObjects(c.objects.List(), portset.MustParse(*c.Args.NodePortRange))
	if !reflect.DeepEqual(c.table.Swap(table), table) {
		c.queueAll()
	}
}

func (c *Controller) queueAll() {
	for _, node := range c.Nodes.List() {
		c.nodes.Add(node.Name)
	}
}

func (c *Controller) podChanged(before, after *view.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := false
	// The new state goes in first, so that the count of a pod which still waits does not pass through zero.
	for i, pod := range [...]*view.Pod{after, before} {
		switch {
		case pod == nil || pod.Counted == nil:
		case pod.Node != "":
			c.nodes.Add(pod.Node)
		case pod.CreationTimestamp.After(c.started.Add(policyLag)):
			// With capacity off, its author wrote the resource. That must not be a way to have every node patched.
		default:
			for name := range pod.Counted {
				had := c.awaited[name] > 0
				if c.awaited[name] += 1 - 2*i; c.awaited[name] == 0 {
					delete(c.awaited, name)
				}
				changed = changed || had != (c.awaited[name] > 0)
			}
		}
	}
	if changed && !c.Enabled {
		c.queueAll()
	}
}

// wanted returns what the node should advertise.
func (c *Controller) wanted(node *view.Node) resources.Counts {
	// Listeners come and go, and each change would be a write.
	settings := *node.Config
	settings.Listening = nodeconfig.Ports{}
	empty, counts := allocator.NewNode(&settings, nil), resources.Counts{}
	c.mu.Lock()
	awaited := maps.Clone(c.awaited)
	c.mu.Unlock()
	if !c.Enabled && len(awaited) == 0 {
		return counts
	}
	for _, pool := range c.table.Load().Serving() {
		if ports, offered := empty.Offered(pool); offered && !ports.IsEmpty() {
			for _, name := range resources.Names(pool.Name) {
				if c.Enabled || awaited[name] > 0 {
					counts[name] = int64(ports.Len())
				}
			}
		}
	}
	requested := resources.Counts{}
	for _, pod := range c.Pods.By(view.ByNode, node.Name) {
		for name, count := range pod.Counted {
			requested[name] += count
		}
	}
	for name, size := range counts {
		counts[name] = max(size, requested[name])
	}
	return counts
}

// sync also writes allocatable, which the scheduler reads, so that it need not wait for the kubelet to copy it.
func (c *Controller) sync(ctx context.Context, name string) error {
	node := c.Nodes.Get("", name)
	if node == nil {
		return nil
	}
	wanted := c.wanted(node)
	if maps.Equal(wanted, node.Capacity) && maps.Equal(wanted, node.Allocatable) {
		return nil
	}
	changes := map[v1.ResourceName]*string{}
	for _, had := range []resources.Counts{node.Capacity, node.Allocatable} {
		for name := range had {
			changes[name] = nil
		}
	}
	for name, count := range wanted {
		changes[name] = new(strconv.FormatInt(count, 10))
	}
	patch, err := json.Marshal(map[string]map[string]map[v1.ResourceName]*string{"status": {"capacity": changes, "allocatable": changes}})
	if err != nil {
		return err
	}
	if _, err = c.Client.Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
