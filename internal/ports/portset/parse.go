package portset

import (
	"fmt"
	"strconv"
	"strings"

	"hostports.dev/scheduler/internal/text"
)

// MaxTextLen is the longest text that Parse reads, in bytes.
const MaxTextLen = 16 << 10

// Parse reads comma-separated ports and ranges, such as "80, 7000-7002". White
// space around a number and one trailing comma make no difference. Ranges may
// overlap and come in any order. Blank text is the empty set.
func Parse(s string) (Set, error) {
	if len(s) > MaxTextLen {
		return Set{}, fmt.Errorf("the list of ports has %d bytes; the limit is %d", len(s), MaxTextLen)
	}
	if s = strings.TrimSpace(s); s == "" {
		return Set{}, nil
	}
	var ranges []Range
	for part := range strings.SplitSeq(strings.TrimSuffix(s, ","), ",") {
		r, err := parseRange(part)
		if err != nil {
			return Set{}, err
		}
		ranges = append(ranges, r)
	}
	return mergeInPlace(ranges), nil
}

// MustParse is Parse for constants. It panics on an error.
func MustParse(s string) Set {
	set, err := Parse(s)
	if err != nil {
		panic(err)
	}
	return set
}

func parseRange(s string) (Range, error) {
	from, to, isRange := strings.Cut(s, "-")
	if !isRange {
		to = from
	}
	first, firstOK := ParsePort(from)
	last, lastOK := ParsePort(to)
	switch {
	case !firstOK || !lastOK:
		return Range{}, fmt.Errorf("%s is not a port or a range: write N or N-M, from 1 to %d, with commas between", text.Quote(strings.TrimSpace(s)), MaxPort)
	case first > last:
		return Range{}, fmt.Errorf("the range %d-%d is reversed: write %d-%d", first, last, last, first)
	}
	return Range{first, last}, nil
}

// ParsePort reads a decimal number from 1 to MaxPort, with any white space around it.
func ParsePort(s string) (uint16, bool) {
	n, err := strconv.ParseUint(strings.TrimSpace(s), 10, 16)
	return uint16(n), err == nil && n > 0
}
