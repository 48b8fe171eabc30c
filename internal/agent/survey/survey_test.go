package survey

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clocktesting "k8s.io/utils/clock/testing"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

var (
	first, second, bystander = netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2"), netip.MustParseAddr("10.0.0.3")
	client                   = netip.MustParseAddr("203.0.113.1")
)

// rig is a survey of two forwarded pods and a bystander, on a network that a function describes.
type rig struct {
	*testing.T
	*Survey
	clock       *clocktesting.FakePassiveClock
	network     func(plan.Probe) plan.Path
	unreachable bool
	suspects    map[netip.Addr]netip.Addr
	sandbox     string
	err         error
	sent        int
}

func newRig(t *testing.T, network func(plan.Probe) plan.Path) *rig {
	r := &rig{T: t, clock: clocktesting.NewFakePassiveClock(time.Unix(1000, 0)), network: network}
	r.Survey = New(r, r.clock, func(plan.Path) {})
	return r
}

func always(path plan.Path) func(plan.Probe) plan.Path {
	return func(plan.Probe) plan.Path { return path }
}

func (r *rig) taking(path plan.Path, probes []plan.Probe) sets.Set[plan.Probe] {
	return sets.New(slices.DeleteFunc(slices.Clone(probes), func(p plan.Probe) bool { return r.network(p) != path })...)
}

func (r *rig) Probe(probes []plan.Probe) (sets.Set[plan.Probe], error) {
	r.sent += len(probes)
	return r.taking(plan.Netfilter, probes), nil
}

func (r *rig) Bypassing(probes []plan.Probe) (sets.Set[plan.Probe], error) {
	return r.taking(plan.Bypass, probes), r.err
}

func (r *rig) Unreachable(pods []netip.AddrPort) (sets.Set[netip.AddrPort], error) {
	if !r.unreachable || r.err != nil {
		return nil, r.err
	}
	return sets.New(pods...), nil
}

func (r *rig) Suspects(plan.Forwards) (map[netip.Addr]netip.Addr, error) { return r.suspects, nil }

// after lets time pass and makes an audit. It checks the paths of the three pods, and the number of probes.
func (r *rig) after(d time.Duration, want string) {
	r.Helper()
	r.clock.SetTime(r.clock.Now().Add(d))
	decided := plan.Plan{Sandboxes: plan.Sandboxes{first: r.sandbox}}
	for _, pod := range []netip.Addr{first, second} {
		decided.Forwards = append(decided.Forwards, plan.Forward{Protocol: podports.UDP, Ports: portset.Span(80, 1), Target: netip.AddrPortFrom(pod, 80)})
	}
	r.sent = 0
	if err := r.Update(decided, plan.Targets{bystander: {Port: 9}}, true); !errors.Is(err, r.err) {
		r.Fatalf("the error is %v, want %v", err, r.err)
	}
	paths := r.Paths()
	if got := fmt.Sprint(paths[first], paths[second], paths[bystander], r.sent); got != want {
		r.Fatalf("got %q, want %q", got, want)
	}
}

func TestAnswersExpire(t *testing.T) {
	r := newRig(t, always(plan.Netfilter))
	r.after(0, "netfilter netfilter unknown 2")
	r.network = always(plan.Bypass)
	r.after(Interval-1, "netfilter netfilter unknown 0")
	r.sandbox = "new"
	r.after(0, "bypass netfilter unknown 1")
	r.after(1, "bypass bypass unknown 1")

	r.network = always(plan.Unknown)
	r.after(Interval, "bypass bypass unknown 2")
	r.network = always(plan.Netfilter)
	r.after(Interval, "netfilter netfilter unknown 2")
}

func TestBystandersAreAskedBeforeASilentPodIsMasqueraded(t *testing.T) {
	newRig(t, func(p plan.Probe) plan.Path {
		return map[netip.Addr]plan.Path{first: plan.Bypass, bystander: plan.Netfilter}[p.Pod.Addr()]
	}).after(0, "bypass unknown netfilter 3")
}

func TestSilenceProvesNothing(t *testing.T) {
	r := newRig(t, always(plan.Unknown))
	r.err = errors.New("no counter")
	r.after(0, "unknown unknown unknown 3")
	r.after(firstRetry, "unknown unknown unknown 3")
	r.err = nil
	r.after(firstRetry, "unknown unknown unknown 0")

	r.network = func(p plan.Probe) plan.Path { return map[netip.Addr]plan.Path{bystander: plan.Netfilter}[p.Pod.Addr()] }
	r.after(firstRetry, "unknown unknown netfilter 3")
	r.network = always(plan.Netfilter)
	r.after(Interval, "netfilter netfilter unknown 2")
}

func TestUnansweredClientsProveNothing(t *testing.T) {
	r := newRig(t, always(plan.Netfilter))
	r.after(0, "netfilter netfilter unknown 2")
	r.suspects = map[netip.Addr]netip.Addr{first: client}
	r.after(0, "netfilter netfilter unknown 2")
	r.after(0, "netfilter netfilter unknown 0")
}

func TestRealClientCannotVouchForThePath(t *testing.T) {
	r := newRig(t, func(p plan.Probe) plan.Path { return map[netip.Addr]plan.Path{client: plan.Netfilter}[p.Client] })
	r.suspects = map[netip.Addr]netip.Addr{first: client}
	r.after(0, "unknown unknown unknown 4")
}

func TestBypassForSomeClients(t *testing.T) {
	r := newRig(t, func(p plan.Probe) plan.Path {
		return max(plan.Netfilter, map[netip.Addr]plan.Path{client: plan.Bypass}[p.Client])
	})
	r.after(0, "netfilter netfilter unknown 2")
	r.suspects = map[netip.Addr]netip.Addr{first: client}
	r.after(0, "bypass bypass unknown 4")
	r.suspects = nil
	r.after(Interval, "bypass bypass unknown 4")

	r.network = always(plan.Netfilter)
	r.after(Interval, "netfilter netfilter unknown 4")
	r.after(Interval, "netfilter netfilter unknown 2")
}

func TestMasqueradeMustBeAnsweredToo(t *testing.T) {
	r := newRig(t, always(plan.Bypass))
	r.unreachable = true
	r.after(0, "blocked blocked unknown 2")
	r.unreachable = false
	r.after(firstRetry, "bypass bypass unknown 2")
	r.unreachable = true
	r.after(Interval, "blocked blocked unknown 2")
}

func TestMasqueradedPodThatFallsSilentIsNotBlocked(t *testing.T) {
	r := newRig(t, always(plan.Bypass))
	r.after(0, "bypass bypass unknown 2")
	r.network, r.unreachable = always(plan.Unknown), true
	r.after(Interval, "unknown unknown unknown 3")
}

func TestFailureToAskTheNodeProvesNothing(t *testing.T) {
	failure := errors.New("no buffer space")
	r := newRig(t, always(plan.Bypass))
	r.unreachable, r.err = true, failure
	r.after(0, "unknown unknown unknown 3")
	r.err = nil
	r.after(Interval, "blocked blocked unknown 2")
	r.err = failure
	r.after(Interval, "blocked blocked unknown 2")
	r.network = always(plan.Unknown) // as when the count of replies cannot be read
	r.after(Interval, "blocked blocked unknown 2")
	r.network = always(plan.Bypass)

	r.unreachable, r.err = false, nil
	r.after(Interval, "bypass bypass unknown 2")
	r.err = failure
	r.after(Interval, "bypass bypass unknown 2")
}
