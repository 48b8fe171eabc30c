package kernel

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
)

// This table watches for the replies to probes. It copies each from the set "expected" to the set "seen", and drops it.
// A reply that skips connection tracking goes to the set "untracked" instead, because NAT could not translate it.
// Its chain comes after NAT, because a network plugin may masquerade a probe as it would a client.
var (
	probeTable = &nftables.Table{Family: nftables.TableFamilyINet, Name: "hostports-probe"}
	probeChain = &nftables.Chain{
		Table: probeTable, Name: "prerouting", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookPrerouting,
		Priority: &afterNAT, Policy: new(nftables.ChainPolicyAccept),
	}
)

const (
	expectedSet, seenSet, untrackedSet = "expected", "seen", "untracked"
	// replyLife is longer than Linux repeats a SYN-ACK, so that none goes on to a client whose name a
	// probe has used. It also outlasts a restart of the agent, which then probes in the same names.
	replyLife = 3 * time.Minute
	// ownReplyLife is for a probe from the node's own address, whose port a real connection may use next.
	ownReplyLife = time.Second
	// untrackedLife is short, so that an entry does not count against the next pod that has the address.
	untrackedLife = 3 * time.Second
)

// reply is the key of the sets: a pod's address, and the client's address and port.
type reply struct {
	pod    netip.Addr
	client netip.AddrPort
}

func (r reply) encode() []byte { return append(r.pod.AsSlice(), encodeTarget(r.client)...) }

func decodeReply(key []byte) reply {
	size := (len(key) - fieldSize) / 2
	pod, _ := netip.AddrFromSlice(key[:size])
	return reply{pod, decodeTarget(key[size:])}
}

func (f *family) replySet(name string) *nftables.Set {
	return &nftables.Set{
		Table: probeTable, Name: name + f.suffix(), HasTimeout: true, Timeout: replyLife, Dynamic: name != expectedSet, Size: 1<<16 - 1,
		KeyType: nftables.MustConcatSetType(f.addressType, f.addressType, nftables.TypeInetService),
	}
}

// writeProbeRules replaces the rules and keeps the elements.
//
// A reply that has bypassed netfilter leaves the node, and a router may send it back. So one
// counts only if it arrives from the pod's side, or at least not from the client's.
func writeProbeRules(s *session) error {
	s.AddTable(probeTable)
	s.FlushTable(probeTable)
	s.AddChain(probeChain)
	w, noInterface := &ruleWriter{conn: s.Conn}, make([]byte, 4)
	for _, f := range families {
		expected, seen, untracked, size := f.replySet(expectedSet), f.replySet(seenSet), f.replySet(untrackedSet), f.addressType.Bytes
		untracked.Timeout = untrackedLife
		w.addSet(expected)
		w.addSet(seen)
		w.addSet(untracked)
		key := []expr.Any{f.loadSource(), f.loadDestination(size, size), loadDestinationPort(2 * size)}
		isExpected := slices.Concat(f.match(), isProtocol(unix.IPPROTO_TCP), key, []expr.Any{&expr.Lookup{SourceRegister: register(0), SetName: expected.Name}})
		noteIn := func(set *nftables.Set) []expr.Any {
			return slices.Concat(key, []expr.Any{&expr.Dynset{SrcRegKey: register(0), SetName: set.Name, Operation: unix.NFT_DYNSET_OP_ADD}})
		}
		note, drop := noteIn(seen), []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}}
		w.add(probeChain, "a reply that is not tracked, "+f.name, isExpected, []expr.Any{
			&expr.Ct{Register: register(0), Key: expr.CtKeySTATE}, equals(binaryutil.NativeEndian.PutUint32(expr.CtStateBitUNTRACKED)),
		}, noteIn(untracked), drop)
		w.add(probeChain, "a reply from the pod's side, "+f.name, isExpected, []expr.Any{
			&expr.Fib{Register: register(0), FlagSADDR: true, FlagIIF: true, ResultOIF: true},
			&expr.Cmp{Register: register(0), Op: expr.CmpOpNeq, Data: noInterface},
		}, note)
		w.add(probeChain, "a reply that is not from the client's side, "+f.name, isExpected, []expr.Any{
			&expr.Fib{Register: register(0), FlagDADDR: true, FlagIIF: true, ResultOIF: true}, equals(noInterface),
		}, note)
		w.add(probeChain, "no client waits for it, "+f.name, isExpected, drop)
	}
	if w.err != nil {
		return w.err
	}
	return s.commit()
}

// expect tells the rules which replies to look for, and for how long.
func (s *session) expect(replies []reply, life time.Duration) error {
	for _, f := range families {
		var elements []nftables.SetElement
		for _, r := range replies {
			if familyOf(r.pod) == f {
				elements = append(elements, nftables.SetElement{Key: r.encode(), Timeout: life})
			}
		}
		if err := s.addInGroups(f.replySet(expectedSet), elements); err != nil {
			return err
		}
	}
	return s.commit()
}

// readReplies returns nothing if there is no table.
func readReplies(set string) (replies sets.Set[reply], err error) {
	replies = sets.New[reply]()
	for _, f := range families {
		if readErr := readElements(probeTable, set+f.suffix(), func(key, _ []byte) { replies.Insert(decodeReply(key)) }); !errors.Is(readErr, unix.ENOENT) {
			err = errors.Join(err, readErr)
		}
	}
	return replies, err
}

// deleteTable does nothing if there is no such table.
func deleteTable(table *nftables.Table) error {
	if found, err := readRulesOf(table); err != nil || len(found) == 0 {
		return err
	}
	return withSession(func(s *session) error {
		s.DelTable(table)
		return s.commit()
	})
}
