package text

import (
	"iter"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Number is a number that could be a port, at the bytes from Start up to End.
type Number struct{ Value, Start, End int }

// word matches as much as belongs together. It is compiled late, because the probe helper starts once for every probe.
var word = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\w*\d(?:\.\d\w*)+|\w+`)
})

// Numbers yields the whole numbers from 1 to 65535 in s. It finds 80 in "db:80" and in "80-89", and
// not in 8080, 080, 80m, web_80, 0.80, a UUID, or an IP address such as 10.0.0.80 or 2001:db8::80.
func Numbers(s string) iter.Seq[Number] {
	return func(yield func(Number) bool) {
		for at := 0; ; {
			span := word().FindStringIndex(s[at:])
			if span == nil {
				return
			}
			start, end := at+span[0], at+span[1]
			if at = end; s[start] < '1' || s[start] > '9' {
				continue
			}
			if value, err := strconv.ParseUint(s[start:end], 10, 16); err == nil && !isInIPv6(s, start, end) && !yield(Number{int(value), start, end}) {
				return
			}
		}
	}
}

func isInIPv6(s string, start, end int) bool {
	const characters, longest = "0123456789abcdefABCDEF:", 45
	before, after := s[max(0, start-longest):start], s[end:min(len(s), end+longest)]
	start -= len(before) - len(strings.TrimRight(before, characters))
	end += len(after) - len(strings.TrimLeft(after, characters))
	_, err := netip.ParseAddr(s[start:end])
	return err == nil
}
