package faults

import (
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"hostports.dev/scheduler/test/faults/ledger"
	"hostports.dev/scheduler/test/testenv"
)

var (
	ledgerPath     = flag.String("ledger", "", "run TestSoak, and keep its running total in this file")
	soakTotal      = flag.Int("total", 1_000_000, "faulted binds at which the soak is complete")
	soakTime       = flag.Duration("time", 0, "end this run of the soak with the round in which so much time has passed; 0 is no limit")
	soakRounds     = flag.Int("soak-rounds", 0, "end this run of the soak after so many rounds; 0 is no limit")
	soakScale      = flag.Int("scale", 4, "size of the soak's cluster, in units of three nodes; a small one mostly waits for free ports")
	severalServers = flag.Bool("several-servers", false, "soak only on several API servers, whatever the total is")
)

// A part ends before its etcd has grown large, and within the hour for which the schedulers' tokens last.
const (
	roundsPerPart = 16
	timePerPart   = 40 * time.Minute
)

// TestSoak goes on from where the ledger ends. Each part has a new cluster, and each round that
// has passed its audit is in the ledger at once, so the soak can be interrupted at any time.
func TestSoak(t *testing.T) {
	if *ledgerPath == "" {
		t.Skip("takes hours: run make soak")
	}
	book, err := ledger.Open(*ledgerPath)
	testenv.Must(t, err)
	s := &soak{book: book, commit: describeCommit(), firstRound: book.Rounds()}
	if *soakTime > 0 {
		s.deadline = time.Now().Add(*soakTime)
	}
	for part := uint64(0); !t.Failed() && !s.isOver(); part++ {
		several, seed := *severalServers || book.NeedsSeveralServers(), *seed+part
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { s.runPart(t, seed, several) })
	}
	t.Log(book.Summary(*soakTotal, s.commit))
}

// soak is one run of TestSoak.
type soak struct {
	book       *ledger.Ledger
	commit     string
	firstRound int
	deadline   time.Time // zero if there is none
}

func (s *soak) isOver() bool {
	return !*severalServers && s.book.IsComplete(*soakTotal) ||
		*soakRounds > 0 && s.book.Rounds()-s.firstRound >= *soakRounds ||
		!s.deadline.IsZero() && time.Now().After(s.deadline)
}

func (s *soak) runPart(t *testing.T, seed uint64, several bool) {
	entry := ledger.Round{Commit: s.commit, Seed: seed, SeveralServers: several}
	defer func() {
		if entry.Failed = t.Failed(); entry.Failed {
			testenv.Must(t, s.book.Add(entry))
		}
	}()
	newRig := newOneServerRig
	if several {
		newRig = newSeveralServersRig
	}
	r, start, rounds := newRig(t, seed, *soakScale), time.Now(), roundsPerPart
	defer r.report(start)
	if *soakRounds > 0 {
		rounds = min(rounds, *soakRounds-(s.book.Rounds()-s.firstRound))
	}
	for i := 0; i < rounds && time.Since(start) < timePerPart && !s.isOver(); i++ {
		if i >= (rounds+1)/2 || !s.deadline.IsZero() && time.Since(start) > time.Until(s.deadline) {
			r.fence()
		}
		// Counting on from the ledger, a series of short runs meets the rare disturbances too.
		done, began := entry, time.Now()
		if done.Counts = r.round(s.book.Rounds()); t.Failed() {
			return
		}
		done.Seconds = int(time.Since(began).Seconds())
		testenv.Must(t, s.book.Add(done))
		t.Log(s.book.Summary(*soakTotal, s.commit))
	}
}

func describeCommit() string {
	out, err := exec.Command("git", "-C", testenv.Root(), "describe", "--always", "--dirty").Output()
	if err != nil {
		return "unknown"
	}
	return strings.TrimSpace(string(out))
}
