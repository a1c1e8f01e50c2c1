package plans_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"planlimit/plans"
)

// inexactNumber matches numbers that the parser, like Istio, rounds to a double, and the schema's validator doesn't.
var inexactNumber = regexp.MustCompile(`[\d.]{17}|\d[eE][-+]?\d{3}`)

func FuzzParse(f *testing.F) {
	for _, config := range goodConfigs(f) {
		f.Add(config)
	}
	for _, bad := range badConfigs(f) {
		f.Add(bad.config)
	}
	judge := schemaJudge(f)
	f.Fuzz(func(t *testing.T, config string) {
		plain := strings.TrimPrefix(config, "\uFEFF")
		policy, err := plans.Parse([]byte(config))
		if err == nil {
			require.True(t, json.Valid([]byte(plain)))
			require.True(t, json.Valid([]byte(fillBody(policy.Response.Body))))
			require.Equal(t, policy, parse(t, config))
			if !inexactNumber.MatchString(plain) {
				require.NoError(t, judge(plain))
			}
			return
		}
		var errs plans.Errors
		require.ErrorAs(t, err, &errs)
		require.NotEmpty(t, errs)
		require.LessOrEqual(t, len(errs), plans.MaxErrors+1)
		for _, e := range errs {
			require.LessOrEqual(t, e.Offset, len(config))
			require.True(t, utf8.ValidString(e.Error()))
			require.NotContains(t, e.Error(), "\n")
			require.False(t, strings.HasPrefix(e.Message, "not valid JSON") && json.Valid([]byte(plain)), e)
		}
	})
}
