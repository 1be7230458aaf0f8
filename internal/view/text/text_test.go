package text_test

import (
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/vmferry/vmferry/internal/testkit/seeded"
	"github.com/vmferry/vmferry/internal/view/text"
)

func TestTerminalLetsNoControlThrough(t *testing.T) {
	assert.Equal(t, `База\x1b[2J\n\u202e`, text.Terminal("База\x1b[2J\n\u202e"))
	rapid.Check(t, func(t *rapid.T) {
		require.False(t, strings.ContainsFunc(text.Terminal(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))), unicode.IsControl))
	})
}

func TestMarkdownStartsNoMarkup(t *testing.T) {
	assert.Equal(t, `\!\[x\](http:`+"\u200b"+`//e) \<b\> \*a\* \\n`, text.Markdown("![x](http://e) <b> *a* \n"))
}

func TestShellGivesTheWordBack(t *testing.T) {
	for _, word := range []string{"import-lab-vm-1", "", "it's $HOME; `id` *", "a\nb"} {
		out, err := exec.Command("sh", "-c", "printf %s "+text.Shell(word)).Output()
		require.NoError(t, err)
		assert.Equal(t, word, string(out))
	}
}
