package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/internal/estate/plan"
	"github.com/vmferry/vmferry/internal/sheet"
	"github.com/vmferry/vmferry/internal/view/page"
	"github.com/vmferry/vmferry/internal/view/text"
)

func (a *app) deliverPlan(p plan.Plan, f *planFlags) error {
	if len(p.Waves) > 0 {
		var html bytes.Buffer
		err := page.Plan(&html, p, f.origin)
		files := []outFile{{"plan.html", html.Bytes()}, {"plan.csv", sheet.CSV(p.Rows())}}
		for _, wave := range p.Waves {
			content, waveErr := wave.YAML()
			files, err = append(files, outFile{wave.File, content}), errors.Join(err, waveErr)
		}
		if err == nil {
			err = writeFolder(f.out, files, f.replace)
		}
		if err != nil {
			return err
		}
	}
	var err error
	if a.json() {
		err = a.printJSON(p)
	} else {
		err = a.printPlan(p, f.out)
	}
	if a.sayNotes(p.Notes); err == nil && len(p.Waves) == 0 {
		return errors.New("no VM could be planned, so nothing was written")
	}
	return err
}

func (a *app) printPlan(p plan.Plan, dir string) error {
	var err error
	if len(p.LeftOut) > 0 {
		rows := [][]string{{"LEFT OUT", "ID", "APP", "REASON"}}
		for _, vm := range p.LeftOut {
			rows = append(rows, []string{vm.Name, cmp.Or(vm.ID, "-"), cmp.Or(vm.App, "-"), vm.Reason})
		}
		err = errors.Join(a.printTable(rows), a.print(""))
	}
	if len(p.Waves) == 0 {
		return err
	}
	rows := [][]string{{"WAVE", "VMS", "START BY", "WINDOW OPENS", "LONGEST DOWNTIME", "SLACK", "STAGING", "LIMITED BY"}}
	for _, w := range p.Waves {
		opens, slack := "-", "-"
		if !w.Opens.IsZero() {
			opens, slack = w.Opens.Format(plan.TimeFormat), text.Minutes(w.Slack.Value())
		}
		rows = append(rows, []string{
			w.Name, fmt.Sprint(w.VMs), w.StartBy.Format(plan.TimeFormat), opens, text.Minutes(w.LongestDowntime.Value()), slack, text.MiB(w.TransitMiB), w.LimitedBy,
		})
	}
	return errors.Join(err, a.printTable(rows), a.printLines([]string{"", p.Assumptions, fmt.Sprintf("Planned %s in %s, and left out %d. Times are in %s. See %s.",
		text.Count(p.Totals.VMs, "VM"), text.Count(p.Totals.Waves, "wave"), p.Totals.LeftOut, p.TimeZone, filepath.Join(dir, "plan.html"))}))
}

type outFile struct {
	name    string
	content []byte
}

// writeFolder leaves dir with these files and no wave of an earlier plan. Without
// replace it changes nothing that is there. It never touches any other file.
func writeFolder(dir string, files []outFile, replace bool) error {
	changed, stale, err := compareFolder(dir, files)
	if err != nil {
		return err
	}
	if inWay := slices.Concat(changed, stale); len(inWay) > 0 && !replace {
		if len(inWay) > 5 {
			inWay = append(inWay[:5], fmt.Sprintf("%d more", len(inWay)-5))
		}
		return fmt.Errorf("this plan would change or remove files in %s (%s), so nothing was written: give --replace, or another --out", dir, strings.Join(inWay, ", "))
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// All are written before any is replaced, so that a full disk leaves the earlier plan whole.
	staging, err := os.MkdirTemp(dir, ".vmferry-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	for _, file := range files {
		if err := os.WriteFile(filepath.Join(staging, file.name), file.content, 0o666); err != nil {
			return err
		}
	}
	for _, file := range files {
		err = errors.Join(err, os.Rename(filepath.Join(staging, file.name), filepath.Join(dir, file.name)))
	}
	for _, name := range stale {
		err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
	}
	return err
}

// compareFolder returns the files that would change, and the waves of an earlier plan that this one does not have.
func compareFolder(dir string, files []outFile) (changed, stale []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, usagef("--out must be a folder: %w", err)
	}
	wanted := map[string][]byte{}
	for _, file := range files {
		wanted[file.name] = file.content
	}
	for _, entry := range entries {
		content, ours := wanted[entry.Name()]
		if !ours && (entry.IsDir() || filepath.Ext(entry.Name()) != ".yaml") {
			continue
		}
		old, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, nil, err
		}
		// Git on Windows changes line ends.
		if old = bytes.ReplaceAll(old, []byte("\r\n"), []byte("\n")); ours && !bytes.Equal(old, content) {
			changed = append(changed, entry.Name())
		} else if !ours && strings.HasPrefix(asText(old), plan.Mark) {
			stale = append(stale, entry.Name())
		}
	}
	return changed, stale, nil
}
