package kernel

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
)

// This file encodes and decodes the elements of the sets that family.sets declares.

// fieldSize is what a protocol or a port is padded to in a key or a value.
const fieldSize = 4

// protocolNumbers is indexed as podports.Protocols.Has is.
var protocolNumbers = [podports.NumProtocols]uint8{unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_SCTP}

func encodeProtocolAndPort(protocol podports.Protocols, port uint16) []byte {
	data := make([]byte, 2*fieldSize)
	for i, number := range protocolNumbers {
		if protocol.Has(i) {
			data[0] = number
		}
	}
	binary.BigEndian.PutUint16(data[fieldSize:], port)
	return data
}

// decodeProtocolAndPort returns no protocol for one that the agent never writes.
func decodeProtocolAndPort(data []byte) (protocol podports.Protocols, port uint16) {
	if i := slices.Index(protocolNumbers[:], data[0]); i >= 0 {
		protocol = 1 << i
	}
	return protocol, binary.BigEndian.Uint16(data[fieldSize:])
}

func encodeTarget(target netip.AddrPort) []byte {
	return append(binary.BigEndian.AppendUint16(target.Addr().AsSlice(), target.Port()), 0, 0)
}

func decodeTarget(data []byte) netip.AddrPort {
	end := len(data) - fieldSize
	address, _ := netip.AddrFromSlice(data[:end])
	return netip.AddrPortFrom(address, binary.BigEndian.Uint16(data[end:]))
}

func encodeHairpin(address netip.Addr) []byte { return slices.Repeat(address.AsSlice(), 2) }

// decodeHairpin returns false for two different addresses, which the agent never writes.
func decodeHairpin(data []byte) (netip.Addr, bool) {
	half := len(data) / 2
	address, _ := netip.AddrFromSlice(data[:half])
	return address, slices.Equal(data[:half], data[half:])
}

func encodeService(service plan.ServicePort) []byte {
	return append(service.Address.Addr().AsSlice(), encodeProtocolAndPort(service.Protocol, service.Address.Port())...)
}

func decodeService(data []byte) plan.ServicePort {
	end := len(data) - 2*fieldSize
	address, _ := netip.AddrFromSlice(data[:end])
	protocol, port := decodeProtocolAndPort(data[end:])
	return plan.ServicePort{Protocol: protocol, Address: netip.AddrPortFrom(address, port)}
}
