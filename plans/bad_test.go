package plans_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"planlimit/plans"
)

// badConfig is a case in testdata/bad: "== name", the config, then "-> " before each error.
// A name ends in " (parser only)" where the mistake is beyond a JSON Schema.
type badConfig struct {
	name, config, want string
	parserOnly         bool
}

func badConfigs(t testing.TB) []badConfig {
	var cases []badConfig
	for name, text := range readAll(t, "testdata/bad/*.txt") {
		for _, section := range strings.Split("\n"+text, "\n== ")[1:] {
			title, body, _ := strings.Cut(strings.TrimSpace(section), "\n")
			parts := strings.Split(body, "\n-> ")
			title, parserOnly := strings.CutSuffix(title, " (parser only)")
			cases = append(cases, badConfig{name + "/" + title, parts[0], strings.Join(parts[1:], "\n"), parserOnly})
		}
	}
	return cases
}

// readAll returns the text of the matching files, by name.
func readAll(t testing.TB, patterns ...string) map[string]string {
	texts := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			texts[filepath.Base(path)] = string(text)
		}
	}
	return texts
}

func refusal(t *testing.T, config string) plans.Errors {
	t.Helper()
	policy, err := plans.Parse([]byte(config))
	var errs plans.Errors
	require.ErrorAs(t, err, &errs)
	require.Nil(t, policy)
	return errs
}

func TestEachMistakeGetsItsMessage(t *testing.T) {
	for _, bad := range badConfigs(t) {
		t.Run(bad.name, func(t *testing.T) {
			got := refusal(t, bad.config).Error()
			assert.Equal(t, bad.want, got)
			assert.Equal(t, got, refusal(t, "\uFEFF"+strings.ReplaceAll(bad.config, "\n", "\r\n")).Error(), "as saved on Windows")
			for _, key := range []string{"sk_live", "4eC39", "hunter", "123456789"} {
				assert.NotContains(t, got, key)
			}
		})
	}
}

// The names of plans and meters are left out: those are shown to clients anyway.
func TestAKeyPutInPlaceOfAnyStringStaysOutOfErrors(t *testing.T) {
	const key = "sk_live_4eC39HqLyjWD"
	pieces := strings.Split(readAll(t, "testdata/everything.json")["everything.json"], `"`)
	refused := 0
	for i := 1; i < len(pieces); i += 2 {
		original := pieces[i]
		if strings.HasPrefix(pieces[i+1], ":") && slices.Contains([]string{"free", "pro", "internal", "search"}, original) {
			continue
		}
		pieces[i] = key
		if _, err := plans.Parse([]byte(strings.Join(pieces, `"`))); err != nil {
			refused++
			assert.NotContains(t, err.Error(), "4eC39", "in place of %q", original)
		}
		pieces[i] = original
	}
	assert.Greater(t, refused, 70)
}

func TestOtherEncodingsAreExplained(t *testing.T) {
	const config = `{"plans": {"free": {"minute": 10}}, "anonymous": "free", "name": "café"}`
	var little, big []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + config)) {
		little, big = append(little, byte(unit), byte(unit>>8)), append(big, byte(unit>>8), byte(unit))
	}
	for _, text := range [][]byte{little, big, little[2:], big[2:]} {
		require.EqualError(t, refusal(t, string(text)), "the config is UTF-16 text; save it as UTF-8")
	}
	require.EqualError(t, refusal(t, strings.Replace(config, "é", "\xe9", 1)),
		"the config is not UTF-8 text; save it as UTF-8 (line 1, column 70)")

	var message structpb.Struct
	require.NoError(t, message.UnmarshalJSON([]byte(config)))
	binary, err := proto.Marshal(&message)
	require.NoError(t, err)
	assert.Regexp(t, `binary google.protobuf.Struct; .*google.protobuf.StringValue`, refusal(t, string(binary)).Error())

	for _, empty := range []string{"", " \r\n", "\uFEFF"} {
		require.ErrorContains(t, refusal(t, empty), "the config is empty; start from {")
	}
}

func TestErrorsPastTheCapAreCounted(t *testing.T) {
	errs := refusal(t, `{"plans": {"free": {"minute": 1}}, "accounts": {`+repeat(`"a%d": {"plan": "gold", "keys": ["k%[1]d"]}`, 1000)+`}}`)
	require.Len(t, errs, plans.MaxErrors+1)
	assert.Equal(t, "accounts.a50.plan", errs[plans.MaxErrors-1].Path)
	require.EqualError(t, errs[plans.MaxErrors], "and 950 more; mend these first")
}

// repeat joins n items by commas, numbering them from 1.
func repeat(format string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(items, ",")
}

func TestEachStatedLimitIsExact(t *testing.T) {
	list := func(outer, item string) func(int) string {
		return func(n int) string { return fmt.Sprintf(outer, repeat(item, n)) }
	}
	text := func(outer string, fixed int) func(int) string {
		return func(n int) string { return fmt.Sprintf(outer, strings.Repeat("x", n-fixed)) }
	}
	const start = `{"plans": {"p1": {"day": 1}}, "anonymous": "p1", `
	const inPlan = `{"anonymous": "p1", "plans": {"p1": `
	for name, limit := range map[string]struct {
		most   int
		config func(n int) string
	}{
		"levels": {plans.MaxNesting, func(n int) string {
			return start + `"response": {"body": ` + strings.Repeat("[", n-2) + strings.Repeat("]", n-2) + `}}`
		}},
		"days":         {plans.MaxWindowDays, func(n int) string { return inPlan + fmt.Sprintf(`{"%dd": 1}}}`, n) }},
		"plans":        {plans.MaxPlans, list(`{"anonymous": "p1", "plans": {%s}}`, `"p%d": "unlimited"`)},
		"windows":      {plans.MaxWindows, list(inPlan+`{%s}}}`, `"%ds": 1`)},
		"meters":       {plans.MaxMeters, list(inPlan+`{"day": 1, "meters": {%s}}}}`, `"m%d": {"day": 1}`)},
		"accounts":     {plans.MaxAccounts, list(start+`"verified": {"account": {"jwt": "sub"}}, "accounts": {%s}}`, `"%d":{}`)},
		"keys":         {plans.MaxKeys, list(start+`"accounts": {"a": {"plan": "p1", "keys": [%s]}}}`, `"%d"`)},
		"routes":       {plans.MaxRoutes, list(start+`"routes": [%s]}`, `{"path": "/%d"}`)},
		"places":       {plans.MaxListItems, list(start+`"key_from": [%s]}`, `{"query": "q%d"}`)},
		"sources":      {plans.MaxListItems, list(start+`"verified": {"account": [%s]}}`, `{"jwt": "c%d"}`)},
		"headers":      {plans.MaxHeaders, list(start+`"response": {"headers": {%s}}}`, `"x-%d": "v"`)},
		"bytes, key":   {plans.MaxKeyBytes, text(start+`"accounts": {"a": {"plan": "p1", "keys": ["%s"]}}}`, 0)},
		"bytes, name":  {plans.MaxNameBytes, text(start+`"accounts": {"%s": {"plan": "p1"}}}`, 0)},
		"bytes, path":  {plans.MaxPathBytes, text(start+`"usage_path": "/%s"}`, 1)},
		"bytes, value": {plans.MaxHeaderValueBytes, text(start+`"response": {"headers": {"a": "%s"}}}`, 0)},
		"bytes, body":  {plans.MaxBodyBytes, text(start+`"response": {"body": [ "%s" ]}}`, 4)},
	} {
		t.Run(name, func(t *testing.T) {
			parse(t, limit.config(limit.most))
			errs := refusal(t, limit.config(limit.most+1))
			unit, _, _ := strings.Cut(name, ",")
			require.Len(t, errs, 1)
			assert.Contains(t, errs[0].Message, fmt.Sprintf("the limit of %d %s;", limit.most, unit))
		})
	}

	largest := start + `"name": "n"}`
	largest += strings.Repeat(" ", plans.MaxConfigBytes-len(largest))
	parse(t, largest)
	require.ErrorContains(t, refusal(t, largest+" "), "larger than the limit of 32 MiB")
	require.ErrorContains(t, refusal(t, strings.Repeat("[", plans.MaxConfigBytes)), "nested deeper")
}
