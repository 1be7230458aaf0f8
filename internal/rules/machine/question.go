package machine

// HowToAnswer tells an operator where to answer the question that a VM waits on.
func HowToAnswer(id string) string {
	return "Answer it on the VM's Summary tab in vCenter, or with `govc vm.question -vm VirtualMachine:" + id + " -answer NUMBER`, counting from 0."
}
