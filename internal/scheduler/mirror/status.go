package mirror

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

var (
	// ErrNotListed is the state before the API server has answered.
	ErrNotListed = errors.New("the API server has not listed them yet")
	// ErrNotServed says that the cluster has no such resource.
	ErrNotServed = errors.New("the cluster does not have their CRD")
)

// IsLasting reports whether an error lasts until someone acts. An API server in trouble is no reason to drop what it last said.
func IsLasting(err error) bool { return errors.Is(err, ErrNotServed) || apierrors.IsForbidden(err) }

// Explain returns ErrNotServed if a request has failed because the cluster lacks a CRD, and otherwise the request's error.
// The API server checks the right first, so it also answers Forbidden for a resource that it does not have.
func Explain(err error, client discovery.ServerResourcesInterface, crd schema.GroupVersionResource) error {
	if apierrors.IsForbidden(err) {
		served, discoveryErr := client.ServerResourcesForGroupVersion(crd.GroupVersion().String())
		isOurs := func(r metav1.APIResource) bool { return r.Name == crd.Resource }
		if apierrors.IsNotFound(discoveryErr) || discoveryErr == nil && !slices.ContainsFunc(served.APIResources, isOurs) {
			return ErrNotServed
		}
	}
	if apierrors.IsNotFound(err) {
		return ErrNotServed
	}
	return err
}

// Status says whether a copy can be relied on. A new one says that the cluster has no such objects.
type Status struct {
	what string

	mu  sync.RWMutex
	err error
}

// NewStatus takes a name for the objects, for Err.
func NewStatus(what string) *Status { return &Status{what: what, err: ErrNotServed} }

// Set takes the outcome of a list, or ErrNotListed before the first. It reports whether the objects have just become readable.
func (s *Status) Set(err error) (recovered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.err
	if err == nil || before != nil || IsLasting(err) {
		s.err = err
	}
	return err == nil && before != nil
}

// Err is not nil while there may be objects that the copy lacks.
func (s *Status) Err() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.err == nil || errors.Is(s.err, ErrNotServed) {
		return nil
	}
	return fmt.Errorf("the scheduler cannot read %s: %w", s.what, s.err)
}

// Off reports whether the cluster is known to have no such objects.
func (s *Status) Off() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return errors.Is(s.err, ErrNotServed)
}
