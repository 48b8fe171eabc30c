package faults

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/faults/checker"
	"hostports.dev/scheduler/test/faults/proxy"
	"hostports.dev/scheduler/test/testenv"
)

func TestTakeoverWithoutPolicy(t *testing.T) {
	t.Parallel()
	c, scheduler := newCluster(t, oneServer), testenv.Program(t, "scheduler")
	for _, how := range ousters {
		t.Run(how.name, func(t *testing.T) {
			s := newScene(t, c)
			s.lateBindAfterTakeover(scheduler, how, shortLease, http.StatusConflict)
			s.history.wantClean(t)
		})
	}
	t.Run("restart without leader election", func(t *testing.T) {
		s := newScene(t, c)
		s.lateBindAfterTakeover(scheduler, killed, noElection, http.StatusConflict)
		s.history.wantClean(t)
	})
	t.Run("overlaps without the fence", func(t *testing.T) {
		s := newScene(t, c)
		s.lateBindAfterTakeover(mutant(t, noFence), terminated, longLease, http.StatusCreated)
		s.history.wantBroken(t, checker.Overlap)
	})
	t.Run("successor lists from a lagging API server", func(t *testing.T) {
		s := newScene(t, c)
		s.startFromStaleList(scheduler)
		s.history.wantClean(t)
	})
	t.Run("successor lists from a lagging API server/overlaps with the stock informer", func(t *testing.T) {
		s := newScene(t, c)
		s.startFromStaleList(mutant(t, noFreshList))
		s.history.wantBroken(t, checker.Overlap)
	})
	t.Run("lease deleted under a leader", func(t *testing.T) {
		s := newScene(t, c)
		o := s.prepareTakeover(scheduler, quickStandby, quickStandby)
		o.leases.Shut()
		s.deleteLeaseUnder(o)
		o.leader.awaitExit()
		s.history.wantClean(t)
	})
	// This is the limit that docs/guarantees.md states, and the reason for the policy.
	t.Run("overlaps if the old leader's clock stands still", func(t *testing.T) {
		s := newScene(t, c)
		c.Bound(t, s.twoLeaders(scheduler))
		s.history.wantBroken(t, checker.Overlap)
	})
}

func TestTakeoverWithPolicy(t *testing.T) {
	t.Parallel()
	c, scheduler := newCluster(t, oneServer), testenv.Program(t, "scheduler")
	installFencingPolicy(t, c)
	for _, how := range ousters {
		t.Run(how.name, func(t *testing.T) {
			s := newScene(t, c)
			s.lateBindAfterTakeover(scheduler, how, shortLease, http.StatusForbidden)
			s.history.wantClean(t)
		})
	}
	t.Run("the policy alone stops a late bind", func(t *testing.T) {
		s := newScene(t, c)
		s.lateBindAfterTakeover(mutant(t, noFence), terminated, longLease, http.StatusForbidden)
		s.history.wantClean(t)
	})
	t.Run("the old leader's clock stands still", func(t *testing.T) {
		s := newScene(t, c)
		c.Pending(t, s.twoLeaders(scheduler), "no longer holds the lease")
		s.history.wantClean(t)
	})
}

// The old leader's API server reads all but pods from one etcd member, which is paused. Its
// copy of the HostPortLeader then names the old leader for as long as the pause lasts, so the
// policy lets that leader's binds through. Only the successor's wait is left.
func TestTakeoverPastAStaleCopyOfTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, controlplane.Options{APIServers: 2, EtcdMembers: 3, StorageFlags: func(server int, members []string) []string {
		if server == 1 {
			return []string{"--etcd-servers=" + members[2], "--etcd-servers-overrides=/pods#" + members[0]}
		}
		return []string{"--etcd-servers=" + members[0]}
	}})
	installFencingPolicy(t, c)
	run := func(s *scene, program controlplane.Command, lease string) *takeover {
		o := s.prepareTakeover(program, lease, lease)
		s.awaitLeaseCopy(c.APIServers[1])
		s.t.Cleanup(pauseServer(s.t, c.EtcdMembers[2]))
		s.deleteLeaseUnder(o)
		return o
	}
	t.Run("the successor outwaits the old leader", func(t *testing.T) {
		s := newScene(t, c)
		run(s, testenv.Program(t, "scheduler"), quickStandby).leader.awaitExit()
		s.history.wantClean(t)
	})
	t.Run("overlaps after a wait of half a second", func(t *testing.T) {
		s := newScene(t, c)
		c.Bound(t, run(s, mutant(t, briefWait), longLease).a)
		s.history.wantBroken(t, checker.Overlap)
	})
}

// awaitLeaseCopy returns once the server's policy takes the leader's binds, and no stranger's.
func (s *scene) awaitLeaseCopy(server *controlplane.Server) {
	pods := clientOf(s.cluster, server).CoreV1().Pods(namespace)
	testenv.Eventually(s.t, func() error {
		leader := s.history.leader()
		return unless(leader != "" && !isFenced(s.t, pods, leader) && isFenced(s.t, pods, "stranger"), "the API server does not know that %q leads", leader)
	})
}

// marksUnscheduled reports whether a request is kube-scheduler's report that it
// could not place the pod. That moves the pod's resourceVersion, and so would
// stop a late bind by luck. A fencing write differs in naming the version.
func marksUnscheduled(x *proxy.Exchange, name string) bool {
	return x.Name == name && x.Subresource == "status" && !bytes.Contains(x.Body, []byte(`"resourceVersion":`))
}

// takeover is a leader whose bind of a is in flight, and a successor that will give the port to b.
type takeover struct {
	leader, successor *replica
	bind              *heldBind
	a, b              *v1.Pod
	// reconnect lets through the leader's further requests about a.
	reconnect func()
	// leases holds back the leader's requests about the lease while it is shut.
	leases proxy.Gate
}

// prepareTakeover puts the leader on the last API server, and the successor on the first.
func (s *scene) prepareTakeover(program controlplane.Command, lease, successorLease string) *takeover {
	var aboutA proxy.Gate
	last := s.cluster.APIServers[len(s.cluster.APIServers)-1]
	o := &takeover{leader: s.replicaOn(last, program, lease), successor: s.replica(program, successorLease), a: s.createA()}
	o.bind = holdFirstBind(o.leader, func(x *proxy.Exchange) {
		if (x.Name != "a" || aboutA.Wait(s.t.Context())) && (x.Resource != "leases" || o.leases.Wait(s.t.Context())) {
			x.Pass()
		}
	})
	o.bind.await(o.leader)
	o.reconnect = aboutA.Shut()
	o.leader.PodEvents.Shut() // it never learns of b
	o.b = s.createB()
	o.successor.Intercept(func(x *proxy.Exchange) {
		if marksUnscheduled(x, "a") {
			x.Refuse(http.StatusForbidden)
			return
		}
		x.Pass()
	})
	return o
}

// lateBindAfterTakeover delivers the old leader's bind of a once its successor
// has given the port to b, and lets the old leader do what it will until it exits.
func (s *scene) lateBindAfterTakeover(program controlplane.Command, how ouster, lease string, wantCode int) {
	successorLease := quickStandby
	if lease == noElection {
		successorLease = noElection
	}
	o := s.prepareTakeover(program, lease, successorLease)
	resume := how.oust(o.leader)
	o.successor.start()
	s.cluster.Bound(s.t, o.b)
	o.bind.meet(func(x *proxy.Exchange) {
		if code := x.Commit(); code != wantCode {
			s.t.Errorf("the old leader's bind got %d, want %d", code, wantCode)
		}
		x.Refuse(http.StatusGatewayTimeout) // invites another try
	})
	before := s.history.totals().releases
	o.reconnect()
	resume()
	o.leader.awaitExit()
	if s.history.violations(s.t); s.history.totals().releases > before {
		s.t.Error("the old leader released its successor's lease")
	}
}

// twoLeaders has an old leader that believes in its lease for minutes after its
// successor has stopped waiting, as it would if its clock had stood still.
func (s *scene) twoLeaders(program controlplane.Command) (a *v1.Pod) {
	o := s.prepareTakeover(program, "leaseDuration: 10m, renewDeadline: 5m, retryPeriod: 4m", quickStandby)
	s.deleteLeaseUnder(o)
	return o.a
}

// deleteLeaseUnder deletes the lease under a leader that does not notice, and lets
// that one try again for a once its successor has given the port to b.
func (s *scene) deleteLeaseUnder(o *takeover) {
	deleteLease(s.t, s.cluster)
	o.successor.start()
	s.cluster.Bound(s.t, o.b)
	o.reconnect()
	o.bind.meet((*proxy.Exchange).Pass)
}

// startFromStaleList starts a scheduler against an API server whose cache is
// from before a was bound. Such a server may answer a list for resourceVersion
// 0 from that cache, and need not stream lists.
func (s *scene) startFromStaleList(program controlplane.Command) {
	r, bind, a, b := s.contend(program, (*proxy.Exchange).Pass)
	r.signal(syscall.SIGKILL)
	r.awaitExit()
	bind.meet(func(x *proxy.Exchange) { x.Commit() })
	s.cluster.Bound(s.t, a)

	var judged atomic.Bool
	r.PodEvents.Shut()
	r.Intercept(func(x *proxy.Exchange) {
		switch {
		case x.Resource == "pods" && x.Query.Has("sendInitialEvents"):
			x.Refuse(http.StatusUnprocessableEntity)
			return
		case x.Resource == "pods" && x.Verb == "list" && x.Query.Get("resourceVersion") == "0":
			x.Query.Set("resourceVersion", b.ResourceVersion)
			x.Query.Set("resourceVersionMatch", "Exact")
		}
		x.Pass()
		// Either of these says what the scheduler made of b.
		if x.Resource == "events" && bytes.Contains(x.Body, []byte(b.UID)) {
			judged.Store(true)
		}
	})
	r.start()
	testenv.Eventually(s.t, func() error { return unless(judged.Load(), "the scheduler has not tried b") })
}

// BenchmarkTakeover measures from the leader's end until a running standby has
// bound a waiting pod, with kube-scheduler's default lease timings.
func BenchmarkTakeover(b *testing.B) {
	c, scheduler := newCluster(b, oneServer), testenv.Program(b, "scheduler")
	installFencingPolicy(b, c)
	for _, how := range ousters {
		b.Run(how.name, func(b *testing.B) {
			s := newScene(b, c)
			leader, standby := s.replica(scheduler, defaultLease), s.replica(scheduler, defaultLease)
			leader.start()
			c.Delete(b, c.Bound(b, s.createA()))
			var seconds []float64
			for b.Loop() {
				standby.start()
				// The standby has seen the lease, and the blow falls anywhere between two renewals.
				pause(b.Context(), 3*time.Second+rand.N(2*time.Second))
				start := time.Now()
				resume := how.oust(leader)
				pod := c.Bound(b, s.createA())
				seconds = append(seconds, time.Since(start).Seconds())
				leader.process.Stop()
				resume()
				c.Delete(b, pod)
				leader, standby = standby, leader
			}
			s.history.wantClean(b)
			slices.Sort(seconds)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(seconds[0], "least-s")
			b.ReportMetric(seconds[len(seconds)/2], "median-s")
			b.ReportMetric(seconds[len(seconds)-1], "most-s")
		})
	}
}
