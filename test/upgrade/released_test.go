package upgrade

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"text/template"

	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/lab"
)

// releasedCommit is the release that users upgrade from.
const releasedCommit = "d0e40d1"

// release is a folder with that commit's program and its chart's access rules.
type release string

func (r release) program() string { return filepath.Join(string(r), "vmferry") }

// buildRelease builds the released commit from the repository's history, once for each machine.
func buildRelease(t *testing.T) release {
	t.Helper()
	cache := filepath.Join(must(os.UserCacheDir())(t), "vmferry", "releases")
	built := release(filepath.Join(cache, releasedCommit))
	if _, err := os.Stat(built.program()); err == nil {
		return built
	}
	if out, err := exec.CommandContext(t.Context(), "git", "cat-file", "-e", releasedCommit+"^{commit}").CombinedOutput(); err != nil {
		stop := t.Skipf
		if os.Getenv("CI") != "" {
			stop = t.Fatalf
		}
		stop("The released commit %s is not in this checkout's history. Use a full clone, or run `git fetch --unshallow`. git: %v: %s", releasedCommit, err, out)
	}
	require.NoError(t, os.MkdirAll(cache, 0o750))
	partial, source := must(os.MkdirTemp(cache, "partial-"))(t), t.TempDir() //nolint:usetesting // it is renamed into the cache
	defer func() { _ = os.RemoveAll(partial) }()
	run(t, "../..", "git", "archive", "--output", filepath.Join(source, "source.tar"), releasedCommit)
	run(t, source, "tar", "-xf", "source.tar")
	run(t, source, "go", "build", "-buildvcs=false", "-o", release(partial).program(), "./cmd/vmferry")
	run(t, source, "cp", "deploy/chart/templates/access.yaml", partial)
	if err := os.Rename(partial, string(built)); err != nil {
		require.FileExists(t, built.program(), "no other run got there first: %v", err)
	}
	return built
}

// access renders the released chart's account, roles and policy with the chart's default values.
func (r release) access(t *testing.T) string {
	t.Helper()
	written := must(os.ReadFile(filepath.Join(string(r), "access.yaml")))(t)
	parsed := must(template.New("access").Parse(string(written) + `{{ define "vmferry.allowed" }}tenant-.*{{ end }}`))(t)
	var values struct{ Release struct{ Namespace string } }
	values.Release.Namespace = lab.ControlNamespace
	var manifests bytes.Buffer
	require.NoError(t, parsed.Execute(&manifests, values))
	return manifests.String()
}

func run(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = dir
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%s %v: %s", program, args, out)
}
