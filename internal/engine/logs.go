package engine

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cdi"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/view/text"
)

// How much of the importers' logs a failure keeps: pods, bytes of each, and bytes of a line.
const (
	maxLogs     = 2
	maxLogBytes = 1000
	maxLogLine  = 300
)

// WithImporterLogs adds to a copy's failure the last lines of CDI's pods, which are deleted with the copy. It leaves any other error as it is.
func WithImporterLogs(ctx context.Context, imp *execution.Import, err error) error {
	failure, ok := errors.AsType[*api.Error](err)
	if !ok || !slices.Contains([]api.Code{api.CodeTransferFailed, api.CodeTransferStalled, api.CodeDisksNotReady, api.CodeDisksMissing}, failure.Code) {
		return err
	}
	// The source may be off meanwhile.
	ctx, cancel := context.WithTimeout(ctx, imp.Timing.Step/6)
	defer cancel()
	logs, unread := cdi.Logs(ctx, imp.Kube, imp.StagingNamespace(), naming.StagedPrefix(imp.Record.Key), maxLogs)
	message := failure.Message
	for _, log := range logs {
		message += fmt.Sprintf(" The log of Pod %s ended: «%s».", log.Pod, excerpt(log.Text, imp.Source.Password))
	}
	if logs == nil && unread != nil {
		message += fmt.Sprintf(" No log of CDI's pods could be kept (%v).", unread)
	}
	return &api.Error{Code: failure.Code, Message: message}
}

var (
	terminalEscape = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?|[@-_])`)
	// labelledSecret matches a value after a word that announces one, and the login in a URL.
	labelledSecret = regexp.MustCompile(`(?i)((?:password|passwd|secret_?key|token|ticket|cookie|session|session_?id)\\?"?\s*[=:]\s*|(?:bearer|basic)\s+)(?:"[^"]*"|\S+)|(://)[^/\s]+@`)
)

// excerpt makes one safe line of the end of a log. It shortens last, since half a password would not be found.
func excerpt(log, password string) string {
	log = terminalEscape.ReplaceAllString(log, "")
	if password != "" {
		quoted := fmt.Sprintf("%q", password)
		for _, form := range []string{password, quoted[1 : len(quoted)-1], url.QueryEscape(password), url.PathEscape(password)} {
			log = strings.ReplaceAll(log, form, "[redacted]")
		}
	}
	log = labelledSecret.ReplaceAllString(log, "$1$2[redacted]")
	var kept []string
	room := maxLogBytes
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		if line = text.Terminal(strings.Join(strings.Fields(line), " ")); len(line) > maxLogLine {
			line = strings.ToValidUTF8(line[:maxLogLine], "") + "…"
		}
		if room -= len(line); room < 0 {
			break
		}
		if line != "" {
			kept = slices.Insert(kept, 0, line)
		}
	}
	return strings.Join(kept, " | ")
}
