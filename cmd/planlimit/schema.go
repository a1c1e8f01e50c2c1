package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"planlimit/plans"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the config's JSON Schema, for editors",
		Long: `Print the config's JSON Schema. Save it beside a config and add "$schema": "./planlimit.schema.json"
to the config, and an editor completes fields and marks mistakes. The filter ignores that field.`,
		Example: "  planlimit schema > planlimit.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), plans.Schema)
			return err
		},
	}
}
