package plan

import (
	"net/netip"

	"hostports.dev/scheduler/pkg/podports"
)

// ServicePort is one port of a Service, on one of its addresses.
type ServicePort struct {
	Protocol podports.Protocols
	Address  netip.AddrPort
}
