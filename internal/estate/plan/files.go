package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

// Mark starts each wave file that a plan writes.
const Mark = "# Written by vmferry plan."

// TimeFormat is how a plan's times are shown, beside the name of its zone.
const TimeFormat = "Mon 2006-01-02 15:04"

// document keeps all the windows, so that a wave that misses its own takes the next.
func (p *planner) document(w Wave, units []*unit) api.Wave {
	doc := p.Base
	doc.Name, doc.Freezes = w.Name, slices.Concat(doc.Freezes, p.holdBack(w))
	for _, u := range units {
		app := api.App{Name: u.app}
		u.waveName = w.Name
		for _, first := range u.after {
			if slices.Contains(units, first) {
				app.After = append(app.After, first.app)
			} else {
				app.After = append(app.After, first.waveName+"/"+first.app)
			}
		}
		for _, tier := range u.tiers() {
			var vms []api.WaveVM
			for _, m := range tier {
				vms = append(vms, p.waveVM(m))
			}
			app.Tiers = append(app.Tiers, vms)
		}
		if u.app == "" {
			doc.VMs = append(doc.VMs, app.Tiers[0]...)
		} else {
			doc.Apps = append(doc.Apps, app)
		}
	}
	return doc
}

// holdBack freezes the windows that would come between a wave's start and its
// own. One that needs no approval is held from the plan's start, since nobody else would hold it.
func (p *planner) holdBack(w Wave) []api.Freeze {
	from := w.StartBy
	if p.Base.Cutover == api.CutoverAuto {
		from = p.Plan.From
	}
	if !from.Before(w.Opens) || len(p.Calendar.Between(from, w.Opens)) == 0 {
		return nil
	}
	return []api.Freeze{{From: from.Format(time.RFC3339), To: w.Opens.Format(time.RFC3339)}}
}

func (p *planner) waveVM(m *member) api.WaveVM {
	vm := api.WaveVM{VM: m.ref, Expect: expectedVM(m), WaveOptions: api.WaveOptions{Name: m.TargetName}}
	if m.namespace != p.Base.Defaults.Namespace {
		vm.Namespace = m.namespace
	}
	if m.warm {
		vm.Warm = new(true)
	}
	vm.Networks, vm.Storage = p.maps.entriesFor(m)
	vm.StorageClass, vm.Checks = m.chosen.StorageClass, m.chosen.Checks
	if engine := p.engineOf(m); engine != p.Base.Defaults.Engine {
		vm.Engine = engine
	}
	for _, disk := range m.Source.LeftOut {
		// A label may mean another disk by the night of the wave.
		vm.LeaveOutDisks = append(vm.LeaveOutDisks, cmp.Or(disk.BaseFile(), disk.Label))
	}
	return vm
}

// YAML returns the wave's file.
func (w Wave) YAML() ([]byte, error) {
	header := []string{Mark}
	if !w.Opens.IsZero() {
		header = append(header, fmt.Sprintf("# Start by %s for the window that opens %s (%s).", w.StartBy.Format(TimeFormat), w.Opens.Format(TimeFormat), w.Opens.Location()))
	}
	body, err := wavefile.Write(w.Document)
	// Odd text is in double quotes there, where YAML has JSON's escapes.
	return []byte(strings.Join(header, "\n") + "\n" + text.JSON(string(body))), err
}

// Rows returns a header, and a row for each VM, planned or not.
func (p Plan) Rows() [][]string {
	rows := [][]string{{"VM", "VM ID", "App", "Tier", "Wave", "Depends on", "Namespace", "Target name", "Warm", "Cutover", "Downtime", "Left out because",
		"Downtime if warm", "Networks", "Storage class", "Checks", "Leave out disks"}}
	for _, w := range p.Waves {
		for _, move := range w.Moves {
			for _, vm := range move.VMs {
				tier := ""
				if move.App != "" {
					tier = fmt.Sprint(vm.Tier)
				}
				rows = append(rows, []string{
					vm.Name, vm.ID, move.App, tier, w.Name, strings.Join(move.After, "; "), vm.Namespace, vm.TargetName,
					fmt.Sprint(vm.Warm), move.Cutover.Format(time.RFC3339), string(move.Downtime), "",
					string(move.WarmDowntime), vm.chosen.networksCell(), vm.chosen.StorageClass, vm.chosen.checksCell(), strings.Join(vm.chosen.LeaveOutDisks, "; "),
				})
			}
		}
	}
	for _, vm := range p.LeftOut {
		rows = append(rows, []string{vm.Name, vm.ID, vm.App, "", "", "", "", "", "", "", "", vm.Reason, "", "", "", "", ""})
	}
	return rows
}
