package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

func TestADiskThatIsLeftOutBlocksNothingAndKeepsItsSourceFromDestruction(t *testing.T) {
	for engine, flags := range map[string][]string{api.EngineDirect: {"--engine", "direct"}, api.EngineMover: {"--warm"}} {
		t.Run(engine, func(t *testing.T) {
			s := newSubject(t, estate.VM{Disks: []estate.Disk{{SizeMiB: 1}, {SizeMiB: 2, RDM: true}, {SizeMiB: 3}, {SizeMiB: 4}}})
			assert.Contains(t, s.fails(api.CodeDiskUnsupported, s.auto()...).Error.Message, "--leave-out-disk")
			assert.Contains(t, s.fails(api.CodeDiskNotFound, s.auto("--leave-out-disk", "scsi0:9")...).Error.Message, "scsi0:1")
			s.assertUntouched()

			status := s.ok(s.auto(append(flags, "--leave-out-disk", "scsi0:1", "--leave-out-disk", s.vm.Files[2])...)...)
			assert.Equal(t, engine, status.Engine)
			assert.Regexp(t, `scsi0:1.*left out.*scsi0:2.*left out`, fmt.Sprint(status.NotCarriedOver))
			volumes := s.volumeFiles()
			require.Len(t, volumes, 2)
			for i, from := range []int{0, 3} {
				assert.Equal(t, must(os.ReadFile(s.vm.Paths[from]))(t), must(os.ReadFile(volumes[i]))(t))
			}
			assert.Contains(t, s.vmferry("report", s.id).stdout, "it is left out, as asked")
			assert.Contains(t, s.vmferry(s.destroyArgs()...).String(), "never destroys such a source")
			assert.True(t, s.exists())

			s.ok("rollback", s.id, "--yes")
			assert.Len(t, s.ok("retry", s.id, "--yes", "--cutover", "auto").Target.Disks, 2)
		})
	}
}
