// Command benchreport turns the output of `make bench` into the tables and the
// chart of docs/performance.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/perf/benchfmt"
)

func main() {
	docs := flag.String("docs", "docs", "the directory of performance.md")
	flag.Parse()
	if err := run(*docs, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

var figures = regexp.MustCompile(`(?s)<!-- benchreport -->.*<!-- /benchreport -->`)

func run(docs string, files []string) error {
	measured, err := read(files)
	if err != nil {
		return err
	}
	path := filepath.Join(docs, "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page = figures.ReplaceAllLiteral(page, []byte("<!-- benchreport -->\n"+tables(measured)+"<!-- /benchreport -->"))
	return errors.Join(os.WriteFile(path, page, 0o644), os.WriteFile(filepath.Join(docs, "performance.svg"), []byte(chart(measured)), 0o644))
}

// results maps "NAME UNIT" to its value in each repeat.
type results map[string]samples

var repeatSuffix = regexp.MustCompile(`(/repeat=\d+)?(-\d+)?$`)

func read(paths []string) (results, error) {
	measured, files := results{}, benchfmt.Files{Paths: paths}
	for files.Scan() {
		if result, ok := files.Result().(*benchfmt.Result); ok {
			for _, value := range result.Values {
				key := repeatSuffix.ReplaceAllString(result.Name.String(), "") + " " + value.Unit
				measured[key] = append(measured[key], value.Value)
			}
		}
	}
	return measured, files.Err()
}

func (r results) get(name, unit string) samples {
	s, ok := r[name+" "+unit]
	if !ok {
		log.Fatalf("no result for %s in %s: run all of `make bench`", name, unit)
	}
	return s
}

type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

// over divides each repeat by the same repeat of o.
func (s samples) over(o samples) samples {
	return s.with(o, func(a, b float64) float64 { return a / b })
}

func (s samples) minus(o samples) samples {
	return s.with(o, func(a, b float64) float64 { return a - b })
}

func (s samples) with(o samples, combine func(a, b float64) float64) samples {
	combined := make(samples, min(len(s), len(o)))
	for i := range combined {
		combined[i] = combine(s[i], o[i])
	}
	return combined
}

// spread returns the median, with the lowest and the highest value.
func (s samples) spread(format string) string {
	return fmt.Sprintf(format+" ("+format+" to "+format+")", s.median(), slices.Min(s), slices.Max(s))
}
