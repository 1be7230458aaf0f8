package api

import "fmt"

// Code names a kind of failure or warning. Codes are stable; messages are not.
type Code string

// Refusals: the import stops before any downtime.
const (
	CodeInvalidInput          Code = "InvalidInput"
	CodeSourceNotFound        Code = "SourceNotFound"
	CodeSourceInvalid         Code = "SourceInvalid"
	CodeSourceUntrusted       Code = "SourceUntrusted"
	CodeSourceUnreachable     Code = "SourceUnreachable"
	CodeLoginFailed           Code = "LoginFailed"
	CodePermissionDenied      Code = "PermissionDenied"
	CodeVMNotFound            Code = "VMNotFound"
	CodeVMAmbiguous           Code = "VMAmbiguous"
	CodeVMMismatch            Code = "VMMismatch"
	CodeVMRenamed             Code = "VMRenamed"
	CodeVMNotImportable       Code = "VMNotImportable"
	CodeDiskUnsupported       Code = "DiskUnsupported"
	CodeDeviceUnsupported     Code = "DeviceUnsupported"
	CodeToolsNotRunning       Code = "ToolsNotRunning"
	CodeChangeTrackingOff     Code = "ChangeTrackingOff"
	CodeSnapshotsPresent      Code = "SnapshotsPresent"
	CodeVDDKMissing           Code = "VDDKMissing"
	CodeForkliftNotInstalled  Code = "ForkliftNotInstalled"
	CodeCozystackNotInstalled Code = "CozystackNotInstalled"
	CodeFluxBusy              Code = "FluxBusy"
	CodeNamespaceNotAllowed   Code = "NamespaceNotAllowed"
	CodeNamespaceNotFound     Code = "NamespaceNotFound"
	CodeStorageClassUnusable  Code = "StorageClassUnusable"
	CodeQuotaExceeded         Code = "QuotaExceeded"
	CodeNetworkNotFound       Code = "NetworkNotFound"
	CodeNetworkUnmapped       Code = "NetworkUnmapped"
	CodeToolsUnusable         Code = "ToolsImageUnusable"
	CodeInstanceTypeNotFound  Code = "InstanceTypeNotFound"
	CodeProfileUnusable       Code = "ProfileUnusable"
	CodeDiskNotFound          Code = "DiskNotFound"
	CodeFirmwareUnsupported   Code = "FirmwareUnsupported"
	CodeHostUnreachable       Code = "HostUnreachable"
	CodeUploadProxyUnusable   Code = "UploadProxyUnusable"
	CodeTargetExists          Code = "TargetExists"
	CodeImportInProgress      Code = "ImportInProgress"
	CodeImportNotFound        Code = "ImportNotFound"
	CodeRecordUnreadable      Code = "RecordUnreadable"
	CodeRefused               Code = "Refused"
	CodeCopyRunning           Code = "CopyRunning"
	CodeChoiceNeeded          Code = "ChoiceNeeded"
)

// Failures of an import that is under way.
const (
	CodeProviderNotReady   Code = "ProviderNotReady"
	CodeInventoryFailed    Code = "InventoryFailed"
	CodeDisksNotReady      Code = "DisksNotReady"
	CodePlanInvalid        Code = "PlanInvalid"
	CodeShutdownFailed     Code = "ShutdownFailed"
	CodeTransferFailed     Code = "TransferFailed"
	CodeTransferCanceled   Code = "TransferCanceled"
	CodeTransferStalled    Code = "TransferStalled"
	CodeMoverUnusable      Code = "MoverUnusable"
	CodeDatastoreFull      Code = "DatastoreFull"
	CodeUploadAbandoned    Code = "UploadAbandoned"
	CodeDisksMissing       Code = "DisksMissing"
	CodeAdaptFailed        Code = "AdaptFailed"
	CodeHandoffFailed      Code = "HandoffFailed"
	CodeTargetMismatch     Code = "TargetMismatch"
	CodeSourceChanged      Code = "SourceChanged"
	CodeSourceGone         Code = "SourceGone"
	CodeStartFailed        Code = "StartFailed"
	CodeVerificationFailed Code = "VerificationFailed"
	CodeTargetNotHalted    Code = "TargetNotHalted"
	CodeRestoreFailed      Code = "RestoreFailed"
	CodeCleanupFailed      Code = "CleanupFailed"
	CodeRecordLost         Code = "RecordLost"
	CodeStepFailed         Code = "StepFailed"
	CodeCanceled           Code = "Canceled"
	CodeTerminated         Code = "Terminated"
	CodeWorkflowReset      Code = "WorkflowReset"
)

// Refusals after an import has succeeded.
const (
	CodeHoldNotOver     Code = "HoldNotOver"
	CodeTargetUnhealthy Code = "TargetUnhealthy"
	CodeSourceDestroyed Code = "SourceDestroyed"
)

// Error is a failure that an operator can act on.
type Error struct {
	Code Code `json:"code"`
	// Message says what happened and what to do.
	Message string `json:"message"`
}

// Errorf returns an Error with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Acceptable reports whether a target that is held with this code can be kept with SignalAccept.
func (c Code) Acceptable() bool {
	return c == CodeVerificationFailed || c == CodeHookFailed || c == CodeSourceGone
}
