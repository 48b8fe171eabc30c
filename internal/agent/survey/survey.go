// Package survey finds the path that each forwarded pod's replies take. It decides whom to probe and when,
// and remembers the answers. Package kernel sends the probes.
//
// Only a reply counts as evidence. A pod that stays silent, or whose clients go unanswered, causes more probes and nothing else.
package survey

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/agent/plan"
)

const (
	// Interval is how long an answer counts. A network plugin can change its mode under running pods.
	Interval = time.Minute
	// firstRetry is the pause after a probe that got no answer. It doubles up to Interval.
	firstRetry = 2 * time.Second
	// restFactor keeps the search for suspects, which reads the conntrack table, to a hundredth of the time.
	restFactor = 100
)

// Prober sends packets. Package kernel documents the methods.
type Prober interface {
	Probe([]plan.Probe) (sets.Set[plan.Probe], error)
	Bypassing([]plan.Probe) (sets.Set[plan.Probe], error)
	Unreachable(pods []netip.AddrPort) (sets.Set[netip.AddrPort], error)
	Suspects(plan.Forwards) (map[netip.Addr]netip.Addr, error)
}

// Survey is what is known of one node's pods. It is not safe for concurrent use.
type Survey struct {
	prober Prober
	clock  clock.PassiveClock
	// observe is told the outcome for each address that was probed.
	observe func(plan.Path)

	findings map[netip.Addr]*finding
	// witnesses maps a family's dummy client to a real one whose replies bypass netfilter, although the dummy's do not.
	witnesses    map[netip.Addr]netip.Addr
	nextSuspects time.Time
}

type finding struct {
	plan.Target
	path plan.Path
	// suspect is the last client that was found waiting for an answer, and client one in whose name to probe as well.
	suspect, client netip.Addr
	due             time.Time
	pause           time.Duration
}

// New returns a survey that knows nothing yet.
func New(prober Prober, clock clock.PassiveClock, observe func(plan.Path)) *Survey {
	return &Survey{prober: prober, clock: clock, observe: observe, findings: map[netip.Addr]*finding{}, witnesses: map[netip.Addr]netip.Addr{}}
}

// Paths returns what has been found so far.
func (s *Survey) Paths() plan.Paths {
	paths := plan.Paths{}
	for address, f := range s.findings {
		if f.path != plan.Unknown {
			paths[address] = f.path
		}
	}
	return paths
}

// Update probes the plan's targets that are new or due. If one is silent, and no reply has passed netfilter, it probes the bystanders too.
// An audit also looks for clients that get no answer. After an error, the findings are only less complete.
func (s *Survey) Update(decided plan.Plan, bystanders plan.Targets, audit bool) (err error) {
	targets := decided.Targets()
	s.add(targets)
	if audit && len(targets) > 0 {
		err = s.noteSuspects(decided.Forwards)
	}
	err = errors.Join(err, s.probe(targets))

	if paths := s.pathsAmong(targets); paths.Has(plan.Unknown) && !paths.Has(plan.Netfilter) {
		s.add(bystanders)
		err = errors.Join(err, s.probe(bystanders))
		maps.Copy(targets, bystanders)
	}
	maps.DeleteFunc(s.findings, func(address netip.Addr, f *finding) bool { return targets[address] != f.Target })
	if paths := s.pathsAmong(targets); len(paths) > 0 && !paths.HasAny(plan.Bypass, plan.Blocked) {
		clear(s.witnesses)
	}
	return err
}

func (s *Survey) pathsAmong(targets plan.Targets) sets.Set[plan.Path] {
	paths := sets.New[plan.Path]()
	for address := range targets {
		paths.Insert(s.findings[address].path)
	}
	return paths
}

func (s *Survey) add(targets plan.Targets) {
	for address, target := range targets {
		if f := s.findings[address]; f == nil || f.Target != target {
			s.findings[address] = &finding{Target: target}
		}
	}
}

// noteSuspects makes a pod due if a client that has not been tried gets no answer from it.
func (s *Survey) noteSuspects(forwards plan.Forwards) error {
	start := s.clock.Now()
	if start.Before(s.nextSuspects) {
		return nil
	}
	suspects, err := s.prober.Suspects(forwards)
	s.nextSuspects = start.Add(restFactor * s.clock.Since(start))
	for address, client := range suspects {
		if f := s.findings[address]; f != nil && f.path < plan.Bypass && f.suspect != client {
			f.suspect, f.client, f.due = client, client, time.Time{}
		}
	}
	return err
}

// probe makes one round among those of the targets that are due, and another among all if that finds a witness.
func (s *Survey) probe(targets plan.Targets) error {
	var probes []plan.Probe
	due := map[netip.AddrPort]*finding{}
	for address := range targets {
		f, dummy := s.findings[address], plan.DummyClient(address)
		if s.clock.Now().Before(f.due) {
			continue
		}
		pod := netip.AddrPortFrom(address, f.Port)
		due[pod], probes = f, append(probes, plan.Probe{Pod: pod, Client: dummy})
		f.client = cmp.Or(f.client, s.witnesses[dummy])
		if f.client.IsValid() {
			probes = append(probes, plan.Probe{Pod: pod, Client: f.client})
		}
	}
	if len(probes) == 0 {
		return nil
	}
	answered, bypassing, err := s.send(probes)
	witnesses := len(s.witnesses)
	paths := map[netip.AddrPort]plan.Path{}
	var newlyBypassing []netip.AddrPort
	for pod, f := range due {
		dummy := plan.Probe{Pod: pod, Client: plan.DummyClient(pod.Addr())}
		path, client := plan.Unknown, f.client
		f.client = netip.Addr{}
		// A real client may be another node or its pod, whose replies pass netfilter anywhere. So it can show only a bypass.
		switch {
		case bypassing.Has(dummy):
			path = plan.Bypass
		case bypassing.Has(plan.Probe{Pod: pod, Client: client}):
			path, f.client = plan.Bypass, client
			s.witnesses[dummy.Client] = cmp.Or(s.witnesses[dummy.Client], client)
		case answered.Has(dummy):
			path = plan.Netfilter
		}
		if paths[pod] = path; path == plan.Bypass && f.path != plan.Bypass {
			newlyBypassing = append(newlyBypassing, pod)
		}
	}
	unreachable, reachErr := s.prober.Unreachable(newlyBypassing)
	err = errors.Join(err, reachErr)
	for pod, f := range due {
		if reachErr != nil && slices.Contains(newlyBypassing, pod) {
			paths[pod] = plan.Unknown
		}
		// An error is no reason to open a gate.
		if unreachable.Has(pod) || err != nil && paths[pod] == plan.Unknown && f.path == plan.Blocked {
			paths[pod] = plan.Blocked
		}
		s.record(f, paths[pod])
	}
	if len(s.witnesses) == witnesses {
		return err
	}
	for _, f := range s.findings {
		if f.path < plan.Bypass {
			f.due = time.Time{}
		}
	}
	return errors.Join(err, s.probe(targets))
}

// send returns the probes whose replies pass netfilter, and those whose replies bypass it.
// A masquerade works on either path, so a bypass is proved only once. It lasts until a reply passes netfilter, or the pod stops answering the node.
func (s *Survey) send(probes []plan.Probe) (answered, bypassing sets.Set[plan.Probe], err error) {
	answered, err = s.prober.Probe(probes)
	err = errors.Join(err, s.forgetUnreachable(slices.DeleteFunc(slices.Clone(probes), answered.Has)))
	bypassing = sets.New[plan.Probe]()
	var unexplained []plan.Probe
	for _, probe := range probes {
		switch {
		case answered.Has(probe):
		case s.findings[probe.Pod.Addr()].path == plan.Bypass:
			bypassing.Insert(probe)
		default:
			unexplained = append(unexplained, probe)
		}
	}
	if len(unexplained) == 0 {
		return answered, bypassing, err
	}
	proved, proofErr := s.prober.Bypassing(unexplained)
	return answered, bypassing.Union(proved), errors.Join(err, proofErr)
}

// forgetUnreachable forgets the bypass of each of these probes' pods that no longer answers the node.
func (s *Survey) forgetUnreachable(probes []plan.Probe) error {
	pods := sets.New[netip.AddrPort]()
	for _, probe := range probes {
		if s.findings[probe.Pod.Addr()].path == plan.Bypass {
			pods.Insert(probe.Pod)
		}
	}
	unreachable, err := s.prober.Unreachable(pods.UnsortedList())
	for pod := range unreachable {
		f := s.findings[pod.Addr()]
		f.path, f.suspect = plan.Unknown, netip.Addr{}
	}
	return err
}

func (s *Survey) record(f *finding, path plan.Path) {
	s.observe(path)
	f.path = path
	if path == plan.Netfilter || path == plan.Bypass {
		f.due, f.pause = s.clock.Now().Add(Interval), 0
		return
	}
	f.pause = min(max(2*f.pause, firstRetry), Interval)
	f.due = s.clock.Now().Add(f.pause)
}
