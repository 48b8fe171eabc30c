package kubectl

import (
	"fmt"
	"strings"

	"hostports.dev/scheduler/internal/ports/portset"
)

const (
	barWidth = 20
	mapWidth = 50
	mapRows  = 20
)

// bar is empty only if nothing is used, and full only if nothing is free.
func bar(used, total int) string {
	percent, filled := 100, barWidth
	if used < total {
		percent, filled = used*100/total, used*barWidth/total
	}
	if used > 0 {
		filled = max(filled, 1)
	}
	return fmt.Sprintf("[%s%s] %3d%%", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), percent)
}

// drawMaps draws one node's pools.
func drawMaps(usages []Usage) string {
	var b strings.Builder
	for _, u := range usages {
		scale, rows := layOut(u.pool)
		fmt.Fprintf(&b, "\nPool %s, %d port(s) a cell:\n", u.Pool, scale)
		for _, row := range rows {
			cells := make([]byte, mapWidth)
			for i := range cells {
				cells[i] = u.cell(row+i*scale, scale)
			}
			fmt.Fprintf(&b, "%7d  %s\n", row, strings.TrimRight(string(cells), " "))
		}
	}
	b.WriteString("\n. free   + partly held   # held   x not offered by this node\n")
	return b.String()
}

// layOut returns the smallest round number of ports per cell at which the pool fits
// the map, and the first port of each row. Rows without a port of the pool are left out.
func layOut(pool portset.Set) (scale int, rows []int) {
	for _, scale = range []int{1, 2, 5, 10, 20, 50, 100} {
		width := scale * mapWidth
		rows = nil
		for r, ok := pool.Next(0); ok; r, ok = pool.Next(rows[len(rows)-1] + width) {
			first := int(r.First) / width * width
			if len(rows) > 0 {
				first = max(first, rows[len(rows)-1]+width)
			}
			rows = append(rows, first)
		}
		if len(rows) <= mapRows {
			break
		}
	}
	return scale, rows
}

func (u Usage) cell(first, count int) byte {
	if first > portset.MaxPort {
		return ' '
	}
	cell := portset.Span(first, min(count, portset.MaxPort-first+1))
	switch ports := portset.New(cell); {
	case !u.pool.Overlaps(cell):
		return ' '
	case !u.offered.Overlaps(cell):
		return 'x'
	case !u.held.Overlaps(cell):
		return '.'
	case u.held.Intersect(ports).Len() < u.offered.Intersect(ports).Len():
		return '+'
	}
	return '#'
}
