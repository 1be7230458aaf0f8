package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/starter"
)

func (a *app) releaseCommand() *cobra.Command {
	var v verb
	cmd := a.verb(&v, "release ID", "Let waves take a VM again that was rolled back", func(ctx context.Context, c *starter.Client, id string) error {
		if !v.yes {
			if err := a.confirm(ctx, fmt.Sprintf("Let waves and schedules shut down again what is held of %s?", id)); err != nil {
				return err
			}
		}
		released, err := c.Release(ctx, v.importRef(id))
		switch {
		case err != nil:
			return a.refuse(api.ImportStatus{ID: id}, err)
		case a.json():
			return a.printJSON(released)
		}
		var rows [][]string
		for _, vm := range released.VMs {
			rows = append(rows, []string{"Released:", present.Source(vm)})
		}
		return errors.Join(a.printTable(rows), a.print(released.Message))
	})
	cmd.Long = `No wave takes a VM that was rolled back, and no schedule takes one whose cutover a person
canceled or terminated, until it is released. A VM is released with the rest of its app.

ID is the VM's last import, or the wave or schedule that made it, for all of its VMs.`
	cmd.Example = `  vmferry release import-prod-vm-42 --ticket CHG-1050
  vmferry release web-01 --source prod
  vmferry release wave-01`
	v.sourceFlag(cmd)
	return cmd
}
