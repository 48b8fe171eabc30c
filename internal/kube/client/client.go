// Package client is the typed client for the hostports.dev API group, for the programs that do without controller-runtime.
package client

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Client reaches the group's resources.
type Client struct {
	rest  rest.Interface
	codec runtime.ParameterCodec
}

// New returns a client that speaks JSON whatever config prefers, since custom resources are not served as protobuf.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.SchemeGroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(rest.AddUserAgent(config, "hostports"))
	return &Client{client, runtime.NewParameterCodec(scheme)}, err
}

// Pools reads and writes HostPortPool objects.
func (c *Client) Pools() *gentype.ClientWithList[*v1alpha1.HostPortPool, *v1alpha1.HostPortPoolList] {
	return gentype.NewClientWithList(v1alpha1.HostPortPools.Resource, c.rest, c.codec, "", empty[v1alpha1.HostPortPool], empty[v1alpha1.HostPortPoolList])
}

// Claims reads and writes the HostPortClaim objects of one namespace, or lists those of all.
func (c *Client) Claims(namespace string) *gentype.ClientWithList[*v1alpha1.HostPortClaim, *v1alpha1.HostPortClaimList] {
	return gentype.NewClientWithList(v1alpha1.HostPortClaims.Resource, c.rest, c.codec, namespace, empty[v1alpha1.HostPortClaim], empty[v1alpha1.HostPortClaimList])
}

// Leaders reads and writes the HostPortLeader objects of one namespace.
func (c *Client) Leaders(namespace string) *gentype.Client[*v1alpha1.HostPortLeader] {
	return gentype.NewClient(v1alpha1.HostPortLeaders.Resource, c.rest, c.codec, namespace, empty[v1alpha1.HostPortLeader])
}

func empty[T any]() *T { return new(T) }
