package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

// pageCommand is a command of the walkthrough, with the lines that the page shows of its output.
type pageCommand struct {
	line  string
	shown []string
}

var fencedBlock = regexp.MustCompile("(?ms)^```(sh|text)\n(.*?)^```$")

// commandsOf reads the numbered steps. A block of text is the output of the command before it.
func commandsOf(page string) (commands []pageCommand) {
	_, steps, _ := strings.Cut(page, "\n## 1. ")
	steps, _, _ = strings.Cut(steps, "\n## Afterwards")
	for _, block := range fencedBlock.FindAllStringSubmatch(steps, -1) {
		lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(block[2], "\\\n", "")), "\n")
		if block[1] == "text" {
			commands[len(commands)-1].shown = lines
			continue
		}
		for _, line := range lines {
			commands = append(commands, pageCommand{line: line})
		}
	}
	return commands
}

// check compares a command's outcome with the page, where … stands for any text and the width of a gap does not count.
func (c pageCommand) check(output string, exit int) error {
	want := 0
	if strings.HasSuffix(c.line, "# exits with 1") {
		want = 1
	}
	if exit != want {
		return fmt.Errorf("%s\nexits with %d:\n%s", c.line, exit, output)
	}
	for _, line := range c.shown {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(line), " ")), "…", ".*")
		if !regexp.MustCompile(strings.ReplaceAll(pattern, " ", " +")).MatchString(output) {
			return fmt.Errorf("%s\ndoes not print %q:\n%s", c.line, line, output)
		}
	}
	return nil
}

func TestTheWalkthroughRunsAsItIsWritten(t *testing.T) {
	const files = "../../examples/walkthrough"
	w, dir := ownWorld(t, lab.Options{Estate: must(estate.Load(files + "/estate.yaml"))(t)}), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(files)))
	t.Parallel() // from here on it mostly waits

	commands := commandsOf(string(must(os.ReadFile("../../docs/walkthrough.md"))(t)))
	require.Greater(t, len(commands), 20)
	for _, c := range commands {
		run := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			shell := exec.CommandContext(ctx, "sh", "-c", c.line)
			shell.Dir, shell.Env = dir, append(os.Environ(), w.Env()...)
			output, _ := shell.CombinedOutput() // the exit status is checked
			return c.check(string(output), shell.ProcessState.ExitCode())
		}
		// The page tells its reader to repeat these until they show what it does.
		if strings.HasPrefix(c.line, "vmferry status") {
			eventually(t, run)
		} else {
			require.NoError(t, run())
		}
	}

	assert.Len(t, must(control.VMIs.In(w.kube, lab.Tenant).List(t.Context(), ""))(t), 4, "running targets")
	sources := w.VCenter.Entities("VirtualMachine")
	assert.Len(t, sources, 2, "the CRM's sources are destroyed, and no others")
	for id, name := range sources {
		assert.Contains(t, name, "-retired-")
		assert.False(t, w.VCenter.On(id), name)
	}
}
