package livepools

import (
	"fmt"
	"testing"

	"hostports.dev/scheduler/pkg/pools"
	"hostports.dev/scheduler/pkg/portset"
)

func TestSummaryNamesEveryPortsPoolThoughEachHasItsOwn(t *testing.T) {
	var serving []*pools.Pool
	for port := 1; port <= portset.MaxPort; port++ {
		serving = append(serving, &pools.Pool{Name: fmt.Sprint("pool-", port), Ports: portset.New(portset.Span(port, 1))})
	}
	summary := summarize(serving)
	port := 0
	for _, page := range summary.Pages {
		for _, letter := range page {
			if got := summary.Pools[string(letter)]; port > 0 && got != fmt.Sprint("pool-", port) || port == 0 && letter != '.' {
				t.Fatalf("port %d has the letter %q, of pool %q", port, letter, got)
			}
			port++
		}
	}
	if len(summary.Pages) != 256 || port != 65536 {
		t.Errorf("%d pages have %d ports", len(summary.Pages), port)
	}
}
