package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/present"
	"github.com/vmferry/vmferry/internal/text"
)

// outputFlag offers text, json and any further formats.
func (a *app) outputFlag(cmd *cobra.Command, more ...string) {
	formats := append([]string{"text", "json"}, more...)
	last := len(formats) - 1
	cmd.Flags().StringVarP(&a.output, "output", "o", "text", strings.Join(formats[:last], ", ")+" or "+formats[last])
	cobra.CheckErr(cmd.Flags().SetAnnotation("output", formatsAnnotation, formats))
	choices(cmd, "output", formats...)
}

const formatsAnnotation = "formats"

func (a *app) checkOutput(cmd *cobra.Command) error {
	if a.output == "table" {
		a.output = "text"
	}
	flag := cmd.Flags().Lookup("output")
	if flag == nil || a.output == "" || slices.Contains(flag.Annotations[formatsAnnotation], a.output) {
		return nil
	}
	return fmt.Errorf("--output is %q: use %s", a.output, flag.Usage)
}

func (a *app) json() bool { return a.output == "json" }

func isTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

func (a *app) print(line string) error {
	_, err := fmt.Fprintln(a.out, text.Terminal(line))
	return err
}

func (a *app) printJSON(document any) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	_, err := io.WriteString(a.out, text.JSON(encoded.String()))
	return err
}

func (a *app) printTable(rows [][]string) error {
	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = text.Terminal(row[i])
		}
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")) // Flush reports the error
	}
	return table.Flush()
}

func (a *app) printStatus(s api.ImportStatus) error {
	if a.json() {
		return a.printJSON(s)
	}
	rows := [][]string{{"Import:", s.ID}}
	for _, row := range present.Rows(localTimes(s), time.Now(), true) {
		rows = append(rows, []string{row.Label + ":", row.Text})
	}
	if next := nextCommand(s); next != "" {
		rows = append(rows, []string{"Next:", next})
	}
	return a.printTable(rows)
}

// localTimes shows times in this machine's zone, beside UTC, unless they were given in another.
func localTimes(s api.ImportStatus) api.ImportStatus {
	local := func(t *time.Time) {
		if _, east := t.Zone(); east == 0 {
			*t = t.Local()
		}
	}
	if s.Approval != nil {
		s.Approval = new(*s.Approval)
		local(&s.Approval.GivenAt)
		local(&s.Approval.At)
		local(&s.Approval.Expires)
	}
	return s
}

// nextCommand is what an import needs a person to run, if anything.
func nextCommand(s api.ImportStatus) string {
	switch id := text.Shell(s.ID); {
	case s.Phase == api.PhaseAwaitingCutover && s.Approval == nil && s.Wave != "":
		return "vmferry status " + text.Shell(s.Wave)
	case s.Phase == api.PhaseAwaitingCutover && s.Approval == nil:
		return "vmferry approve " + id
	case s.Phase == api.PhaseNeedsAttention && s.Error != nil && s.Error.Code.Acceptable():
		return "vmferry rollback " + id + ", or vmferry accept " + id
	case s.Phase == api.PhaseFailed && s.Error != nil && s.Error.Code == api.CodeTerminated && s.Active == "":
		return "vmferry recover " + id
	}
	return ""
}

// refuse reports an error that came before any status, as a document if one was asked for.
func (a *app) refuse(s api.ImportStatus, err error) error {
	if !a.json() {
		return err
	}
	s.Error, _ = errors.AsType[*api.Error](err)
	if s.Error == nil {
		s.Error = &api.Error{Code: api.CodeStepFailed, Message: err.Error()}
	}
	if s.Phase == "" {
		s.Phase = api.PhaseFailed
	}
	return errors.Join(err, a.printJSON(s))
}

var errDeclined = errors.New("not confirmed, so nothing was changed")

// confirm asks a question on a terminal. Elsewhere there is nobody to ask.
func (a *app) confirm(ctx context.Context, question string) error {
	if !isTerminal(a.in) {
		return nil
	}
	_, _ = fmt.Fprint(a.err, text.Terminal(question)+" [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.in).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errDeclined
}
