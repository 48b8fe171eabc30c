package kubectl

import (
	"strings"
	"testing"

	"hostports.dev/scheduler/internal/ports/portset"
)

func TestMapShowsAnyPoolOnOneScreen(t *testing.T) {
	for _, ports := range []string{"1", "65535", "1-65535", "20000-29999", "80,443,10000-14999,16000,65000-65535"} {
		pool := portset.MustParse(ports)
		last := pool.Ranges()[len(pool.Ranges())-1].Last
		drawn := drawMaps([]Usage{{pool: pool, offered: pool, held: portset.New(portset.Range{First: last, Last: last})}})
		rows := strings.Split(drawn, "\n")
		rows = rows[2 : len(rows)-3] // without the title and the key
		cells := strings.Join(rows, "")
		if len(rows) > mapRows || strings.Count(cells, "#")+strings.Count(cells, "+") != 1 || strings.HasSuffix(cells, ".") {
			t.Errorf("pool %s with its last port held is drawn as%s", ports, drawn)
		}
	}
}
