package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"hostports.dev/scheduler/internal/text"
)

// reference also matches a variable of ours that is mistyped, so that it is refused
// and not left as it stands. It is compiled late, because a probe has no use for it.
var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\([ \t]*(?:HOSTPORT_[-\w]*[ \t]*\)?|(?i:hostport_[-\w]*)[ \t]*\))`)
})

// editor changes the text of one volume's files.
type editor struct {
	Volume
	lookUp  func(string) (string, bool)
	changes int
}

// edit makes all its changes in one pass, so that it never takes a number that it has written for an old one.
func (e *editor) edit(content string, blocks []Block) (string, error) {
	if strings.Contains(content, "\x00") {
		return content, e.checkBinary(content, blocks)
	}
	var edited strings.Builder
	at, found := 0, map[string]bool{}
	if e.Expand {
		for _, span := range reference().FindAllStringIndex(content, -1) {
			value, err := e.expand(content[span[0]:span[1]])
			if err != nil {
				return "", fmt.Errorf("line %d %w", 1+strings.Count(content[:span[0]], "\n"), err)
			}
			e.replace(&edited, content[at:span[0]], blocks, found)
			edited.WriteString(value)
			at = span[1]
			e.changes++
		}
	}
	e.replace(&edited, content[at:], blocks, found)
	if i := slices.IndexFunc(blocks, func(b Block) bool { return !found[b.Request] }); i >= 0 {
		return "", fmt.Errorf("it does not have %d as a whole number, which the request %s replaces: write the port in the file, or correct the options replaces and file", blocks[i].Old, blocks[i].Request)
	}
	return edited.String(), nil
}

// checkBinary refuses a file with zero bytes that is meant to be changed. Any other is copied as it is.
func (e *editor) checkBinary(content string, blocks []Block) error {
	isWideText := e.Expand && !reference().MatchString(content) && reference().MatchString(strings.ReplaceAll(content, "\x00", ""))
	if isWideText || len(blocks) > 0 {
		return errors.New("it is in UTF-16, or is not text: save it as UTF-8")
	}
	return nil
}

func (e *editor) expand(written string) (string, error) {
	name, closed := strings.CutSuffix(written[len("$("):], ")")
	if value, known := e.lookUp(name); closed && known {
		return value, nil
	}
	what := text.Quote(written)
	if e.Secret {
		what = "a $(HOSTPORT_...)"
	}
	return "", fmt.Errorf("has %s, which is none of the pod's variables: write $(HOSTPORT_NAME) in capitals for the request NAME, $(HOSTPORT_LAST_NAME) if it has count, or $(HOSTPORT_ADDRESS)", what)
}

// replace writes part of a file with the new numbers, and notes the requests whose old ones it has found.
func (e *editor) replace(edited *strings.Builder, part string, blocks []Block, found map[string]bool) {
	at := 0
	if len(blocks) > 0 {
		for number := range text.Numbers(part) {
			if block, offset := blockOf(number.Value, blocks); block != nil {
				edited.WriteString(part[at:number.Start] + strconv.Itoa(block.New+offset))
				at, found[block.Request] = number.End, true
				e.changes++
			}
		}
	}
	edited.WriteString(part[at:])
}

// blockOf returns the block that has an old number, and the offset there. Of two, it is the one that starts nearer.
func blockOf(number int, blocks []Block) (found *Block, offset int) {
	for i, block := range blocks {
		if at := number - block.Old; at >= 0 && at < block.Count && (found == nil || at < offset) {
			found, offset = &blocks[i], at
		}
	}
	return found, offset
}
