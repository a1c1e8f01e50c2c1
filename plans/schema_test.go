package plans_test

import (
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"planlimit/plans"
)

// schemaJudge returns a function that validates a config against the schema.
func schemaJudge(t testing.TB) func(config string) error {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(plans.Schema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", document))
	schema, err := compiler.Compile("schema.json")
	require.NoError(t, err)
	return func(config string) error {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(config))
		if err != nil {
			return err
		}
		return schema.Validate(value)
	}
}

func TestTheSchemaAgreesWithTheParser(t *testing.T) {
	judge := schemaJudge(t)
	for name, config := range goodConfigs(t) {
		parse(t, config)
		require.NoError(t, judge(config), name)
	}
	for _, bad := range badConfigs(t) {
		if !bad.parserOnly {
			assert.Error(t, judge(bad.config), bad.name)
		}
	}
}
