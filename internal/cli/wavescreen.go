package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/view/text"
)

func (a *app) printWave(s api.WaveStatus) error {
	if a.json() {
		return a.printJSON(s)
	}
	_, err := io.WriteString(a.out, strings.Join(waveLines(s, time.Now(), 0), "\n")+"\n")
	return err
}

// printWaveRefusal gives an error that came before any status as a document, if one was asked for.
func (a *app) printWaveRefusal(s api.WaveStatus, err error) error {
	if !a.json() {
		return nil
	}
	s.Phase, s.Error = cmp.Or(s.Phase, api.PhaseFailed), withCode(err)
	s.Imports = append([]api.ImportStatus{}, s.Imports...)
	return a.printJSON(s)
}

// waveLines is a wave's screen. With a height, it keeps to that, and gives the room to the imports that matter most.
func waveLines(s api.WaveStatus, now time.Time, height int) []string {
	const liveNotices, liveApprovals = 3, 2
	imports, hidden := s.Imports, 0
	if height > 0 {
		s.Notices = s.Notices[max(0, len(s.Notices)-liveNotices):]
		s.Approvals = s.Approvals[:min(len(s.Approvals), liveApprovals)]
	}
	head := [][]string{{"Wave:", s.ID}}
	for _, row := range present.WaveRows(s, now, true) {
		head = append(head, []string{row.Label + ":", row.Text})
	}
	if next := nextWaveCommand(s); next != "" {
		head = append(head, []string{"Next:", next})
	}
	if room := max(height-len(head)-3, 2); height > 0 && len(imports) > room {
		imports = slices.SortedStableFunc(slices.Values(imports), func(a, b api.ImportStatus) int { return cmp.Compare(interest(b), interest(a)) })[:room-1]
		hidden = len(s.Imports) - len(imports)
	}
	lines := aligned(head)
	if len(imports) > 0 {
		table := [][]string{strings.Split(strings.ToUpper(strings.Join(present.WaveHeader[:], "\t")), "\t")}
		for i := range imports {
			cells := present.WaveCells(&imports[i])
			table = append(table, cells[:])
		}
		lines = slices.Concat(lines, []string{""}, aligned(table))
	}
	if hidden > 0 {
		lines = append(lines, fmt.Sprintf("and %d more: `vmferry status %s` lists all", hidden, text.Terminal(text.Shell(s.ID))))
	}
	return lines
}

func interest(s api.ImportStatus) int {
	switch {
	case s.Phase == api.PhaseNeedsAttention:
		return 4
	case s.Admitted:
		return 3
	case s.Phase == api.PhaseFailed || s.Phase == api.PhaseHeld || s.Unverified:
		return 2
	case !s.Phase.Ended():
		return 1
	}
	return 0
}

func aligned(rows [][]string) []string {
	var out strings.Builder
	_ = writeTable(&out, rows) // a Builder cannot fail
	lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

func nextWaveCommand(s api.WaveStatus) string {
	if at := slices.IndexFunc(s.Imports, func(i api.ImportStatus) bool { return i.Phase == api.PhaseNeedsAttention }); at >= 0 {
		return "vmferry status " + text.Shell(s.Imports[at].ID)
	}
	switch {
	case s.Phase == api.PhasePaused:
		return "vmferry resume " + text.Shell(s.ID)
	case slices.ContainsFunc(s.Imports, func(i api.ImportStatus) bool { return i.AwaitsApproval }):
		return "vmferry approve " + text.Shell(s.ID)
	}
	return ""
}

// waveScreen shows a wave as it goes: on a terminal as one screen that is redrawn, and elsewhere as a line for each change.
type waveScreen struct {
	out   io.Writer
	drawn int
	told  map[string]string
}

func (w *waveScreen) update(s api.WaveStatus, now time.Time) {
	if file, isFile := w.out.(*os.File); isFile && os.Getenv("TERM") != "dumb" {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil {
			w.draw(waveLines(s, now, cmp.Or(height, 24)), cmp.Or(width, 80))
			return
		}
	}
	w.tell(now, "", s.ID+": "+waiting(api.ImportStatus{Phase: s.Phase, WaitingFor: s.WaitingFor}))
	for _, notice := range s.Notices {
		w.tell(now, notice.At.String()+notice.Message, notice.Message)
	}
	for i, entry := range s.Imports {
		line := entry.Source.Name + ": " + present.Phase(entry)
		if p := entry.Progress; p != nil && p.Percent >= 10 && p.Percent < 100 && (entry.Phase == api.PhaseCopying || entry.Phase == api.PhasePrecopying) {
			line += fmt.Sprintf(", past %d%%", p.Percent/10*10)
		}
		// What a working import waits for changes every second.
		if detail := present.WaveCells(&entry)[present.WaveColumns-1]; detail != "" && (!entry.Admitted || entry.Error != nil) {
			line += ": " + detail
		}
		w.tell(now, fmt.Sprint(i), line)
	}
}

func (w *waveScreen) tell(now time.Time, subject, line string) {
	if w.told == nil {
		w.told = map[string]string{}
	}
	if w.told[subject] != line {
		w.told[subject] = line
		_, _ = fmt.Fprintln(w.out, now.Format(time.TimeOnly), text.Terminal(line))
	}
}

// draw writes over the last screen in one go, with wrapping off so that its lines can be counted.
func (w *waveScreen) draw(lines []string, width int) {
	for i, line := range lines {
		if letters := []rune(line); len(letters) > width {
			lines[i] = string(letters[:width-1]) + "…"
		}
	}
	_, _ = fmt.Fprint(w.out, w.top()+"\x1b[?7l\x1b[2K"+strings.Join(lines, "\n\x1b[2K")+"\n\x1b[J\x1b[?7h")
	w.drawn = len(lines)
}

func (w *waveScreen) top() string {
	if w.drawn == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA", w.drawn)
}

func (w *waveScreen) clear() {
	if w.drawn > 0 {
		_, _ = fmt.Fprint(w.out, w.top()+"\x1b[J")
	}
}
