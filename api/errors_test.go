package api_test

import (
	"maps"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualHasARowForEveryCodeAndNoOther(t *testing.T) {
	find := func(path, pattern string) map[string]bool {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		found := map[string]bool{}
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(content, -1) {
			found[string(match[1])] = true
		}
		require.NotEmpty(t, found)
		return found
	}
	codes := map[string]bool{}
	for _, file := range []string{"errors.go", "retire.go", "rehearsal.go", "wavestatus.go", "hooks.go"} {
		maps.Copy(codes, find(file, `Code = "(\w+)"`))
	}
	assert.Equal(t, codes, find("../docs/errors.md", "(?m)^\\| `([A-Z]\\w+)` \\|.+\\|.+\\|$"))
}
