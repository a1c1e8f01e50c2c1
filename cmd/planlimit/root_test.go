package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
)

// outcome is what a command line left behind.
type outcome struct {
	code           int
	stdout, stderr string
}

// planlimit runs a command line in this process.
func planlimit(t *testing.T, args ...string) outcome {
	t.Helper()
	return planlimitWithInput(t, "", args...)
}

func planlimitWithInput(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	code := execute(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		got := planlimit(t, append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		assert.Zero(t, got.code, cmd.CommandPath())
		assert.Contains(t, got.stdout, "Examples:", cmd.CommandPath())
		assert.Contains(t, cmd.Example, cmd.CommandPath())
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRootCommand())
}

func TestAMistakeInTheCommandLineExitsWithTwo(t *testing.T) {
	for line, want := range map[string]string{
		"versiom":        "Did you mean this?\n\tversion",
		"version --jsno": "unknown flag: --jsno\nRun 'planlimit version --help'",
		"version extra":  `"extra"`,
	} {
		got := planlimit(t, strings.Fields(line)...)
		assert.Equal(t, exitUsage, got.code, line)
		assert.Contains(t, got.stderr, want)
		assert.Empty(t, got.stdout)
	}
}

func TestCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		got := planlimit(t, "completion", shell)
		assert.Zero(t, got.code, shell)
		assert.Contains(t, got.stdout, cobra.ShellCompRequestCmd, shell)
	}
	assert.Contains(t, planlimit(t, cobra.ShellCompRequestCmd, "ve").stdout, "version\t")
}

func TestASignalEndsACommandThatWaitsForInput(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	input, typed := io.Pipe()
	defer typed.Close()
	go func() {
		fmt.Fprint(typed, "half a ke")
		interrupt()
	}()
	var stdout strings.Builder
	assert.Equal(t, exitFailure, execute(ctx, []string{"key", "--stdin"}, interruptible{ctx, input}, &stdout, io.Discard))
	assert.Empty(t, stdout.String())
}
