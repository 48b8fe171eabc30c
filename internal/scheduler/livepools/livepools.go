// Package livepools owns the scheduler's side of HostPortPool objects: watching
// them, and writing their status.
package livepools

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/informer"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/pkg/pools"
	"hostports.dev/scheduler/pkg/portset"
)

// Source follows the cluster's HostPortPool objects.
type Source struct {
	client    rest.Interface
	informer  cache.SharedIndexInformer
	nodePorts portset.Set

	mu    sync.Mutex
	table *pools.Table // nil when it has to be worked out again
}

// New adds an informer to the scheduler's factory, so scheduling starts only
// once pools are synced. changed is called after Table has changed.
func New(ctx context.Context, config *rest.Config, factory informers.SharedInformerFactory, nodePorts portset.Set, changed func()) (*Source, error) {
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	resource := v1alpha1.HostPortPools.Resource
	switch err := client.Get().Resource(resource).Param("limit", "1").Do(ctx).Error(); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("poolSource is API, but the cluster has no %s: install the HostPortPool CRD from the chart or manifests/install.yaml, or set poolSource to Config", v1alpha1.HostPortPools.GroupResource())
	case err != nil:
		return nil, fmt.Errorf("poolSource is API, but pools cannot be listed: %w", err)
	}

	objects := factory.InformerFor(&v1alpha1.HostPortPool{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(cache.NewListWatchFromClient(client, resource, "", fields.Everything()), &v1alpha1.HostPortPool{}, 0, nil)
	})
	s := &Source{client: client, informer: objects, nodePorts: nodePorts}
	_, err = objects.AddEventHandler(informer.OnChange(func(before, after *v1alpha1.HostPortPool) {
		if before != nil && after != nil && before.UID == after.UID && before.Generation == after.Generation {
			return
		}
		s.mu.Lock()
		s.table = nil
		s.mu.Unlock()
		changed()
	}))
	return s, err
}

func newClient(config *rest.Config) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.SchemeGroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(rest.AddUserAgent(config, "pools"))
}

// HasSynced reports whether the objects have been listed.
func (s *Source) HasSynced() bool { return s.informer.HasSynced() }

// Objects returns the cached objects. The caller must not change them.
func (s *Source) Objects() []*v1alpha1.HostPortPool {
	var objects []*v1alpha1.HostPortPool
	for _, object := range s.informer.GetStore().List() {
		objects = append(objects, object.(*v1alpha1.HostPortPool))
	}
	return objects
}

// Table returns the pools as they are now. The pointer changes only when they do.
func (s *Source) Table() *pools.Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.table == nil {
		s.table = pools.FromObjects(s.Objects(), s.nodePorts)
	}
	return s.table
}

// WriteStatus replaces the status of a pool.
func (s *Source) WriteStatus(ctx context.Context, name string, status v1alpha1.PoolStatus) error {
	patch, err := json.Marshal(map[string]v1alpha1.PoolStatus{"status": status})
	if err != nil {
		return err
	}
	return s.client.Patch(types.MergePatchType).Resource(v1alpha1.HostPortPools.Resource).Name(name).SubResource("status").Body(patch).Do(ctx).Error()
}
