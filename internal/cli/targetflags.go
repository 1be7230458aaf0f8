package cli

import (
	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
)

// targetFlags say what becomes of a VM. An import and its rehearsal share them.
type targetFlags struct{ networks, storage, checks []string }

func (t *targetFlags) add(cmd *cobra.Command, in *api.ImportInput) {
	flags := cmd.Flags()
	flags.StringVar(&in.Source, "source", "", "the vCenter, as named in \"vmferry source add\"")
	flags.StringVarP(&in.Namespace, "namespace", "n", "", "namespace of the VMInstance")
	flags.StringVar(&in.Name, "name", "", "name of the VMInstance (default: made from the VM's)")
	flags.StringVar(&in.StorageClass, "storage-class", "", "class of the disks that --storage does not cover (default: by the source's map, or the cluster's)")
	flags.StringArrayVar(&t.storage, "storage", nil, storageUsage)
	flags.StringArrayVar(&in.LeaveOutDisks, "leave-out-disk", nil, "do not copy this `disk`: a label (\"Hard disk 2\"), a slot (scsi0:1) or a file; repeatable")
	flags.StringVar(&in.InstanceType, "instance-type", "", "instance type (default: the source's CPU and memory)")
	flags.StringVar(&in.InstanceProfile, "instance-profile", "", "instance profile (default: one that fits the guest)")
	flags.StringVar(&in.DiskBus, "disk-bus", "", "sata, virtio or scsi (default virtio for a guest that is found to have the drivers, else sata)")
	flags.StringArrayVar(&t.networks, "network", nil, networkUsage)
	flags.StringArrayVar(&t.checks, "check", nil, "verify the started guest: boot (the default), agent, tcp:PORT, http:PORT/PATH, https:PORT/PATH or none; repeatable")
	adaptFlag(cmd, &in.Adapt)
	choices(cmd, "disk-bus", "sata", "virtio", "scsi")
}

// parse fills in the input's lists and maps.
func (t *targetFlags) parse(in *api.ImportInput) (err error) {
	for _, check := range t.checks {
		in.Checks = append(in.Checks, api.Check(check))
	}
	if in.Networks, err = parseNetworks(t.networks); err != nil {
		return err
	}
	in.Storage, err = parseStorage(t.storage)
	return err
}
