package api

// WorkflowRelease lets waves take VMs again that are held. It takes an ImportRef, whose ID may also be
// a wave's or a schedule's, and returns a Released.
const WorkflowRelease = "Release"

// PhaseHeld is, in a wave's status, a VM that the wave has left alone because nobody has released it.
const PhaseHeld Phase = "Held"

// Released is the result of WorkflowRelease.
type Released struct {
	VMs     []Source `json:"vms"`
	Message string   `json:"message"`
}
