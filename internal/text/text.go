// Package text handles users' text: it finds the port numbers in it, and makes it safe to put in a message.
package text

import (
	"strconv"
	"strings"
)

const maxQuoted = 80

// Quote returns s, cut to a readable length, as a quoted ASCII string.
//
// It also escapes "%": kube-scheduler passes a plugin's reason to the event
// recorder as a format string.
func Quote(s string) string {
	if len(s) > maxQuoted {
		s = s[:maxQuoted] + "..."
	}
	return strings.ReplaceAll(strconv.QuoteToASCII(s), "%", `\x25`)
}

// Printable returns s with a question mark for each character that could break a line or steer a terminal.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return '?'
	}, s)
}
