package podports

import (
	"fmt"
	"testing"
)

func TestRecentRecordsAreTheCallersOwn(t *testing.T) {
	// There are more records than places, and each is read again after its caller has changed it.
	for port := 1; port <= 2*len(recentRecords); port++ {
		for range 2 {
			record, err := parseRecent(fmt.Sprintf(`{"version":1,"uid":"u","node":"n","ports":[{"name":"p","protocols":["TCP"],"port":%d}]}`, port))
			if err != nil || record.Ports[0].Port != port {
				t.Fatalf("the record of port %d is read as %+v, %v", port, record, err)
			}
			record.Ports[0].Port = 0
		}
	}
}
