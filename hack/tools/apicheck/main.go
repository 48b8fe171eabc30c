// Command apicheck fails if the Go API under pkg/ in one source tree would break
// a program that was written against another. The apidiff command cannot compare
// two trees of one module, and exits with 0 whatever it finds.
package main

import (
	"errors"
	"log"
	"os"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: apicheck OLD_DIR NEW_DIR")
	}
	released, oldErr := load(os.Args[1])
	current, newErr := load(os.Args[2])
	if err := errors.Join(oldErr, newErr); err != nil {
		log.Fatal(err)
	}
	broken := false
	for _, change := range apidiff.ModuleChanges(released, current).Changes {
		if !change.Compatible {
			log.Print(change.Message)
			broken = true
		}
	}
	if broken {
		log.Fatal("These changes break the released API: keep the old names working, and mark them as deprecated")
	}
}

// load checks types from source, so a release on an older Kubernetes need not be compiled.
func load(dir string) (*apidiff.Module, error) {
	const mode = packages.NeedName | packages.NeedModule | packages.NeedTypes | packages.NeedImports | packages.NeedDeps
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: mode}, "./pkg/...")
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 || len(loaded) == 0 {
		return nil, errors.New("cannot load the packages of " + dir)
	}
	module := &apidiff.Module{Path: loaded[0].Module.Path}
	for _, p := range loaded {
		module.Packages = append(module.Packages, p.Types)
	}
	return module, nil
}
