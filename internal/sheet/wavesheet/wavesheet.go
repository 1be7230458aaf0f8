// Package wavesheet reads the user's own sheet of VMs, apps, tiers and waves.
package wavesheet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/internal/estate/plan"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/sheet"
)

// There is no standard, so these are the names that public planning tools and their users have.
var (
	colVM = sheet.Named(sheet.Text, "VM", "VM Name", "Virtual Machine", "Server Name", "Server", "Machine", "Machine Name", "Hostname", "Name",
		"Server FQDN", "FQDN", "VM ID")
	colApp  = sheet.Named(sheet.Text, "App", "App Name", "Application", "Application Name", "Cutover Group", "Move Group", "Dependency Group", "Service", "Group")
	colTier = sheet.Named(sheet.Text, "Tier", "Start Order", "Boot Order", "Server Tier", "App Tier", "Application Tier")
	colWave = sheet.Named(sheet.Text, "Wave", "Wave Name", "Wave Number", "Wave No", "Wave ID", "Migration Wave", "Batch")

	colAfter     = sheet.Named(sheet.Text, "After", "Depends On", "Dependencies")
	colNamespace = sheet.Named(sheet.Text, "Namespace", "Target Namespace")
	colTarget    = sheet.Named(sheet.Text, "Target Name")
	colUUID      = sheet.Named(sheet.Text, "VM UUID", "Instance UUID", "UUID", "SMBIOS UUID", "BIOS UUID")

	// A column named just Network is not taken: sheets that are made from an export have the source's network there.
	colNetworks = sheet.Named(sheet.Text, "Networks", "Target Networks", "Target Network", "Network Map")
	colClass    = sheet.Named(sheet.Text, "Storage Class", "Target Storage Class")
	colChecks   = sheet.Named(sheet.Text, "Checks", "Check", "Health Checks", "Health Check")
	colLeaveOut = sheet.Named(sheet.Text, "Leave Out Disks", "Leave Out Disk", "Exclude Disks", "Excluded Disks")

	columns = []*sheet.Column{colVM, colApp, colTier, colWave, colAfter, colNamespace, colTarget, colUUID, colNetworks, colClass, colChecks, colLeaveOut}
)

// Read returns the rows of a CSV file, or of the one sheet in a workbook that has the most of the columns.
func Read(ctx context.Context, path, encoding string) (rows []plan.Row, notes []string, err error) {
	book, err := sheet.Open(path, encoding)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = book.Close() }()
	table, err := pick(ctx, path, book.Sheets)
	if err != nil {
		return nil, nil, err
	}
	for _, row := range table.Rows {
		r := plan.Row{
			Where: fmt.Sprintf("%s, row %d", table.Where, row.Number), VM: row.Text(colVM), App: row.Value(colApp), Tier: row.Value(colTier), Wave: row.Value(colWave),
			Namespace: row.Value(colNamespace), TargetName: row.Value(colTarget), UUID: row.Value(colUUID), After: listIn(row.Value(colAfter)),
		}
		for _, column := range table.Extra {
			r.ID = cmp.Or(r.ID, row.Value(column))
		}
		switch {
		case r.VM+r.ID == "":
			row.Skip("it names no VM")
		case r.App+r.ID == "" && (sheet.IsSum(r.VM) || strings.HasPrefix(r.VM, "#")):
			row.Skip("it is a sum or a remark, not a VM")
		default:
			if r.Choices, err = readChoices(row); err != nil {
				return nil, nil, err
			}
			rows = append(rows, r)
		}
	}
	if rows == nil {
		return nil, nil, fmt.Errorf("%s has no VMs below its header: list them, or plan without it", table.Where)
	}
	return rows, append(table.Notes, doubts(table, rows)...), nil
}

// doubts points out what may mean that an app or an order was missed.
func doubts(table *sheet.Table, rows []plan.Row) (notes []string) {
	if unread := table.Unread; unread != nil {
		notes = append(notes, fmt.Sprintf("%s: these columns were not read: %.300s.", table.Where, strings.Join(unread, ", ")))
	}
	if !table.Has(colApp) {
		return append(notes, table.Where+" has no App column, so each VM moves on its own.")
	}
	if at := slices.IndexFunc(rows, func(r plan.Row) bool { return r.App == "" && r.Tier != "" }); at >= 0 {
		notes = append(notes, rows[at].Where+" has a tier and no app. Such a VM moves on its own, so fill in any app that is meant.")
	}
	return notes
}

func pick(ctx context.Context, path string, sheets []sheet.Sheet) (*sheet.Table, error) {
	// The id is an extra, because its header may also serve as the VM's.
	schema := sheet.Schema{Columns: columns, MaxRows: machine.MaxVMs, Typed: true, Extra: func(header string) bool {
		return slices.Contains([]string{"vmid", "moref"}, sheet.Key(header))
	}}
	var best, tied *sheet.Table
	most := 0
	for _, s := range sheets {
		table, err := s.Read(ctx, schema)
		if len(sheets) > 1 && (errors.Is(err, sheet.ErrNoHeader) || errors.Is(err, sheet.ErrEmpty)) {
			continue
		}
		if err != nil {
			return nil, err
		}
		switch found := len(slices.DeleteFunc(slices.Clone(columns), func(c *sheet.Column) bool { return !table.Has(c) })); {
		case found > most:
			best, tied, most = table, nil, found
		case found == most:
			tied = table
		}
	}
	switch {
	case best == nil:
		return nil, fmt.Errorf("%s has no sheet with a column named VM: add one, with App, Tier and Wave beside it", path)
	case tied != nil:
		return nil, fmt.Errorf("both %s and %s could be the wave sheet: put all the rows in one, or save the right one by itself", best.Where, tied.Where)
	}
	return best, nil
}
