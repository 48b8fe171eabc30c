package nodeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/text"
)

// AddressTypes returns every type of node address, from the farthest reach to the least.
func AddressTypes() []v1.NodeAddressType {
	return []v1.NodeAddressType{v1.NodeExternalIP, v1.NodeExternalDNS, v1.NodeInternalIP, v1.NodeInternalDNS, v1.NodeHostName}
}

type family uint8

const (
	dnsName family = iota
	ipv4
	ipv6
)

type address struct {
	kind   v1.NodeAddressType
	value  string
	family family
}

func newAddress(kind v1.NodeAddressType, value string) address {
	ip, err := netip.ParseAddr(value)
	switch ip = ip.Unmap(); {
	case err != nil:
		return address{kind, value, dnsName}
	case ip.Is4():
		return address{kind, ip.String(), ipv4}
	}
	return address{kind, ip.WithZone("").String(), ipv6}
}

func (c *Config) readAddresses(node *v1.Node) {
	c.status = node.Status.Addresses
	if override := strings.TrimSpace(node.Annotations[AddressKey]); override != "" {
		c.overridden = true
		c.addresses, c.AddressErr = parseOverride(override)
		return
	}
	for _, a := range node.Status.Addresses {
		if a.Address != "" {
			c.addresses = append(c.addresses, newAddress(a.Type, a.Address))
		}
	}
}

func parseOverride(value string) ([]address, error) {
	var addresses []address
	for part := range strings.SplitSeq(strings.TrimSuffix(value, ","), ",") {
		a := newAddress("", strings.ToLower(strings.TrimSpace(part)))
		// A name of digits and dots alone is a mistyped IPv4 address.
		if a.family == dnsName && (len(validation.IsDNS1123Subdomain(a.value)) > 0 || strings.Trim(a.value, "0123456789.") == "") {
			return nil, fmt.Errorf("%s is neither an IP address nor a DNS name", text.Quote(a.value))
		}
		if slices.ContainsFunc(addresses, func(o address) bool { return o.family == a.family }) {
			return nil, errors.New("two addresses are of one family: give at most one IPv4 address, one IPv6 address and one name")
		}
		addresses = append(addresses, a)
	}
	return addresses, nil
}

// HasAddress reports whether Addresses would find an address.
func (c *Config) HasAddress(preference []v1.NodeAddressType) bool {
	for i := range c.addresses {
		if c.overridden || slices.Contains(preference, c.addresses[i].kind) {
			return true
		}
	}
	return false
}

// Addresses returns the first address that preference finds, overall and in
// each family. The AddressKey annotation outranks the preference.
func (c *Config) Addresses(preference []v1.NodeAddressType) podports.Addresses {
	if c.overridden {
		preference = []v1.NodeAddressType{""}
	}
	var found podports.Addresses
	for _, kind := range preference {
		for _, a := range c.addresses {
			if a.kind != kind {
				continue
			}
			found.Preferred = cmp.Or(found.Preferred, a.value)
			switch a.family {
			case ipv4:
				found.IPv4 = cmp.Or(found.IPv4, a.value)
			case ipv6:
				found.IPv6 = cmp.Or(found.IPv6, a.value)
			}
		}
	}
	return found
}

// Gone returns those of the addresses that the node has neither in its status nor in its AddressKey annotation.
func (c *Config) Gone(told podports.Addresses) (gone []string) {
	for _, value := range [...]string{told.Preferred, told.IPv4, told.IPv6} {
		if value != "" && c.AddressErr == nil && !slices.Contains(gone, value) &&
			!slices.ContainsFunc(c.addresses, func(a address) bool { return a.value == value }) &&
			!slices.ContainsFunc(c.status, func(a v1.NodeAddress) bool { return newAddress(a.Type, a.Address).value == value }) {
			gone = append(gone, value)
		}
	}
	return gone
}
