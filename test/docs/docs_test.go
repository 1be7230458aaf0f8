// Package docs_test holds the manual to its own links, and to the commands and flags that vmferry has.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/cli"
)

var (
	link         = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchors = regexp.MustCompile(`[^a-z0-9 -]`)
	// command is one at the start of a line of code, or of a span of code, up to its end or its comment.
	command = regexp.MustCompile("(?m)(?:^ *|`)vmferry ([a-z][^`#<>|\n]*)")
)

// pages returns the text of each page by its path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, pattern := range []string{"../../*.md", "../../docs/*.md", "../../docs/*/*.md"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			all[path] = string(text)
		}
	}
	return all
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		for _, found := range link.FindAllStringSubmatch(text, -1) {
			target, anchor := path, found[2]
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(path), found[1])
			}
			_, err := os.Stat(target)
			hasAnchor := anchor == "" || slices.ContainsFunc(heading.FindAllStringSubmatch(all[target], -1), func(h []string) bool {
				return strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			})
			assert.True(t, err == nil && hasAnchor, "%s has the link %s", path, found[0])
		}
	}
}

func TestEveryCommandHasTheFlagsThatItIsShownWith(t *testing.T) {
	root, flags := cli.Commands(), 0
	for path, text := range pages(t) {
		for _, found := range command.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", ""), -1) {
			words := strings.Fields(found[1])
			cmd, _, err := root.Find(words)
			if err != nil {
				continue // a sentence that starts with the name
			}
			for _, word := range words {
				if name, isFlag := strings.CutPrefix(word, "--"); isFlag {
					flags++
					assert.True(t, hasFlag(cmd, name), "%s has: vmferry %s", path, found[1])
				}
			}
		}
	}
	assert.Greater(t, flags, 100)
}

func hasFlag(cmd *cobra.Command, name string) bool { return name == "help" || cmd.Flag(name) != nil }
