package podports

import (
	"encoding/json"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// Protocols is a set of transport protocols.
type Protocols uint8

// The protocols that a host port can have.
const (
	TCP Protocols = 1 << iota
	UDP
	SCTP

	// AllProtocols is every protocol at once.
	AllProtocols = TCP | UDP | SCTP
	// NumProtocols is the number of protocols. Protocol i is 1<<i.
	NumProtocols = 3
)

var protocolNames = [NumProtocols]v1.Protocol{v1.ProtocolTCP, v1.ProtocolUDP, v1.ProtocolSCTP}

// ProtocolOf converts the API's name of a protocol. An empty name is TCP, and
// an unknown one is the empty set.
func ProtocolOf(name v1.Protocol) Protocols {
	if name == "" {
		return TCP
	}
	for i, known := range protocolNames {
		if name == known {
			return 1 << i
		}
	}
	return 0
}

// Has reports whether p includes protocol i, counted from 0 below NumProtocols.
func (p Protocols) Has(i int) bool { return p&(1<<i) != 0 }

// Names returns the API's names of the protocols in p.
func (p Protocols) Names() []v1.Protocol {
	var names []v1.Protocol
	for i, name := range protocolNames {
		if p.Has(i) {
			names = append(names, name)
		}
	}
	return names
}

// String returns the names joined by "+", such as "TCP+UDP".
func (p Protocols) String() string {
	var names []string
	for _, name := range p.Names() {
		names = append(names, string(name))
	}
	return strings.Join(names, "+")
}

// MarshalJSON writes a list of names.
func (p Protocols) MarshalJSON() ([]byte, error) { return json.Marshal(p.Names()) }

// UnmarshalJSON reads a list of names.
func (p *Protocols) UnmarshalJSON(data []byte) error {
	var names []v1.Protocol
	if err := json.Unmarshal(data, &names); err != nil {
		return err
	}
	*p = 0
	for _, name := range names {
		one := ProtocolOf(name)
		if one == 0 || name == "" {
			return fmt.Errorf("unknown protocol %q", name)
		}
		*p |= one
	}
	return nil
}
