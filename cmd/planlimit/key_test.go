package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// hashOfABC is the SHA-256 test vector of FIPS 180.
const hashOfABC = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

func TestKeyMakesANewKeyWithItsHash(t *testing.T) {
	var report keyReport
	require.NoError(t, json.Unmarshal([]byte(planlimit(t, "key", "--json").stdout), &report))
	assert.Equal(t, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(report.Key))), report.Hash)

	second := planlimit(t, "key").stdout
	assert.Regexp(t, `^key   pl_[a-z2-7]{26,}\nhash  sha256:[0-9a-f]{64}\n$`, second)
	assert.NotContains(t, second, report.Key)
}

func TestKeyHashesWhatTheFilterWouldSee(t *testing.T) {
	for _, input := range []string{"abc", "abc\n", "abc\r\n", "\ufeffabc\r\n", " \tabc \n\n"} {
		assert.Equal(t, outcome{stdout: hashOfABC + "\n"}, planlimitWithInput(t, input, "key", "--stdin"), "%q", input)
	}
	assert.JSONEq(t, `{"hash": "`+hashOfABC+`"}`, planlimitWithInput(t, "abc", "key", "--stdin", "--json").stdout)
}

func TestKeyRefusesWhatIsNotOneKeyWithoutPrintingIt(t *testing.T) {
	for input, want := range map[string]string{
		"\r\n":                         "no key",
		"secret\nsecret2\n":            "several lines",
		"secret,secret2":               "comma",
		"\xff\xfes\x00e\x00":           "UTF-16",
		strings.Repeat("secret", 1000): "longer than 4096 bytes",
		hashOfABC:                      "already a hash",
	} {
		got := planlimitWithInput(t, input, "key", "--stdin")
		assert.Equal(t, exitFailure, got.code, want)
		assert.Contains(t, got.stderr, want)
		assert.NotContains(t, got.stdout+got.stderr, "secret")
	}

	got := planlimit(t, "key", "secret")
	assert.Equal(t, exitUsage, got.code)
	assert.NotContains(t, got.stderr, "secret")
}
