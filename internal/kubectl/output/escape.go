// Package output owns how the kubectl plugin prints: tables, JSON and YAML, one
// item at a time, and never with a control code from the cluster.
package output

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Line escapes everything in s that a terminal would act on instead of showing.
func Line(s string) string { return escape(s, unicode.IsGraphic) }

// Text is like Line, but keeps line breaks.
func Text(s string) string {
	return escape(s, func(r rune) bool { return r == '\n' || unicode.IsGraphic(r) })
}

// escape uses JSON's notation, so that escaped JSON keeps its value.
func escape(s string, keep func(rune) bool) string {
	var b strings.Builder
	b.Grow(len(s))
	for _, r := range s {
		if keep(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
