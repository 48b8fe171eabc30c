package advice

import (
	"iter"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/text"
)

// oldNumber is a number that a request replaces, and on which the process stops listening.
type oldNumber struct {
	number  int32
	request *podports.Request
	// offset is the number's place in the request's block.
	offset int
}

// moved passes over a request that is forwarded to the old number, which then stays right.
func (r *review) moved(number int32, protocols podports.Protocols) (oldNumber, bool) {
	request, offset := podports.Replacing(r.requests, number, protocols)
	return oldNumber{number, request, offset}, request != nil && request.Moves()
}

// variable returns the one that delivers the new number, or "" for a port inside a block.
func (o oldNumber) variable() string {
	switch o.offset {
	case 0:
		return podports.Variable(o.request.Name)
	case o.request.Count - 1:
		return podports.Variable("last-" + o.request.Name)
	}
	return ""
}

// match is an old number at content[start:end].
type match struct {
	oldNumber
	start, end int
}

func (r *review) matches(content string) iter.Seq[match] {
	return func(yield func(match) bool) {
		for n := range text.Numbers(content) {
			if old, ok := r.moved(int32(n.Value), podports.AllProtocols); ok && !yield(match{old, n.Start, n.End}) {
				return
			}
		}
	}
}

// distinct returns each old number in the content once.
func (r *review) distinct(content string) (found []oldNumber) {
	seen := map[int32]bool{}
	for m := range r.matches(content) {
		if !seen[m.number] {
			seen[m.number], found = true, append(found, m.oldNumber)
		}
	}
	return found
}
