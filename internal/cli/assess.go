package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/estate/assess"
	"github.com/vmferry/vmferry/internal/rules/mapping"
	"github.com/vmferry/vmferry/internal/sheet"
	"github.com/vmferry/vmferry/internal/view/page"
	"github.com/vmferry/vmferry/internal/view/text"
)

func (a *app) assessCommand() *cobra.Command {
	var s survey
	var base api.ImportInput
	var networks []string
	cmd := &cobra.Command{
		Use: "assess (FILE | --source SOURCE)", Short: "Say which VMs can be imported, and what to fix in the rest", Args: cobra.MaximumNArgs(1),
		Long: `Give each VM a verdict (ready, cold-only, unsupported, blocked or unknown), its
target name and its findings, by the rules of an import's preflight, and show its
networks and what adapting it may need. Nothing is changed.

With --source a worker runs each VM's preflight, cold and warm, as it does for
"vmferry wave validate". If no worker answers, no VM is called ready.

FILE is an RVTools export, and needs no server: a workbook, a folder of CSV
files, or vInfo alone. The exit status is 0 whatever the verdicts.`,
		Example: `  vmferry assess RVTools_export_all.xlsx
  vmferry assess --source prod --folder shop --tag Stage=live -o html > shop.html
  vmferry assess --url vcenter.example.com --user audit@vsphere.local --password-stdin --ca-file ca.pem`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && s.source.Name != "" {
				return usagef("give an export or --source, not both")
			}
			assessment, err := a.assessAs(cmd.Context(), &s, args, base, networks)
			if err != nil {
				return err
			}
			switch a.output {
			case "json":
				err = a.printJSON(assessment)
			case "csv":
				_, err = a.out.Write(sheet.CSV(assessment.Rows()))
			case "html":
				err = page.Assessment(a.out, assessment, s.origin)
			default:
				err = a.printAssessment(assessment)
			}
			a.sayNotes(assessment.Notes)
			return err
		},
	}
	a.outputFlag(cmd, "csv", "html")
	a.surveyFlags(cmd, &s, "read this vCenter, as named in \"vmferry source add\"")
	flags := cmd.Flags()
	flags.StringVarP(&base.Namespace, "namespace", "n", "", "with --source, also check this tenant's networks, quota and names")
	flags.StringVar(&base.StorageClass, "storage-class", "", "with --source, check for this class (default: by the source's map, or the cluster's)")
	flags.StringArrayVar(&networks, "network", nil, "with --source, "+networkUsage)
	cmd.MarkFlagsMutuallyExclusive("source", "url")
	return cmd
}

// assessAs judges each VM of a source as an import like base, with these entries in its network map.
func (a *app) assessAs(ctx context.Context, s *survey, args []string, base api.ImportInput, networks []string) (assessment assess.Assessment, err error) {
	if base.Networks, err = parseNetworks(networks); err != nil {
		return assessment, err
	}
	if s.source.Name == "" && (base.Namespace+base.StorageClass != "" || len(networks) > 0) {
		return assessment, usagef("--namespace, --storage-class and --network are checked against a cluster: give --source, or leave them out")
	}
	base.VM, base.Engine, base.ForceStopAfter = "any", s.engine, s.forceStopAfter
	if failure := (api.ImportsToCheck{Source: "any", Imports: []api.ImportInput{base}}).Validate(); failure != nil {
		return assessment, failure
	}
	s.imported, s.skipImported = map[string]bool{}, true
	assessment, err = a.assess(ctx, s, args, func(first assess.Assessment) ([]api.ImportInput, *mapping.Chain, error) {
		ofSource, err := s.source.Maps()
		chain := mapping.Networks(base, ofSource)
		return first.Imports(base, chain), &chain, err
	})
	if !s.registered {
		assessment.Notes = append(assessment.Notes,
			"No cluster was asked, so the verdicts are about the VMs alone. Even a ready VM is imported cold unless its source has a VDDK image. `vmferry assess --source` checks both.")
	}
	return assessment, err
}

func (a *app) printAssessment(assessment assess.Assessment) error {
	size := func(mib int64) string {
		if mib == 0 {
			return "-"
		}
		return text.MiB(mib)
	}
	vms := [][]string{{"NAME", "ID", "VERDICT", "TARGET", "CPUS", "MEMORY", "STORAGE", "FINDINGS"}}
	for _, vm := range assessment.VMs {
		cpus := "-"
		if vm.CPUs > 0 {
			cpus = fmt.Sprint(vm.CPUs)
		}
		vms = append(vms, []string{
			vm.Name, cmp.Or(vm.ID, "-"), string(vm.Verdict), vm.TargetName, cpus, size(vm.MemoryMiB), size(vm.StorageMiB), cmp.Or(strings.Join(vm.Codes(), ", "), "-"),
		})
	}
	lines := []string{""}
	for _, task := range assessment.Tasks() {
		lines = append(lines, fmt.Sprintf("%s (%s, %s)", task.Code, task.Severity, text.Count(task.VMs, "VM")), "  "+task.Example+": "+task.Message, "  Fix: "+task.Fix)
	}
	lines = append(lines, "", "To check yourself:")
	for _, item := range assessment.Checklist {
		lines = append(lines, "  "+item)
	}
	t := assessment.Totals
	verdicts := fmt.Sprintf("%s: %d ready, %d cold-only, %d blocked, %d unknown.", text.Count(t.VMs, "VM"), t.Ready, t.ColdOnly, t.Blocked, t.Unknown)
	if t.Unsupported > 0 {
		verdicts = fmt.Sprintf("%s, %d unsupported.", strings.TrimSuffix(verdicts, "."), t.Unsupported)
	}
	if t.Templates > 0 {
		verdicts += " " + text.Count(t.Templates, "template") + " left out."
	}
	lines = append(lines, "", verdicts, fmt.Sprintf("%s, %s of memory, %s of storage. Copying all at once takes up to %s in staging.",
		text.Count(t.CPUs, "vCPU"), text.MiB(t.MemoryMiB), text.MiB(t.StorageMiB), text.MiB(t.TransitMiB)))
	return errors.Join(a.printTable(vms), a.print(""), a.printTable(guestRows(assessment.VMs)), a.printLines(lines))
}

// guestRows has a row for each adapter, and for a VM with none.
func guestRows(vms []assess.VM) [][]string {
	rows := [][]string{{"NAME", "NETWORK", "VLAN", "MAC", "ADDRESSES", "ADAPTING"}}
	for _, vm := range vms {
		adapting, adapters := cmp.Or(strings.Join(vm.Adapting, ", "), "-"), vm.Adapters
		if len(adapters) == 0 {
			adapters = []assess.Adapter{{}}
		}
		for _, a := range adapters {
			rows = append(rows, []string{vm.Name, cmp.Or(a.NetworkText(), "-"), cmp.Or(a.VLAN, "-"), cmp.Or(a.MAC, "-"), cmp.Or(a.AddressText(), "-"), adapting})
			adapting = ""
		}
	}
	return rows
}
