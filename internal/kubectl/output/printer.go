package output

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"unicode"

	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// Format is a value of the --output flag.
type Format string

// The formats that every command has.
const (
	Table Format = ""
	Wide  Format = "wide"
	JSON  Format = "json"
	YAML  Format = "yaml"
)

// IsTable reports whether the format is for people.
func (f Format) IsTable() bool { return f == Table || f == Wide }

// Options is what the user has asked of the output.
type Options struct {
	Format    Format
	NoHeaders bool
}

// Column is one column of a table of T.
type Column[T any] struct {
	Header string
	Cell   func(T) string
	// Wide keeps the column for the Wide format.
	Wide bool
}

// alignRows is how many rows a table holds back to align them. Columns only widen after that.
const alignRows = 5000

// Printer prints items as they come: rows of a table, or one document each.
type Printer[T any] struct {
	options Options
	columns []Column[T]
	out     *bufio.Writer
	table   interface {
		io.Writer
		Flush() error
	}
	rows int
}

// NewPrinter returns a printer that writes nothing before its first item.
func NewPrinter[T any](w io.Writer, options Options, columns []Column[T]) *Printer[T] {
	out := bufio.NewWriter(w)
	if options.Format != Wide {
		columns = slices.DeleteFunc(slices.Clone(columns), func(c Column[T]) bool { return c.Wide })
	}
	return &Printer[T]{options: options, columns: columns, out: out, table: printers.GetNewTabWriter(out)}
}

// Print adds an item, which may not show before Flush.
func (p *Printer[T]) Print(item T) error {
	switch p.options.Format {
	case JSON:
		return p.encode("", item, "", "\n")
	case YAML:
		return p.encode("---\n", item, "", "")
	}
	if p.rows == 0 && !p.options.NoHeaders {
		if err := p.row(func(c Column[T]) string { return c.Header }); err != nil {
			return err
		}
	}
	if err := p.row(func(c Column[T]) string { return cmp.Or(Line(c.Cell(item)), "<none>") }); err != nil {
		return err
	}
	if p.rows++; p.rows%alignRows == 0 {
		return p.Flush()
	}
	return nil
}

// Flush writes what has been held back.
func (p *Printer[T]) Flush() error {
	if err := p.table.Flush(); err != nil {
		return err
	}
	return p.out.Flush()
}

func (p *Printer[T]) row(cell func(Column[T]) string) error {
	cells := make([]string, len(p.columns))
	for i, c := range p.columns {
		cells[i] = cell(c)
	}
	_, err := io.WriteString(p.table, strings.Join(cells, "\t")+"\n")
	return err
}

// encode writes an item between before and after. With an indent, it is an entry of a list.
func (p *Printer[T]) encode(before string, item T, indent, after string) error {
	data, err := json.MarshalIndent(item, indent, "    ")
	if err != nil {
		return err
	}
	text := Text(string(data))
	if p.options.Format == YAML {
		// YAML's parser refuses raw control codes, and also escaped surrogate pairs.
		text = escape(string(data), func(r rune) bool { return r == '\n' || r > 0xffff || unicode.IsGraphic(r) })
		if indent != "" {
			text = "[" + text + "]"
		}
		if data, err = yaml.JSONToYAML([]byte(text)); err != nil {
			return err
		}
		text = Text(string(data))
	}
	_, err = fmt.Fprint(p.out, before, text, after)
	return err
}

// List prints a table, or one document whose key "items" has the items. It
// streams them, so they need not all fit in memory.
func List[T any](w io.Writer, options Options, columns []Column[T], items iter.Seq[T]) error {
	const indent = "        "
	var first, next, end, empty string
	switch options.Format {
	case JSON:
		first, next, end, empty = "{\n    \"items\": [\n"+indent, ",\n"+indent, "\n    ]\n}\n", "{\n    \"items\": []\n}\n"
	case YAML:
		first, empty = "items:\n", "items: []\n"
	}
	p, before, last := NewPrinter(w, options, columns), first, empty
	for item := range items {
		var err error
		if options.Format.IsTable() {
			err = p.Print(item)
		} else {
			err = p.encode(before, item, indent, "")
		}
		if err != nil {
			return err
		}
		before, last = next, end
	}
	if _, err := p.out.WriteString(last); err != nil {
		return err
	}
	return p.Flush()
}
