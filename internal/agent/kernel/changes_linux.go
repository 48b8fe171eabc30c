package kernel

import (
	"iter"
	"net/netip"

	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
)

// contents is the changing part of the table.
type contents struct {
	forwards plan.Forwards
	hairpins sets.Set[netip.Addr]
	services sets.Set[plan.ServicePort]
}

func contentsFor(forwards plan.Forwards, services []plan.ServicePort) contents {
	c := contents{forwards, sets.New[netip.Addr](), sets.New(services...)}
	for _, forward := range forwards {
		c.hairpins.Insert(forward.Target.Addr())
	}
	return c
}

// port is the key of a map element: a host port in one protocol and one family.
type port struct {
	number   uint16
	protocol podports.Protocols
	ipv6     bool
}

type targets map[port]netip.AddrPort

func targetsOf(forwards plan.Forwards) targets {
	t := targets{}
	for _, f := range forwards {
		for number := int(f.Ports.First); number <= int(f.Ports.Last); number++ {
			t[port{uint16(number), f.Protocol, f.Target.Addr().Is6()}] = f.TargetOf(number)
		}
	}
	return t
}

// changes has the elements that differ between two contents, and no others.
type changes struct {
	before, after            targets
	oldHairpins, newHairpins sets.Set[netip.Addr]
	oldServices, newServices sets.Set[plan.ServicePort]
}

func (c contents) changesTo(want contents) changes {
	before, after := targetsOf(c.forwards.Without(want.forwards)), targetsOf(want.forwards.Without(c.forwards))
	for port, target := range before {
		if after[port] == target {
			delete(before, port)
			delete(after, port)
		}
	}
	return changes{
		before, after,
		c.hairpins.Difference(want.hairpins), want.hairpins.Difference(c.hairpins),
		c.services.Difference(want.services), want.services.Difference(c.services),
	}
}

func (c changes) isEmpty() bool {
	return len(c.before)+len(c.after)+len(c.oldHairpins)+len(c.newHairpins)+len(c.oldServices)+len(c.newServices) == 0
}

// edit removes an element, adds one, or does both to give a key a new value.
type edit struct {
	set         string
	key, value  []byte
	remove, add bool
}

// edits yields the changes in an order that is safe to stop at any point: a port
// is never forwarded without the hairpin and the Services that go with it.
func (c changes) edits() iter.Seq[edit] {
	return func(yield func(edit) bool) {
		if !setEdits(c.newHairpins, c.newServices, true, yield) {
			return
		}
		for port, target := range c.after {
			_, replaces := c.before[port]
			key := encodeProtocolAndPort(port.protocol, port.number)
			if !yield(edit{set: familyOf(target.Addr()).ports, key: key, value: encodeTarget(target), remove: replaces, add: true}) {
				return
			}
		}
		for port, target := range c.before {
			_, replaced := c.after[port]
			if !replaced && !yield(edit{set: familyOf(target.Addr()).ports, key: encodeProtocolAndPort(port.protocol, port.number), remove: true}) {
				return
			}
		}
		setEdits(c.oldHairpins, c.oldServices, false, yield)
	}
}

// setEdits yields the addition or the removal of each element, and returns false if yield does.
func setEdits(hairpins sets.Set[netip.Addr], services sets.Set[plan.ServicePort], add bool, yield func(edit) bool) bool {
	for address := range hairpins {
		if !yield(edit{set: familyOf(address).hairpins, key: encodeHairpin(address), remove: !add, add: add}) {
			return false
		}
	}
	for service := range services {
		if !yield(edit{set: familyOf(service.Address.Addr()).services, key: encodeService(service), remove: !add, add: add}) {
			return false
		}
	}
	return true
}
