package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

// newSeveralServersRig adds outages of the control plane to the random faults. The
// first API server uses every etcd member, and the second only one, as under kubeadm.
func newSeveralServersRig(t *testing.T, seed uint64, scale int) *rig {
	c := newCluster(t, controlplane.Options{APIServers: 2, EtcdMembers: 3, StorageFlags: func(server int, members []string) []string {
		if server == 1 {
			members = members[1:2]
		}
		return []string{"--etcd-servers=" + strings.Join(members, ",")}
	}})
	r := newRig(t, c, seed, scale, "leaseDuration: 9s, renewDeadline: 8s, retryPeriod: 1s")
	ways := append(slices.Clone(ousters), ouster{"lease deleted", func(*replica) func() {
		deleteLease(t, r.cluster)
		return func() {}
	}})
	nextOuster, duringTakeover, longOutage, shortOutage := deck(r, ways), deck(r, outages), deck(r, outages), deck(r, outages)

	r.steps = func(round int) []func() {
		// The leader may lose its lease, with its binds inside the servers.
		steps := []func(){func() { r.cause(longOutage(), 9*time.Second, 13*time.Second) }}
		// The successor is fencing, and the old leader's binds are arriving.
		steps = append(steps, r.withoutController(func() {
			r.changeLeader(nextOuster())
			r.hold(0, 300*time.Millisecond)
			r.cause(duringTakeover(), 500*time.Millisecond, 6*time.Second)
		})...)
		short := func() { r.cause(shortOutage(), 200*time.Millisecond, 2500*time.Millisecond) }
		return append(steps, r.mildSteps(round, short, short)...)
	}
	return r
}

// deck deals every card once, in random order, before it deals any again.
func deck[T any](r *rig, cards []T) func() T {
	var left []int
	return func() T {
		if len(left) == 0 {
			left = r.random.Perm(len(cards))
		}
		card := cards[left[0]]
		left = left[1:]
		return card
	}
}

// outage stops some servers of the control plane.
type outage struct {
	name    string
	victims func(*rig) []*controlplane.Server
	stop    func(testing.TB, *controlplane.Server) (resume func())
}

var outages = []outage{
	{"API server killed", (*rig).anAPIServer, killServer},
	{"API server paused", (*rig).anAPIServer, pauseServer},
	{"etcd follower killed", (*rig).anEtcdFollower, killServer},
	{"etcd follower paused", (*rig).anEtcdFollower, pauseServer},
	{"etcd leader killed", (*rig).theEtcdLeader, killServer},
	{"etcd leader paused", (*rig).theEtcdLeader, pauseServer},
	{"quorum lost, two members killed", (*rig).twoEtcdMembers, killServer},
	{"quorum lost, two members paused", (*rig).twoEtcdMembers, pauseServer},
}

func killServer(t testing.TB, server *controlplane.Server) (resume func()) {
	server.Stop()
	return func() { testenv.Must(t, server.Restart()) }
}

func pauseServer(t testing.TB, server *controlplane.Server) (resume func()) {
	testenv.Must(t, server.Signal(syscall.SIGSTOP))
	return func() { testenv.Must(t, server.Signal(syscall.SIGCONT)) }
}

// cause keeps up an outage for a random time, and returns once the control plane is whole again.
func (r *rig) cause(o outage, least, most time.Duration) {
	r.injector.count("outage: " + o.name)
	var resumes []func()
	r.inOutage = true
	defer func() { r.inOutage = false }()
	for _, server := range o.victims(r) {
		resumes = append(resumes, o.stop(r.t, server))
	}
	end := time.Now().Add(between(r.random, least, most))
	r.await(func() error { return unless(time.Now().After(end), "the outage goes on") })
	for _, resume := range resumes {
		resume()
	}
	testenv.Must(r.t, r.cluster.AwaitReady(r.t.Context()))
	r.etcdLeader()
}

// anAPIServer is, two times in three, the one that the leader uses.
func (r *rig) anAPIServer() []*controlplane.Server {
	leaders := slices.Index(r.replicas, r.injector.lastBinder.Load())
	return []*controlplane.Server{r.cluster.APIServers[pick(r.random, leaders, leaders, 1-leaders)]}
}

func (r *rig) theEtcdLeader() []*controlplane.Server {
	return []*controlplane.Server{r.cluster.EtcdMembers[r.etcdLeader()]}
}

func (r *rig) anEtcdFollower() []*controlplane.Server {
	return []*controlplane.Server{r.cluster.EtcdMembers[(r.etcdLeader()+pick(r.random, 1, 2))%3]}
}

func (r *rig) twoEtcdMembers() []*controlplane.Server {
	spared := r.random.IntN(3)
	return slices.Delete(slices.Clone(r.cluster.EtcdMembers), spared, spared+1)
}

// etcdLeader returns the leading member's index, once every member answers and knows of a leader.
func (r *rig) etcdLeader() (leader int) {
	r.await(func() error {
		ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Second)
		defer cancel()
		leader = -1
		for i, member := range r.history.members {
			status, err := member.Status(ctx, member.Endpoints()[0])
			switch {
			case err != nil:
				return err
			case status.Leader == 0:
				return fmt.Errorf("etcd member %d knows of no leader", i)
			case status.Leader == status.Header.MemberId:
				leader = i
			}
		}
		return unless(leader >= 0, "no etcd member leads")
	})
	return leader
}
