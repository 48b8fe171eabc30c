// Package portset owns port numbers: ranges, sets of ranges and their text form.
// It imports nothing from Kubernetes.
package portset

import (
	"slices"
	"strconv"
	"strings"
)

// MaxPort is the highest port number.
const MaxPort = 65535

// Range is the ports from First to Last, both included.
type Range struct {
	First, Last uint16
}

// Span returns the range of count ports that starts at first. The caller makes
// sure that it ends at or before MaxPort.
func Span(first, count int) Range {
	return Range{First: uint16(first), Last: uint16(first + count - 1)}
}

// Len returns the number of ports in r.
func (r Range) Len() int { return int(r.Last) - int(r.First) + 1 }

// Overlaps reports whether r and o share a port.
func (r Range) Overlaps(o Range) bool { return r.First <= o.Last && o.First <= r.Last }

// String returns "N" or "N-M".
func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return strconv.Itoa(int(r.First)) + "-" + strconv.Itoa(int(r.Last))
}

// Set is an immutable set of ports; the zero value is empty. It is stored as
// sorted ranges, so its size follows the number of gaps, not of ports.
type Set struct {
	ranges []Range // ascending; no two overlap or touch
}

// New returns the set of the ports in any of the ranges.
func New(ranges ...Range) Set { return mergeInPlace(slices.Clone(ranges)) }

func mergeInPlace(ranges []Range) Set {
	if len(ranges) == 0 {
		return Set{}
	}
	slices.SortFunc(ranges, func(a, b Range) int { return int(a.First) - int(b.First) })
	merged := ranges[:1]
	for _, r := range ranges[1:] {
		if last := &merged[len(merged)-1]; int(r.First) <= int(last.Last)+1 {
			last.Last = max(last.Last, r.Last)
		} else {
			merged = append(merged, r)
		}
	}
	return Set{merged}
}

// Ranges returns the set's ranges in ascending order. The caller must not change them.
func (s Set) Ranges() []Range { return s.ranges }

// IsEmpty reports whether s has no port.
func (s Set) IsEmpty() bool { return len(s.ranges) == 0 }

// Len returns the number of ports in s.
func (s Set) Len() int {
	n := 0
	for _, r := range s.ranges {
		n += r.Len()
	}
	return n
}

// Equal reports whether s and o have the same ports.
func (s Set) Equal(o Set) bool { return slices.Equal(s.ranges, o.ranges) }

// Next returns the lowest range that ends at or after port.
func (s Set) Next(port int) (Range, bool) {
	// The binary search is written out because this is Filter's inner loop, where a callback doubles the cost.
	lo, hi := 0, len(s.ranges)
	for lo < hi {
		if mid := int(uint(lo+hi) >> 1); int(s.ranges[mid].Last) < port {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	if lo == len(s.ranges) {
		return Range{}, false
	}
	return s.ranges[lo], true
}

// Contains reports whether every port of r is in s.
func (s Set) Contains(r Range) bool {
	next, ok := s.Next(int(r.First))
	return ok && next.First <= r.First && r.Last <= next.Last
}

// Overlaps reports whether any port of r is in s.
func (s Set) Overlaps(r Range) bool {
	next, ok := s.Next(int(r.First))
	return ok && next.First <= r.Last
}

// Union returns the ports in s or o.
func (s Set) Union(o Set) Set {
	switch {
	case o.IsEmpty():
		return s
	case s.IsEmpty():
		return o
	}
	return mergeInPlace(slices.Concat(s.ranges, o.ranges))
}

// Intersect returns the ports in both s and o.
func (s Set) Intersect(o Set) Set {
	var both []Range
	s.eachShared(o, func(r Range) { both = append(both, r) })
	return Set{both}
}

// IntersectLen returns the number of ports in both s and o.
func (s Set) IntersectLen(o Set) int {
	n := 0
	s.eachShared(o, func(r Range) { n += r.Len() })
	return n
}

func (s Set) eachShared(o Set, visit func(Range)) {
	for a, b := s.ranges, o.ranges; len(a) > 0 && len(b) > 0; {
		if a[0].Overlaps(b[0]) {
			visit(Range{max(a[0].First, b[0].First), min(a[0].Last, b[0].Last)})
		}
		if a[0].Last < b[0].Last {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
}

// Subtract returns the ports in s and not in o.
func (s Set) Subtract(o Set) Set {
	if o.IsEmpty() {
		return s
	}
	return s.Intersect(o.Complement())
}

// Complement returns the ports from 1 to MaxPort that are not in s.
func (s Set) Complement() Set {
	gaps := make([]Range, 0, len(s.ranges)+1)
	next := 1
	for _, r := range s.ranges {
		if next < int(r.First) {
			gaps = append(gaps, Range{uint16(next), r.First - 1})
		}
		next = int(r.Last) + 1
	}
	if next <= MaxPort {
		gaps = append(gaps, Range{uint16(next), MaxPort})
	}
	return Set{gaps}
}

// String returns the form that Parse reads, such as "80,7000-7002".
func (s Set) String() string {
	parts := make([]string, len(s.ranges))
	for i, r := range s.ranges {
		parts[i] = r.String()
	}
	return strings.Join(parts, ",")
}
