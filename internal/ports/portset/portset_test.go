package portset_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hostports.dev/scheduler/internal/ports/portset"
	_ "hostports.dev/scheduler/test/seeded"
)

func Example() {
	pool := portset.MustParse("7000-7009, 8000")
	fmt.Println(pool.Subtract(portset.MustParse("7003-7005")), pool.Len())
	// Output: 7000-7002,7006-7009,8000 11
}

var parseCases = []struct{ text, want, wantErr string }{
	{text: "", want: ""},
	{text: " \r\n", want: ""},
	{text: "80", want: "80"},
	{text: " 7000 - 7002 ,\t80,\r\n", want: "80,7000-7002"},
	{text: "5-9,1-4,7,65535", want: "1-9,65535"},
	{text: "080", want: "80"},
	{text: "9-5", wantErr: "reversed: write 5-9"},
	{text: "0", wantErr: `"0" is not a port`},
	{text: "65536", wantErr: `"65536" is not a port`},
	{text: "+80", wantErr: "not a port"},
	{text: "1-2-3", wantErr: "not a port"},
	{text: "80,,81", wantErr: `"" is not a port`},
	{text: ",", wantErr: "not a port"},
	{text: "80 81", wantErr: "commas between"},
	{text: "7000\u20137002", wantErr: `"7000\u20137002"`},
	{text: "\ufeff80", wantErr: `"\ufeff80"`},
	{text: strings.Repeat("1,", portset.MaxTextLen), wantErr: "the limit is 16384"},
}

func TestParse(t *testing.T) {
	for _, c := range parseCases {
		set, err := portset.Parse(c.text)
		if c.wantErr != "" {
			if err == nil || !strings.Contains(err.Error(), c.wantErr) {
				t.Errorf("Parse(%.40q) fails with %v, want %q", c.text, err, c.wantErr)
			}
		} else if err != nil || set.String() != c.want {
			t.Errorf("Parse(%q) = %s, %v; want %s", c.text, set, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range parseCases[:len(parseCases)-1] {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, err := portset.Parse(text)
		if err != nil {
			return
		}
		previous := -1
		for _, r := range set.Ranges() {
			if int(r.First) <= previous+1 || r.Last < r.First {
				t.Fatalf("Parse(%q) = %s, which is not in normal form", text, set)
			}
			previous = int(r.Last)
		}
		if again, err := portset.Parse(set.String()); err != nil || !again.Equal(set) {
			t.Fatalf("%s reads back as %s, %v", set, again, err)
		}
	})
}

// The universe is the lowest and the highest ports, where overflows would show.
func TestSetsAgreeWithMaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 24
		base := rapid.SampledFrom([]int{1, portset.MaxPort - size + 1}).Draw(t, "base")
		span := rapid.Custom(func(t *rapid.T) portset.Range {
			offset := rapid.IntRange(0, size-1).Draw(t, "offset")
			return portset.Span(base+offset, rapid.IntRange(1, min(5, size-offset)).Draw(t, "count"))
		})
		draw := func(label string) (portset.Set, map[int]bool) {
			ranges, model := rapid.SliceOfN(span, 0, 6).Draw(t, label), map[int]bool{}
			for _, r := range ranges {
				for port := int(r.First); port <= int(r.Last); port++ {
					model[port] = true
				}
			}
			return portset.New(ranges...), model
		}
		a, inA := draw("a")
		b, inB := draw("b")
		probe, shared, probed := span.Draw(t, "probe"), 0, 0
		for port := base; port < base+size; port++ {
			for name, c := range map[string]struct {
				set  portset.Set
				want bool
			}{
				"union":      {a.Union(b), inA[port] || inB[port]},
				"intersect":  {a.Intersect(b), inA[port] && inB[port]},
				"subtract":   {a.Subtract(b), inA[port] && !inB[port]},
				"complement": {a.Complement(), !inA[port]},
			} {
				if c.set.Contains(portset.Span(port, 1)) != c.want {
					t.Fatalf("%s of %s and %s is %s, wrong at %d", name, a, b, c.set, port)
				}
			}
			if inA[port] && inB[port] {
				shared++
			}
			if inA[port] && probe.Overlaps(portset.Span(port, 1)) {
				probed++
			}
		}
		if a.Len() != len(inA) || a.IntersectLen(b) != shared || a.Overlaps(probe) != (probed > 0) || a.Contains(probe) != (probed == probe.Len()) {
			t.Fatalf("%s miscounts itself, %s or %s", a, b, probe)
		}
	})
}
