// Package client is the typed client for the hostports.dev API group.
package client

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Pools reads and writes HostPortPool objects.
type Pools = gentype.ClientWithList[*v1alpha1.HostPortPool, *v1alpha1.HostPortPoolList]

// Summaries reads and writes the HostPortPoolSummary.
type Summaries = gentype.Client[*v1alpha1.HostPortPoolSummary]

// Claims reads and writes the HostPortClaim objects of one namespace, or lists those of all.
type Claims = gentype.ClientWithList[*v1alpha1.HostPortClaim, *v1alpha1.HostPortClaimList]

// NewClaims returns a function that gives the client for a namespace's claims.
func NewClaims(config *rest.Config) (func(namespace string) *Claims, error) {
	client, codec, err := connect(config)
	return func(namespace string) *Claims {
		return gentype.NewClientWithList(v1alpha1.HostPortClaims.Resource, client, codec, namespace,
			func() *v1alpha1.HostPortClaim { return &v1alpha1.HostPortClaim{} },
			func() *v1alpha1.HostPortClaimList { return &v1alpha1.HostPortClaimList{} })
	}, err
}

// NewPools returns a client for pools.
func NewPools(config *rest.Config) (*Pools, error) {
	client, codec, err := connect(config)
	if err != nil {
		return nil, err
	}
	return gentype.NewClientWithList(v1alpha1.HostPortPools.Resource, client, codec, "",
		func() *v1alpha1.HostPortPool { return &v1alpha1.HostPortPool{} },
		func() *v1alpha1.HostPortPoolList { return &v1alpha1.HostPortPoolList{} }), nil
}

// NewSummaries returns a client for the summary.
func NewSummaries(config *rest.Config) (*Summaries, error) {
	client, codec, err := connect(config)
	if err != nil {
		return nil, err
	}
	return gentype.NewClient(v1alpha1.HostPortPoolSummaries.Resource, client, codec, "",
		func() *v1alpha1.HostPortPoolSummary { return &v1alpha1.HostPortPoolSummary{} }), nil
}

// connect returns a client that speaks JSON whatever config prefers, since
// custom resources are not served as protobuf.
func connect(config *rest.Config) (rest.Interface, runtime.ParameterCodec, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.SchemeGroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(rest.AddUserAgent(config, "pools"))
	return client, runtime.NewParameterCodec(scheme), err
}
