package probe

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"hostports.dev/scheduler/internal/probe/render"
)

// render copies each volume that the flags name from /in to /out.
func (p Process) render(args []string) error {
	volumes := map[string]*render.Volume{}
	named := func(name string) *render.Volume {
		if volumes[name] == nil {
			volumes[name] = &render.Volume{Blocks: map[string][]render.Block{}}
		}
		return volumes[name]
	}
	flags := flag.NewFlagSet("render", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("secret", "", func(name string) error { named(name).Secret = true; return nil })
	flags.Func("expand", "", func(name string) error { named(name).Expand = true; return nil })
	flags.Func("replace", "", func(value string) error {
		block, file, err := p.parseReplace(value)
		name, path, _ := strings.Cut(file, "/")
		named(name).Blocks[path] = append(named(name).Blocks[path], block)
		return err
	})
	if err := flags.Parse(args); err != nil {
		return err
	} else if flags.NArg() > 0 || len(volumes) == 0 {
		return errors.New(usage)
	}
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		if !fs.ValidPath(name) || strings.ContainsAny(name, "./") {
			return fmt.Errorf("%q is not the name of a volume", name)
		}
		changes, err := volumes[name].Copy(filepath.Join(p.Root, "in", name), filepath.Join(p.Root, "out", name), p.LookupEnv)
		if err != nil {
			return fmt.Errorf("cannot render the volume %s: %w", name, err)
		}
		report := fmt.Sprintf("changed %d place(s)", changes)
		if changes == 0 {
			report = "no text file has a variable such as $(HOSTPORT_NAME), with round brackets, so nothing was changed"
		}
		if _, err := fmt.Fprintf(p.Log, "volume %s: %s\n", name, report); err != nil {
			return err
		}
	}
	return nil
}

// parseReplace reads REQUEST:OLD:COUNT:FILE.
func (p Process) parseReplace(value string) (block render.Block, file string, err error) {
	malformed := errors.New("write REQUEST:OLD:COUNT:VOLUME/PATH")
	parts := strings.SplitN(value, ":", 4)
	if len(parts) < 4 {
		return block, "", malformed
	}
	old, oldErr := strconv.ParseUint(parts[1], 10, 16)
	count, countErr := strconv.ParseUint(parts[2], 10, 16)
	if oldErr != nil || countErr != nil {
		return block, "", malformed
	}
	assigned, err := p.portOf(parts[0])
	return render.Block{Request: parts[0], Old: int(old), New: assigned, Count: int(count)}, parts[3], err
}
