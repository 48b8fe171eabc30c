package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/agent/plan"
)

// A probe gets no answer in netfilter if the reply bypasses it, but also if a NetworkPolicy or the pod drops the probe.
// Two counters tell these apart, one on each side of the place where a network plugin's BPF program runs:
//
//	pod ─▶ the interface counts ─▶ tc and tcx programs ─▶ an ingress chain counts ─▶ prerouting
//
// Nothing more direct is open to NET_ADMIN. A packet socket needs NET_RAW, and a redirected packet skips netfilter's egress hook.
// The table with those chains exists only during the test.
var countingTable = &nftables.Table{Family: nftables.TableFamilyNetdev, Name: "hostports-probe"}

const (
	// A pod replies if this many probes are each followed by a packet, after a moment without any, and no probe by none.
	// For traffic that has nothing to do with the probes, each such hit is less likely than a miss.
	hitsNeeded = 16
	// noisyLimit ends the test of a pod that sends too much to tell.
	noisyLimit = 16
	moment     = 500 * time.Microsecond

	burst       = 8
	linksAtOnce = 8
)

// Bypassing takes probes that Probe has not returned. It returns those to which the pod replies
// all the same, in a way that NAT cannot translate. It may return some with an error.
func (*Kernel) Bypassing(probes []plan.Probe) (sets.Set[plan.Probe], error) {
	replies, readErr := readReplies(untrackedSet)
	untracked := sets.New[plan.Probe]()
	for r := range replies {
		for _, probe := range probes {
			if probe.Pod.Addr() == r.pod && probe.Client == r.client.Addr() {
				untracked.Insert(probe)
			}
		}
	}
	diverted, err := divertedAmong(slices.DeleteFunc(slices.Clone(probes), untracked.Has))
	return untracked.Union(diverted), errors.Join(readErr, err)
}

// divertedAmong returns those of the probes whose replies a program on the pod's interface takes before netfilter can see them.
// It returns only the first such probe for each pod.
func divertedAmong(probes []plan.Probe) (sets.Set[plan.Probe], error) {
	addresses := sets.New[netip.Addr]()
	for _, probe := range probes {
		addresses.Insert(probe.Pod.Addr())
	}
	links, err := findLinks(addresses)
	if err != nil {
		return nil, fmt.Errorf("finding the pods' interfaces: %w", err)
	}
	candidates := map[podLink][]plan.Probe{}
	for _, probe := range probes {
		if index, found := links[probe.Pod.Addr()]; found {
			candidates[podLink(index)] = append(candidates[podLink(index)], probe)
		}
	}
	replying, err := passing(candidates, podLink.replies)
	if len(replying) == 0 {
		return nil, err
	}
	if err := withSession(func(s *session) error { return s.startCounting(replying) }); err != nil {
		return nil, fmt.Errorf("writing the nftables table that counts pods' packets: %w", err)
	}
	diverted, divertedErr := passing(replying, podLink.diverts)
	bypassing := sets.New[plan.Probe]()
	for _, probes := range diverted {
		bypassing.Insert(probes...)
	}
	return bypassing, errors.Join(err, divertedErr, deleteTable(countingTable))
}

// podLink is the index of the node's end of a pod's interface.
type podLink int

// passing returns the first probe for each pod that passes the test. The probes on one interface take turns.
func passing(probes map[podLink][]plan.Probe, test func(podLink, plan.Probe) (bool, error)) (map[podLink][]plan.Probe, error) {
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(linksAtOnce)
	all := map[podLink][]plan.Probe{}
	for link, candidates := range probes {
		group.Go(func() error {
			var passed []plan.Probe
			for _, probe := range candidates {
				if slices.ContainsFunc(passed, func(p plan.Probe) bool { return p.Pod == probe.Pod }) {
					continue
				}
				if passes, err := test(link, probe); err != nil {
					return fmt.Errorf("probing %s: %w", probe.Pod, err)
				} else if passes {
					passed = append(passed, probe)
				}
			}
			mutex.Lock()
			defer mutex.Unlock()
			if len(passed) > 0 {
				all[link] = passed
			}
			return nil
		})
	}
	err := group.Wait()
	return all, err
}

// replies reports whether the pod sends a packet for each probe. A silent pod costs one probe.
func (l podLink) replies(probe plan.Probe) (bool, error) {
	hits := 0
	for noisy := 0; hits < hitsNeeded && noisy < noisyLimit; {
		window := moment + rand.N(2*moment) // so that no steady stream keeps time with it
		before, err := l.receivedAfter(probe, 0, window)
		if err != nil {
			return false, err
		}
		if after, err := l.receivedAfter(probe, 1, window); err != nil || after == 0 {
			return false, err
		}
		if before == 0 {
			hits++
		} else {
			noisy++
		}
	}
	return hits == hitsNeeded, nil
}

// diverts reports whether most replies to a burst of probes never reach netfilter. The chain counts
// for longer than the interface does, so other packets can hide a diversion, and cannot feign one.
func (l podLink) diverts(probe plan.Probe) (bool, error) {
	start, startErr := l.passedOn()
	received, err := l.receivedAfter(probe, burst, 2*moment)
	time.Sleep(2 * moment)
	end, endErr := l.passedOn()
	err = errors.Join(startErr, err, endErr)
	return err == nil && received > end-start+burst/2, err
}

// receivedAfter sends a probe so many times, and returns the number of packets that the pod sends until the window ends.
func (l podLink) receivedAfter(probe plan.Probe, times int, window time.Duration) (uint64, error) {
	var sockets []probeSocket
	for range times {
		socket, _, err := openAs(probe.Client)
		if err != nil {
			return 0, err
		}
		defer socket.close()
		sockets = append(sockets, socket)
	}
	before, err := netlink.LinkByIndex(int(l))
	if err != nil {
		return 0, err
	}
	for _, socket := range sockets {
		socket.send(probe.Pod)
	}
	time.Sleep(window)
	after, err := netlink.LinkByIndex(int(l))
	if err != nil {
		return 0, err
	}
	return after.Attrs().Statistics.RxPackets - before.Attrs().Statistics.RxPackets, nil
}

func (l podLink) chainName() string { return fmt.Sprint("interface", int(l)) }

func (s *session) startCounting(links map[podLink][]plan.Probe) error {
	s.AddTable(countingTable) // so that deleting it cannot fail
	s.DelTable(countingTable)
	s.AddTable(countingTable)
	w := &ruleWriter{conn: s.Conn}
	for l := range links {
		link, err := netlink.LinkByIndex(int(l))
		if err != nil {
			return err
		}
		w.add(s.AddChain(&nftables.Chain{
			Table: countingTable, Name: l.chainName(), Type: nftables.ChainTypeFilter, Device: link.Attrs().Name,
			Hooknum: nftables.ChainHookIngress, Priority: nftables.ChainPriorityFirst, Policy: new(nftables.ChainPolicyAccept),
		}), "what the interface's programs pass on", []expr.Any{&expr.Counter{}})
	}
	return s.commit()
}

// passedOn reads the counter of the interface's chain.
func (l podLink) passedOn() (uint64, error) {
	var packets []byte
	err := query(countingTable.Family, unix.NFT_MSG_GETRULE, unix.NLM_F_DUMP, func(rule []byte) {
		counter := attribute(attribute(attribute(rule, unix.NFTA_RULE_EXPRESSIONS), unix.NFTA_LIST_ELEM), unix.NFTA_EXPR_DATA)
		packets = slices.Clone(attribute(counter, unix.NFTA_COUNTER_PACKETS))
	}, name(unix.NFTA_RULE_TABLE, countingTable.Name), name(unix.NFTA_RULE_CHAIN, l.chainName()))
	if len(packets) != 8 {
		return 0, errors.Join(errors.New("the counter is gone"), err)
	}
	return binary.BigEndian.Uint64(packets), err
}
