package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// Sockets reads which ports the node's own processes use. It needs no capability.
type Sockets struct{}

// Listeners returns the ports of listening TCP and SCTP sockets and of
// unconnected UDP sockets. The families are merged, because a wildcard IPv6
// socket also serves IPv4.
func (Sockets) Listeners() (plan.Listeners, error) {
	var listeners plan.Listeners
	for i, protocol := range protocolNumbers {
		var ports []portset.Range
		for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
			found, err := listeningPorts(family, protocol)
			// A kernel without SCTP has no such sockets.
			if err != nil && (protocol != unix.IPPROTO_SCTP || !errors.Is(err, unix.ENOENT)) {
				return listeners, fmt.Errorf("listing %s sockets, which needs the kernel's sock_diag modules: %w", podports.Protocols(1<<i), err)
			}
			ports = append(ports, found...)
		}
		listeners[i] = portset.New(ports...)
	}
	return listeners, nil
}

// listeningPorts has the kernel filter by state. netlink.SocketDiagTCP would copy
// out every connection of the node, and each new forward would wait for that.
func listeningPorts(family, protocol uint8) ([]portset.Range, error) {
	// The layouts of inet_diag_req_v2 and inet_diag_msg, in sock_diag(7).
	const requestSize, statesOffset, portOffset = 56, 4, 4
	state := netlink.TCP_LISTEN
	if protocol == unix.IPPROTO_UDP {
		state = netlink.TCP_CLOSE
	}
	query := make([]byte, requestSize)
	query[0], query[1] = family, protocol
	binary.NativeEndian.PutUint32(query[statesOffset:], 1<<state)

	request := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
	request.AddRawData(query)
	var ports []portset.Range
	err := request.ExecuteIter(unix.NETLINK_SOCK_DIAG, nl.SOCK_DIAG_BY_FAMILY, func(socket []byte) bool {
		if port := binary.BigEndian.Uint16(socket[portOffset:]); port != 0 {
			ports = append(ports, portset.Range{First: port, Last: port})
		}
		return true
	})
	return ports, err
}

// Ephemeral returns the ports that the kernel picks for outgoing traffic.
func (Sockets) Ephemeral() (portset.Set, error) {
	bounds, err := readPorts("/proc/sys/net/ipv4/ip_local_port_range")
	if err != nil {
		return portset.Set{}, err
	}
	reserved, err := readPorts("/proc/sys/net/ipv4/ip_local_reserved_ports")
	return bounds.Subtract(reserved), err
}

// readPorts reads a list of ranges, or one range as two fields.
func readPorts(path string) (portset.Set, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return portset.Set{}, err
	}
	ports, err := portset.Parse(strings.Join(strings.Fields(string(data)), "-"))
	if err != nil {
		return ports, fmt.Errorf("%s: %w", path, err)
	}
	return ports, nil
}
