package agent

import (
	"context"
	"errors"
	"net"
	"net/http"
	"syscall"
	"testing"
)

func TestCleanAndStay(t *testing.T) {
	oldAgent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := oldAgent.Addr().String()
	readiness := func() int {
		response, err := http.Get("http://" + address + "/readyz")
		if err != nil || response.Body.Close() != nil {
			return 0
		}
		return response.StatusCode
	}

	err = cleanAndStay(t.Context(), address, func(context.Context) error {
		t.Error("it cleaned while an agent held the address")
		return nil
	})
	if err := errors.Join(err, oldAgent.Close()); !errors.Is(err, syscall.EADDRINUSE) {
		t.Fatalf("beside an agent, got %v", err)
	}

	failure := errors.New("no memory")
	err = cleanAndStay(t.Context(), address, func(context.Context) error {
		if got := readiness(); got != http.StatusServiceUnavailable {
			t.Errorf("while it cleans, /readyz answers %d", got)
		}
		return failure
	})
	if !errors.Is(err, failure) {
		t.Errorf("got %v, want the failure", err)
	}
}
