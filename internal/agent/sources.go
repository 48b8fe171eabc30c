package agent

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/kube/informer"
)

// translateSources puts the symmetric ports into effect.
func (a *Agent) translateSources(logger klog.Logger, want plan.Translation, audit bool) error {
	if a.Sources == nil {
		return nil
	}
	known := a.PodNetworks
	if len(known) == 0 && len(want.Forwards) > 0 {
		var listed bool
		// Rules made without the list would count a whole private network as pods. Those of the last agent are better.
		if known, listed = a.networks.list(); !listed {
			a.sourcesState = plan.SourcesPending
			return nil
		}
	}
	want.PodNetworks = plan.PodNetworks(known, want.Forwards)
	repaired, deleted, err := a.Sources.Translate(want, audit)
	if repaired {
		logger.Info("Something else changed the nftables table of symmetric ports; repairing it")
		a.metrics.repairs.Inc()
	}
	a.metrics.deletedFlows.Add(float64(deleted))
	a.sourcesState = plan.SourcesWorking
	if err != nil {
		a.sourcesState = plan.SourcesFailing
	}
	// That concerns only the pods with symmetric ports, and must not cost the node its label.
	if errors.Is(err, plan.ErrNoSourceAddress) {
		logger.Error(err, "Could not translate the symmetric ports", "addresses", want.Addresses)
		return nil
	}
	return err
}

// podNetworks follows the podCIDRs of all nodes. That is a costly watch on a large
// cluster, so it starts only when this node first has a symmetric port.
type podNetworks struct {
	nodes  cache.Store
	start  func()
	listed atomic.Bool
}

func newPodNetworks(ctx context.Context, client typedv1.CoreV1Interface, workers *sync.WaitGroup, changed func()) *podNetworks {
	p := &podNetworks{}
	nodes, watch := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.RESTClient(), "nodes", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &v1.Node{},
		Transform: informer.Transform(func(node *v1.Node) *v1.Node {
			return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion}, Spec: v1.NodeSpec{PodCIDRs: node.Spec.PodCIDRs}}
		}),
		Handler: informer.AfterFirstList(informer.OnChange(func(before, after *v1.Node) {
			if before == nil || after == nil || !slices.Equal(before.Spec.PodCIDRs, after.Spec.PodCIDRs) {
				changed()
			}
		})),
	})
	p.nodes, p.start = nodes, sync.OnceFunc(func() {
		workers.Go(func() { watch.RunWithContext(ctx) })
		workers.Go(func() {
			p.listed.Store(cache.WaitFor(ctx, "nodes", watch.HasSyncedChecker()))
			changed()
		})
	})
	return p
}

// list returns false until the nodes have been listed.
func (p *podNetworks) list() (networks []netip.Prefix, listed bool) {
	p.start()
	if !p.listed.Load() {
		return nil, false
	}
	for _, node := range informer.Typed[v1.Node](p.nodes.List()) {
		for _, cidr := range node.Spec.PodCIDRs {
			if prefix, err := netip.ParsePrefix(cidr); err == nil {
				networks = append(networks, prefix.Masked())
			}
		}
	}
	return networks, true
}
