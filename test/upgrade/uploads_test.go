package upgrade

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/disk/appliance/appliancetest"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

// upload is an OVA that the released program sends. Its subject's VM is off, and only lends the disks' bytes.
type upload struct {
	*subject
	args []string
}

func (r *trial) newUpload() upload {
	// The second disk is more than a connection's buffers take, so that a stall leaves the sender in the middle of it.
	s := r.newSubject(estate.VM{PoweredOn: new(false), Disks: []estate.Disk{{SizeMiB: 1}, {SizeMiB: 16}}})
	s.id = api.UploadID(s.tenant, s.vm.Name)
	ova := appliancetest.Pack(r.t, appliancetest.Export(r.t, s.vm.Paths...))
	return upload{s, []string{"upload", ova, "-n", s.tenant, "--name", s.vm.Name, "--storage-class", "replicated", "--start"}}
}

// sendUntil starts the released program, and returns it at work once the wait is over.
func (u upload) sendUntil(await func()) *command {
	sending := u.launch(u.t, u.released, u.args...)
	await()
	return sending
}

func (u upload) sendHalf() *command { return u.sendUntil(u.stallSecondDisk(false)) }

func (u upload) kill(sending *command) {
	require.NoError(u.t, sending.Process.Kill())
	require.Error(u.t, sending.Wait())
}

func TestUploads(t *testing.T) {
	var all []scenario
	for _, one := range []struct {
		name string
		run  func(upload)
	}{
		{"mid-copy/the released program goes on", func(u upload) {
			sending := u.sendHalf()
			u.acrossTheUpgrade(nil)
			u.resumeCopies()
			sending.succeeds(u.t, nil)
			u.assertImported()
			assert.Len(u.t, u.CDI.Uploads(u.tenant), 2, "each disk is sent once")
		}},
		{"mid-copy/today's program resumes", func(u upload) {
			u.kill(u.sendHalf())
			u.acrossTheUpgrade(nil)
			u.resumeCopies()
			u.withToday(u.args...)
			u.assertImported()
			assert.Len(u.t, u.CDI.Uploads(u.tenant), 3, "only the unfinished disk is sent again")
		}},
		{"mid-copy/cancel", func(u upload) {
			u.kill(u.sendHalf())
			cancel.run(u.subject)
		}},
		{"mid-copy/terminate and recover", func(u upload) {
			u.kill(u.sendHalf())
			recoverUndoes.run(u.subject)
		}},
		{"half prepared/today's program resumes", func(u upload) {
			u.kill(u.sendUntil(u.holdAt(http.MethodPost, "/vmdisks", "-disk-1")))
			u.acrossTheUpgrade(nil)
			u.withToday(u.args...)
			u.assertImported()
		}},
		{"copied/finish", func(u upload) {
			sending := u.sendUntil(u.holdAt(http.MethodPut, "/configmaps/record-", "disks copied"))
			finish.run(u.subject)
			sending.succeeds(u.t, nil)
		}},
		{"handed off/cancel", func(u upload) {
			u.kill(u.sendUntil(u.holdAt(http.MethodPost, "/vminstances")))
			cancelMeanwhile.run(u.subject)
		}},
		{"committed/finish", func(u upload) {
			u.kill(u.sendUntil(u.holdAt(http.MethodPatch, "/vminstances/")))
			finish.run(u.subject)
		}},
		{"succeeded/run again", func(u upload) {
			u.withReleased(u.args...)
			u.acrossTheUpgrade(nil)
			var status api.ImportStatus
			u.launch(u.t, u.today, u.args...).succeeds(u.t, &status)
			assert.True(u.t, status.AlreadyImported)
			u.assertImported()
		}},
	} {
		all = append(all, scenario{name: one.name, run: func(r *trial) { one.run(r.newUpload()) }})
	}
	runBatch(t, estate.Estate{}, all)
}
