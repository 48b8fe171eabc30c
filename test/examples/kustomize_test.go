// Package examples tests the recipe in examples/kustomize with the pinned Helm. It needs no API server.
package examples

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/cli-runtime/pkg/resource"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
	"hostports.dev/scheduler/test/testenv"
)

// Under the name kubectl, this program stands in for "kubectl kustomize DIRECTORY", with the Kustomize that kubectl links.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "kubectl" {
		m.Run()
		return
	}
	printer := &printers.YAMLPrinter{}
	err := resource.NewLocalBuilder().Unstructured().FilenameParam(false, &resource.FilenameOptions{Kustomize: os.Args[2]}).Do().Visit(func(info *resource.Info, err error) error {
		if err != nil {
			return err
		}
		return printer.PrintObj(info.Object, os.Stdout)
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func render(flags ...string) (map[string]*unstructured.Unstructured, error) {
	out, err := testenv.Helm(append([]string{"template", "shop", "examples/kustomize/chart"}, flags...)...)
	if err != nil {
		return nil, err
	}
	objects, err := testenv.DecodeManifest(strings.NewReader(out))
	byKind := map[string]*unstructured.Unstructured{}
	for _, object := range objects {
		byKind[object.GetKind()] = object
	}
	return byKind, err
}

func TestPostRenderer(t *testing.T) {
	self, err := os.Executable()
	testenv.Must(t, err)
	programs := t.TempDir()
	testenv.Must(t, os.Symlink(self, filepath.Join(programs, "kubectl")))
	t.Setenv("PATH", programs+string(os.PathListSeparator)+os.Getenv("PATH"))
	home := t.TempDir()
	t.Setenv("HELM_DATA_HOME", home)
	t.Setenv("HELM_PLUGINS", filepath.Join(home, "plugins"))
	_, err = testenv.Helm("plugin", "install", "examples/kustomize/hostports-kustomize")
	testenv.Must(t, err)
	const plugin = "--post-renderer=hostports-kustomize"

	want, err := render()
	testenv.Must(t, err)
	want["Service"].SetAnnotations(map[string]string{services.TargetPortsKey: "8080=web"})
	testenv.Must(t, unstructured.SetNestedField(want["Deployment"].Object, "tcp,replaces=http,file=config/nginx.conf", "spec", "template", "metadata", "annotations", podports.RequestPrefix+"web"))
	got, err := render(plugin, "--post-renderer-args=examples/kustomize/overlay")
	testenv.Must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the chart with just the two annotations added (-want +got):\n%s", diff)
	}

	overlay, err := os.ReadFile(filepath.Join(testenv.Root(), "examples/kustomize/overlay/kustomization.yaml"))
	testenv.Must(t, err)
	astray := filepath.Join(t.TempDir(), "my overlay")
	testenv.Must(t, os.Mkdir(astray, 0o755))
	testenv.Must(t, os.WriteFile(filepath.Join(astray, "kustomization.yaml"), []byte(strings.ReplaceAll(string(overlay), "name=web", "name=other")), 0o644))
	manifest, err := testenv.Helm("template", "shop", "examples/kustomize/chart")
	testenv.Must(t, err)
	for directory, want := range map[string]string{astray: "check the targets", programs: "give one directory"} {
		// Helm would hide the message.
		script := exec.Command(filepath.Join(testenv.Root(), "examples/kustomize/hostports-kustomize/kustomize.sh"), directory)
		script.Stdin = strings.NewReader(manifest)
		if out, err := script.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %s, %v; want %q", directory, out, err, want)
		}
	}
}
