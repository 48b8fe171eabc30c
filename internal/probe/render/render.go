// Package render owns the writing of a pod's assigned ports into its configuration files. It
// copies volumes, and changes no byte but those of our variables and of the replaced numbers.
//
// Any volume may hold a Secret, so a message gives a file's name and a line's number, and never its text.
package render

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// MaxFileSize is the largest file that is rendered, in bytes. It is all that a ConfigMap or a Secret can hold.
const MaxFileSize = 1 << 20

// Volume says what to change in one volume.
type Volume struct {
	// Secret keeps even a misspelt variable's name out of messages.
	Secret bool
	// Expand has the HOSTPORT_ variables expanded in every file.
	Expand bool
	// Blocks has the old numbers to replace, by the path of each file.
	Blocks map[string][]Block
}

// Block is Count consecutive numbers from Old, which become those from New.
type Block struct {
	Request         string
	Old, New, Count int
}

// Copy makes the directory out a rendered copy of the volume that is mounted at in. It returns how many
// places it has changed. lookUp returns a variable's value, or false if the pod has no such variable.
func (v Volume) Copy(in, out string, lookUp func(string) (string, bool)) (changes int, err error) {
	c := copier{editor: editor{Volume: v, lookUp: lookUp}, in: in, out: out}
	if err := empty(out); err != nil {
		return 0, err
	}
	if err := c.copyDir("."); err != nil {
		return 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(v.Blocks)) {
		if !slices.Contains(c.copied, name) {
			return 0, fmt.Errorf("it has no file %q: give the option file one of %q", name, c.copied[:min(len(c.copied), 10)])
		}
	}
	return c.changes, nil
}

// empty removes what an earlier run has left. An init container runs again whenever its pod gets a new sandbox.
func empty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// The container runtime owns the directories that it has made to mount other volumes on.
		if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

type copier struct {
	editor
	in, out string
	copied  []string
}

// copyDir follows links. The kubelet keeps a volume's files under names that start with "..", and links to them.
func (c *copier) copyDir(dir string) error {
	entries, err := os.ReadDir(filepath.Join(c.in, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); !strings.HasPrefix(name, "..") {
			if err := c.copyEntry(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *copier) copyEntry(name string) error {
	info, err := os.Stat(filepath.Join(c.in, name))
	if err != nil {
		return err
	}
	target := filepath.Join(c.out, name)
	if info.IsDir() {
		// The mode has the set-group-ID bit, by which the files get the pod's fsGroup.
		if err := errors.Join(os.MkdirAll(target, info.Mode()), os.Chmod(target, info.Mode())); err != nil {
			return err
		}
		return c.copyDir(name)
	}
	content, err := read(filepath.Join(c.in, name))
	if err == nil {
		content, err = c.edit(content, c.Blocks[name])
	}
	if err != nil {
		return fmt.Errorf("the file %q: %w", name, err)
	}
	c.copied = append(c.copied, name)
	return errors.Join(os.WriteFile(target, []byte(content), info.Mode()), os.Chmod(target, info.Mode())) // whatever the umask is
}

func read(name string) (string, error) {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrPermission) {
		return "", fmt.Errorf("user %d may not read it: give the pod an fsGroup, or the file a mode such as 0444", os.Getuid())
	} else if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if len(data) > MaxFileSize {
		err = errors.New("it is larger than the limit of 1 MiB: move it to a volume that is not rendered")
	}
	return string(data), errors.Join(err, file.Close())
}
