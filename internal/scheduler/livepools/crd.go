package livepools

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// discoveryLag is the time that an API server is given to show a CRD's deletion in discovery.
const discoveryLag = 2 * time.Second

var crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// crdReader finds out whether the HostPortPool CRD is being deleted.
type crdReader struct {
	crds      metadata.Interface
	discovery rest.Interface
}

func newCRDReader(config *rest.Config) (*crdReader, error) {
	crds, crdErr := metadata.NewForConfig(config)
	served, discoveryErr := discovery.NewDiscoveryClientForConfig(config)
	return &crdReader{crds, served.RESTClient()}, errors.Join(crdErr, discoveryErr)
}

// check returns pools.ErrNoCRD if the CRD is gone or going, and otherwise its UID if
// that can be read. justDeleted says that a pool has just been deleted.
//
// A CRD gets its deletionTimestamp before any of its objects is deleted, so reading
// it after the objects gives an exact answer.
func (r *crdReader) check(ctx context.Context, justDeleted bool) (types.UID, error) {
	crd, err := r.crds.Resource(crdResource).Get(ctx, v1alpha1.HostPortPools.GroupResource().String(), metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err):
		return "", r.checkDiscovery(ctx, justDeleted)
	case apierrors.IsNotFound(err), err == nil && crd.DeletionTimestamp != nil:
		return "", pools.ErrNoCRD
	case err != nil:
		return "", err
	}
	return crd.UID, nil
}

// checkDiscovery is for a scheduler that may not read the CRD, as under the role of
// an earlier release. Anyone may read discovery, which drops the verb "create" while
// a CRD's objects are being deleted, and the whole resource afterwards.
func (r *crdReader) checkDiscovery(ctx context.Context, justDeleted bool) error {
	if justDeleted {
		select {
		case <-time.After(discoveryLag):
		case <-ctx.Done():
		}
	}
	var served metav1.APIResourceList
	err := r.discovery.Get().AbsPath("/apis", v1alpha1.SchemeGroupVersion.String()).Do(ctx).Into(&served)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if !slices.ContainsFunc(served.APIResources, func(resource metav1.APIResource) bool {
		return resource.Name == v1alpha1.HostPortPools.Resource && slices.Contains(resource.Verbs, "create")
	}) {
		return pools.ErrNoCRD
	}
	return nil
}
