package render

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	kubelet "k8s.io/kubernetes/pkg/volume/util"
)

func lookUp(name string) (string, bool) {
	value, ok := map[string]string{"HOSTPORT_WEB": "20000", "HOSTPORT_WEB_80": "81", "HOSTPORT_ADDRESS_IPV6": "", "HOME": "/root", "OTHER": "x"}[name]
	return value, ok
}

var (
	web  = Block{Request: "web", Old: 80, New: 20000, Count: 1}
	pair = Block{Request: "pair", Old: 80, New: 20000, Count: 2}
)

func utf16(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text) // the tests' text is valid
	return encoded
}

var edits = []struct {
	name     string
	expand   bool
	blocks   []Block
	in, want string
	wantErr  string
}{
	{name: "variables", expand: true, in: "a $(HOSTPORT_WEB)$(HOSTPORT_WEB) [$(HOSTPORT_ADDRESS_IPV6)]", want: "a 2000020000 []"},
	{name: "all else stays", expand: true, in: "\ufeff$HOME $(OTHER) $$ ${HOSTPORT_WEB} $(hostport_of x)\r\n\xe9 $(HOSTPORT_WEB)\r$", want: "\ufeff$HOME $(OTHER) $$ ${HOSTPORT_WEB} $(hostport_of x)\r\n\xe9 20000\r$"},
	{name: "empty", expand: true},
	{name: "binary", expand: true, in: "\xff\xfe\x00$(HOSTPORT_WEB)$(HOSTPORT_X)", want: "\xff\xfe\x00$(HOSTPORT_WEB)$(HOSTPORT_X)"},
	{name: "not asked to expand", blocks: []Block{web}, in: "$(HOSTPORT_X) $(HOSTPORT_WEB) 80", want: "$(HOSTPORT_X) $(HOSTPORT_WEB) 20000"},
	{name: "unknown", expand: true, in: "a\r\nb $(HOSTPORT_WBE)", wantErr: `line 2 has "$(HOSTPORT_WBE)"`},
	{name: "lower case", expand: true, in: "$(hostport_web)", wantErr: "in capitals"},
	{name: "spaces", expand: true, in: "$( HOSTPORT_WEB )", wantErr: "none of the pod's variables"},
	{name: "unclosed", expand: true, in: "$(HOSTPORT_WEB;", wantErr: "none of the pod's variables"},
	{name: "UTF-16", expand: true, in: utf16(unicode.LittleEndian, unicode.UseBOM, "$(HOSTPORT_WEB)"), wantErr: "save it as UTF-8"},
	{name: "UTF-16 with no mark", expand: true, in: utf16(unicode.BigEndian, unicode.IgnoreBOM, "$(HOSTPORT_WEB)"), wantErr: "save it as UTF-8"},
	{name: "UTF-16 with nothing to change", expand: true, in: "\xff\xfea\x00", want: "\xff\xfea\x00"},
	{name: "UTF-16 with a number", blocks: []Block{web}, in: utf16(unicode.LittleEndian, unicode.UseBOM, "port 80"), wantErr: "save it as UTF-8"},

	{name: "whole numbers", blocks: []Block{web}, in: "\ufeff80 :80; \"80\",0.0.0.0:80 [::]:80 :::80 db:80/a port.80 80.\r\n80", want: "\ufeff20000 :20000; \"20000\",0.0.0.0:20000 [::]:20000 :::20000 db:20000/a port.20000 20000.\r\n20000"},
	{name: "parts of something else", blocks: []Block{web}, in: "8080 180 080 80m x80 a_80 10.0.0.80 80.1.1.1 v1.80 0.80 [2001:db8::80] fe80::80:1 81 79", wantErr: "does not have 80 as a whole number, which the request web"},
	{name: "a UUID", blocks: []Block{{"web", 8080, 1, 1}}, in: "123e4567-8080-12d3-a456-426614174000 8080", want: "123e4567-8080-12d3-a456-426614174000 1"},
	{name: "a block", blocks: []Block{pair}, in: "79 80-81 82", want: "79 20000-20001 82"},
	{name: "a request inside a block", blocks: []Block{pair, {"own", 81, 7, 1}}, in: "80 81", want: "20000 7"},
	{name: "numbers that swap", blocks: []Block{{"a", 1, 2, 1}, {"b", 2, 1, 1}}, in: "1 2", want: "2 1"},
	{name: "a value is not replaced again", expand: true, blocks: []Block{pair}, in: "$(HOSTPORT_WEB_80) 81", want: "81 20001"},
	{name: "one of two requests is absent", blocks: []Block{web, {"tls", 443, 1, 1}}, in: "80", wantErr: "does not have 443"},
}

func TestEdit(t *testing.T) {
	for _, c := range edits {
		got, err := (&editor{Volume: Volume{Expand: c.expand}, lookUp: lookUp}).edit(c.in, c.blocks)
		if c.wantErr == "" && (err != nil || got != c.want) || !strings.Contains(fmt.Sprint(err), c.wantErr) {
			t.Errorf("%s: got %q, %v; want %q, %s", c.name, got, err, c.want, c.wantErr)
		}
	}
}

// With every value the same as what it replaces, a file must come out as it went in.
func FuzzEdit(f *testing.F) {
	for _, c := range edits {
		f.Add(c.in)
	}
	itself := func(name string) (string, bool) { return "$(" + name + ")", name == "HOSTPORT_WEB" }
	e := &editor{Volume: Volume{Expand: true, Secret: true}, lookUp: itself}
	f.Fuzz(func(t *testing.T, in string) {
		in = "80 " + in + " $(HOSTPORT_WEB) hunter2"
		for _, blocks := range [][]Block{nil, {{"web", 80, 80, 1000}}} {
			got, err := e.edit(in, blocks)
			if err == nil && got != in || strings.Contains(fmt.Sprint(err), "hunter2") {
				t.Fatalf("%q gives %q, %v", in, got, err)
			}
		}
	})
}

type files = map[string]kubelet.FileProjection

// project writes a volume with the kubelet's own code.
func project(t *testing.T, dir string, content files) {
	t.Helper()
	writer, err := kubelet.NewAtomicWriter(dir, "test")
	if err == nil {
		err = writer.Write(content, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// listing returns the mode and text of all that is in a directory.
func listing(t *testing.T, dir string) map[string]string {
	t.Helper()
	all := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		all[name] = fmt.Sprint(info.Mode(), " ", string(data))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestCopyAndCopyAgain(t *testing.T) {
	in, out := t.TempDir(), t.TempDir()
	content := files{
		"conf.d/deep/a.conf": {Data: []byte("listen 80;"), Mode: 0o400},
		"run.sh":             {Data: []byte("$(HOSTPORT_WEB) 80"), Mode: 0o777},
		".hidden":            {Data: []byte("\x00\x01"), Mode: 0o640},
		"conf.d/..kept":      {Mode: 0o644},
	}
	want := map[string]string{"conf.d/deep/a.conf": "-r-------- listen 20000;", "run.sh": "-rwxrwxrwx 20000 80", ".hidden": "-rw-r----- \x00\x01", "conf.d/..kept": "-rw-r--r-- "}
	volume := Volume{Expand: true, Blocks: map[string][]Block{"conf.d/deep/a.conf": {web}}}
	for range 2 {
		project(t, in, content)
		changes, err := volume.Copy(in, out, lookUp)
		if diff := cmp.Diff(want, listing(t, out)); err != nil || changes != 2 || diff != "" {
			t.Errorf("%d changes, error %v, files (-want +got):\n%s", changes, err, diff)
		}
		delete(content, ".hidden")
		delete(want, ".hidden")
	}
}

func TestCopyNamesTheCause(t *testing.T) {
	for name, c := range map[string]struct {
		volume     Volume
		text, want string
	}{
		"a missing file":     {Volume{Blocks: map[string][]Block{"d/b": {web}}}, "80", `no file "d/b": give the option file one of ["d/a"]`},
		"a directory":        {Volume{Blocks: map[string][]Block{"d": {web}}}, "80", `no file "d"`},
		"at the limit":       {Volume{Expand: true}, strings.Repeat("x", MaxFileSize), "<nil>"},
		"over the limit":     {Volume{Expand: true}, strings.Repeat("x", MaxFileSize+1), `the file "d/a": it is larger than the limit of 1 MiB`},
		"a Secret's typo":    {Volume{Expand: true, Secret: true}, "hunter2\n$(HOSTPORT_hunter2)", `the file "d/a": line 2 has a $(HOSTPORT_...)`},
		"a Secret, no match": {Volume{Secret: true, Blocks: map[string][]Block{"d/a": {web}}}, "hunter2", "does not have 80"},
	} {
		in := t.TempDir()
		project(t, in, files{"d/a": {Data: []byte(c.text), Mode: 0o644}})
		_, err := c.volume.Copy(in, t.TempDir(), lookUp)
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
