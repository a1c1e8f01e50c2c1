package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"planlimit/e2e/harness"
)

func TestTheEmbeddedModuleIsTheShippedOne(t *testing.T) {
	want := fmt.Sprintf("%x", sha256.Sum256([]byte(readText(t, harness.ShippedModule(t)))))
	assert.Contains(t, planlimit(t, "version").stdout, "module sha256:"+want)
	assert.Equal(t, want, gjson.Get(planlimit(t, "version", "--json").stdout, "module_sha256").Str)

	file := filepath.Join(t.TempDir(), "planlimit.wasm")
	require.Zero(t, planlimit(t, "module", file).code)
	assert.Equal(t, want, fmt.Sprintf("%x", sha256.Sum256([]byte(readText(t, file)))))
}

func TestModuleDoesNotOverwriteAConfig(t *testing.T) {
	file := tempConfig(t, "{}")
	assert.Equal(t, exitFailure, planlimit(t, "module", file).code)
	assert.Equal(t, "{}", readText(t, file))
}

func TestPushUsesDockersCredentials(t *testing.T) {
	images := registry.New(registry.Logger(log.New(t.Output(), "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "pw" {
			w.Header().Set("WWW-Authenticate", `Basic realm="images"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, home := server.Listener.Addr().String(), t.TempDir()
	t.Setenv("DOCKER_CONFIG", home)
	login := func(auths string) {
		require.NoError(t, os.WriteFile(filepath.Join(home, "config.json"), []byte(`{"auths": {`+auths+`}}`), 0o600))
	}

	login("")
	refused := planlimit(t, "push", host+"/planlimit:v1")
	assert.Equal(t, exitFailure, refused.code)
	assert.Contains(t, refused.stderr, "401")

	login(`"` + host + `": {"username": "me", "password": "pw"}`)
	first := planlimit(t, "push", "oci://"+host+"/planlimit:v1")
	require.Regexp(t, `^`+host+`/planlimit@sha256:[0-9a-f]{64}\n$`, first.stdout, first.stderr)
	again := planlimit(t, "push", host+"/planlimit:v2", "--json", "--plain-http")
	assert.Equal(t, strings.TrimSpace(first.stdout), gjson.Get(again.stdout, "image").Str, "one module is one image")
}
