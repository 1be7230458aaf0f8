package activities

import (
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/naming"
)

// UploadVCenter stands where the record of an import has its vCenter's UUID.
const UploadVCenter = "upload"

// UploadVMID stands for the id of an upload's VM. With no source VM to go by, it goes by the target.
func UploadVMID(in api.UploadInput) string { return naming.Hash(32, in.Namespace, in.Name) }

// UploadRecord names the record of an upload.
func UploadRecord(in api.UploadInput) string { return record.Name(UploadVCenter, UploadVMID(in)) }

// UploadPreflightInput is the argument of PreflightUpload.
type UploadPreflightInput struct {
	Ref
	Input api.UploadInput `json:"input"`
}

// ChecksumsInput is the argument of NoteChecksums.
type ChecksumsInput struct {
	Ref
	Checksums []api.Checksum `json:"checksums"`
}
