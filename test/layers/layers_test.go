// Package layers checks the direction of imports. It reads the source, and so
// covers the files of every platform and build tag.
package layers

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "hostports.dev/scheduler/"

// part is a directory, with the packages below it that no longer entry names.
type part struct {
	dir string
	// program is empty for a part that any program may use.
	program string
}

// layers lists the parts from the top down. A part imports only from lower layers.
var layers = [][]part{
	{{"cmd/sandbox", "sandbox"}, {"cmd/scheduler", "scheduler"}, {"cmd/agent", "agent"}, {"cmd/controller", "controller"}, {"cmd/probe", "probe"}, {"cmd/kubectl-hostports", "kubectl"}},
	{{"internal/sandbox", "sandbox"}},
	{{"pkg/command", "scheduler"}},
	{{"pkg/plugins", "scheduler"}},
	{{"internal/scheduler", "scheduler"}, {"internal/agent", "agent"}, {"internal/controller", "controller"}, {"internal/probe", "probe"}, {"internal/kubectl", "kubectl"}},
	{{dir: "internal/admission"}, {dir: "internal/kube"}},
	{{dir: "internal/ports"}},
	{{dir: "internal/ports/allocator"}},
	{{dir: "internal/ports/pools"}},
	{{dir: "pkg/apis"}},
	{{dir: "internal/ports/nodeconfig"}},
	{{dir: "internal/ports/podports"}},
	{{dir: "internal/ports/portset"}},
	{{dir: "internal/text"}, {dir: "internal/version"}, {dir: "manifests"}, {dir: "examples"}},
}

// locate returns the part that a directory belongs to, and its index in layers or -1.
func locate(dir string) (part, int) {
	for ; dir != "."; dir = path.Dir(dir) {
		for depth, layer := range layers {
			if i := slices.IndexFunc(layer, func(p part) bool { return p.dir == dir }); i >= 0 {
				return layer[i], depth
			}
		}
	}
	return part{}, -1
}

// check says why the package in dir may not have this import, or returns nil.
func check(dir, imported string) error {
	from, fromDepth := locate(dir)
	target, ours := strings.CutPrefix(imported, module)
	to, toDepth := locate(target)
	switch {
	case fromDepth < 0:
		return fmt.Errorf("%s is in no layer", dir)
	case strings.HasPrefix(imported, "k8s.io/kubernetes/") && from.program != "scheduler" && from.program != "sandbox":
		return fmt.Errorf("only the scheduler and the sandbox may link %s", imported)
	case strings.HasPrefix(imported, "sigs.k8s.io/controller-runtime") && from.program != "controller":
		return fmt.Errorf("only the controller may link %s", imported)
	case strings.HasPrefix(imported, "k8s.io/client-go/") && (strings.HasPrefix(dir, "internal/ports/") || dir == "internal/admission"):
		return fmt.Errorf("the rules do no I/O, and so have no use for %s", imported)
	case !ours || from == to:
		return nil
	case toDepth <= fromDepth:
		return fmt.Errorf("%s is not in a layer below %s", target, from.dir)
	case to.program != "" && to.program != from.program && from.program != "sandbox": // which runs the others
		return fmt.Errorf("%s belongs to another program", target)
	}
	return nil
}

func TestImportsPointDown(t *testing.T) {
	tree := os.DirFS("../..")
	for _, root := range []string{"cmd", "internal", "pkg", "manifests", "examples"} {
		err := fs.WalkDir(tree, root, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path.Join("../..", name), nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, spec := range file.Imports {
				if err := check(path.Dir(name), strings.Trim(spec.Path.Value, `"`)); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestWrongImportsAreRefused(t *testing.T) {
	for _, c := range []struct{ dir, imported string }{
		{"internal/ports/portset", module + "internal/ports/podports"},
		{"internal/text", module + "internal/ports/portset"},
		{"internal/agent/plan", module + "internal/kubectl/output"},
		{"internal/scheduler/state", "sigs.k8s.io/controller-runtime/pkg/client"},
		{"internal/admission", "k8s.io/client-go/rest"},
		{"internal/ports/claims", module + "internal/admission"},
		{"internal/scheduler/state", module + "pkg/plugins/hostports"},
		{"pkg/command", module + "internal/kubectl"},
		{"cmd/kubectl-hostports", module + "pkg/command"},
		{"internal/sandbox", module + "test/testenv"},
		{"internal/kubectl/cluster", "k8s.io/kubernetes/pkg/scheduler"},
		{"internal/ports/profiles", "k8s.io/kubernetes/pkg/scheduler/apis/config"},
		{"pkg/unlisted", "fmt"},
	} {
		if check(c.dir, c.imported) == nil {
			t.Errorf("%s may import %s", c.dir, c.imported)
		}
	}
}
