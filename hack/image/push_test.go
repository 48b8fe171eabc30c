package main

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// privateRegistry starts a registry on loopback that wants this login, and returns its address.
func privateRegistry(t *testing.T, login authn.Basic) string {
	t.Helper()
	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != login.Username || password != login.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		open.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestPushUsesDockerCredentials(t *testing.T) {
	login := authn.Basic{Username: "operator", Password: "secret"}
	host, s := privateRegistry(t, login), twoArches(t)
	s.name = host + "/team/server:1.2"
	dockerConfig := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dockerConfig)
	push := func(auths string) error {
		must(t, os.WriteFile(filepath.Join(dockerConfig, "config.json"), []byte(`{"auths": {`+auths+`}}`), 0o600))
		return s.build(filepath.Join(t.TempDir(), "image.tar"), true)
	}

	if err := push(""); err == nil || !strings.Contains(err.Error(), "docker login "+host) {
		t.Errorf("without a login: got %v, want the advice to log in", err)
	}
	must(t, push(fmt.Sprintf(`%q: {"auth": %q}`, host, base64.StdEncoding.EncodeToString([]byte(login.Username+":"+login.Password)))))

	tag, err := name.NewTag(s.name)
	must(t, err)
	index, err := remote.Index(tag, remote.WithAuth(&login))
	must(t, err)
	must(t, validate.Index(index))
	manifest, err := index.IndexManifest()
	must(t, err)
	var arches []string
	for _, image := range manifest.Manifests {
		arches = append(arches, image.Platform.Architecture)
	}
	if !slices.Equal(arches, s.arches) {
		t.Errorf("the registry has %v, want %v", arches, s.arches)
	}
}

func TestRegistryWrittenAsURLIsExplained(t *testing.T) {
	err := spec{name: "https://127.0.0.1:1/team/server:1.2"}.build(filepath.Join(t.TempDir(), "image.tar"), false)
	if err == nil || !strings.Contains(err.Error(), "without https://") {
		t.Errorf("got %v, want the advice to leave out https://", err)
	}
}
