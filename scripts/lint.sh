#!/bin/sh
# Formatting, types, linters, import rules and workflow determinism.
set -eu
cd "$(dirname "$0")/.."
export GOGC=300

tools=${XDG_CACHE_HOME:-$HOME/.cache}/vmferry/tools/$(go env GOVERSION)
# tool PACKAGE VERSION prints the path of a program, which it builds the first time.
tool() {
	program=$tools/$2/$(basename "$1")
	[ -x "$program" ] || GOBIN=$tools/$2 go install "$1@$2" >&2
	echo "$program"
}

unformatted=$(gofmt -l .)
[ -z "$unformatted" ] || { echo "Run gofmt on: $unformatted" >&2 && exit 1; }
go mod tidy -diff
go build ./...
if go list -deps ./cmd/vmferry | grep -E 'internal/(lab|testkit)|govmomi/simulator'; then
	echo "The lab must not be linked into vmferry." >&2 && exit 1
fi
golangci=$(tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint v2.13.2)
"$golangci" run
workflowcheck=$(tool go.temporal.io/sdk/contrib/tools/workflowcheck v0.6.0)
"$workflowcheck" -test=false -config workflows/workflowcheck.yaml ./workflows/... ./internal/engine/...
