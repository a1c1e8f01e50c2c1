package e2e_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"planlimit/e2e/harness"
)

func TestTheReliabilityPageCitesTestsThatExist(t *testing.T) {
	citations := regexp.MustCompile("`([a-z0-9/]+)\\.((?:Test|Fuzz)\\w+)`").FindAllStringSubmatch(harness.RepoFile(t, "docs/reliability.md"), -1)
	require.NotEmpty(t, citations)
	for _, citation := range citations {
		files, err := filepath.Glob(filepath.Join(harness.RepoRoot(t), citation[1], "*_test.go"))
		require.NoError(t, err)
		found := false
		for _, file := range files {
			source, err := os.ReadFile(file)
			require.NoError(t, err)
			found = found || bytes.Contains(source, []byte("\nfunc "+citation[2]+"("))
		}
		assert.True(t, found, citation[0])
	}
}
