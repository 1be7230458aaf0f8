package vsphere

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

// describeQuestion gives a question and its answers on one line, or "" for none.
func describeQuestion(question *types.VirtualMachineQuestionInfo) string {
	if question == nil {
		return ""
	}
	var answers []string
	for _, choice := range question.Choice.ChoiceInfo {
		described := choice.GetElementDescription()
		answers = append(answers, cmp.Or(described.Summary, described.Label))
	}
	return fmt.Sprintf("%.500q (%.200s)", strings.Join(strings.Fields(question.Text), " "), strings.Join(answers, ", "))
}

// questionError passes once someone has answered. vmferry never does: an answer can overwrite a file or change the VM's identity.
func questionError(id string, question *types.VirtualMachineQuestionInfo) error {
	return fmt.Errorf("%s is not running, but has stopped at a question: %s. %s", id, describeQuestion(question), strings.TrimSuffix(machine.HowToAnswer(id), "."))
}

func (v *VCenter) checkNoQuestion(ctx context.Context, id string) error {
	// A VM that is being destroyed cannot be read, and it is its task that tells how that ended.
	if raw, err := v.read(ctx, id, "runtime.question"); err == nil && raw.Runtime.Question != nil {
		return questionError(id, raw.Runtime.Question)
	}
	return nil
}

// asksAtPowerOn is true of a VM with a serial port that writes to a file, unless its settings say what to do when that exists.
func asksAtPowerOn(config *types.VirtualMachineConfigInfo) bool {
	settings := object.OptionValueList(config.ExtraConfig)
	if _, answered := settings.GetString("answer.msg.serial.file.open"); answered || settings.IsTrue("msg.autoAnswer") {
		return false
	}
	return slices.ContainsFunc(config.Hardware.Device, func(device types.BaseVirtualDevice) bool {
		_, toFile := device.GetVirtualDevice().Backing.(*types.VirtualSerialPortFileBackingInfo)
		return toFile && value(device.GetVirtualDevice().Connectable).StartConnected
	})
}
