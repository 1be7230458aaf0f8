package vmdk_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vmferry/vmferry/internal/disk/vmdk"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/internal/testkit/qemutest"
	_ "github.com/vmferry/vmferry/internal/testkit/seeded"
)

const grain = 64 << 10

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// patched is an empty disk with a few bytes at each offset.
func patched(size int, offsets ...int) []byte {
	data := make([]byte, size)
	for _, at := range offsets {
		copy(data[at:], fmt.Sprint("at ", at))
	}
	return data
}

func write(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "disk")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func byQEMU(t testing.TB, disk []byte, how ...string) []byte {
	raw := write(t, disk)
	qemutest.Convert(t, raw, raw+".vmdk", how...)
	return read(t, raw+".vmdk")
}

func asQEMUReads(t testing.TB, image []byte) []byte {
	path := write(t, image)
	qemutest.Run(t, "convert", "-f", "vmdk", "-O", "raw", path, path+".raw")
	return read(t, path+".raw")
}

// byHost has its tables after its grains, as an export has.
func byHost(t require.TestingT, disk []byte) []byte {
	var image bytes.Buffer
	require.NoError(t, vcenter.WriteVMDK(&image, bytes.NewReader(disk), int64(len(disk)), nil))
	return image.Bytes()
}

// most keeps a test from reading the terabytes of zeros that a damaged header can describe.
const most = 80 << 20

func stream(image io.Reader) ([]byte, error) {
	s, err := vmdk.NewStream(image)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(s, most))
}

func file(image []byte) ([]byte, error) {
	f, err := vmdk.Open(io.NewSectionReader(bytes.NewReader(image), 0, int64(len(image))))
	if err != nil {
		return nil, err
	}
	raw, err := f.Raw()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(raw, most))
}

func TestTheDecoderAgreesWithQEMU(t *testing.T) {
	for name, disk := range map[string][]byte{
		"empty":                   make([]byte, 8<<20),
		"sparse, in three tables": patched(65<<20, 5*grain+7, 6*grain-2, 64<<20),
		"full":                    noise(2 << 20),
		"one sector":              noise(512),
		"a partial last grain":    noise(3*grain + 1536),
		"a partial empty end":     patched(3*grain+512, 0),
		"a partial last sector":   noise(grain + 1000),
	} {
		t.Run(name, func(t *testing.T) {
			var wrapped bytes.Buffer
			require.NoError(t, vmdk.Wrap(&wrapped, bytes.NewReader(disk), int64(len(disk))))
			for kind, image := range map[string][]byte{
				"qemu-img's stream": byQEMU(t, disk, qemutest.StreamOptimized...), "a host's stream": byHost(t, disk),
				"qemu-img's sparse": byQEMU(t, disk, "vmdk"), "our own sparse": wrapped.Bytes(),
			} {
				want := asQEMUReads(t, image)
				require.True(t, bytes.HasPrefix(want, disk) && len(want) < len(disk)+512, "qemu-img reads %s as the disk", kind)
				got, err := file(image)
				require.NoError(t, err, kind)
				assert.True(t, bytes.Equal(want, got), kind)
				if strings.HasSuffix(kind, "stream") {
					got, err := stream(iotest.HalfReader(bytes.NewReader(image)))
					require.NoError(t, err, kind)
					assert.True(t, bytes.Equal(want, got), kind)
				}
			}
		})
	}
}

func TestAFileWithItsGrainsOutOfOrderIsReadThroughItsTables(t *testing.T) {
	disk := patched(2*grain, 0, grain)
	image := byHost(t, disk)
	first, second, table := image[128*512:129*512], image[129*512:130*512], image[131*512:]
	require.EqualValues(t, 128, binary.LittleEndian.Uint64(second))
	copy(image[128*512:], slices.Concat(second, first))
	copy(table, slices.Concat(table[4:8], table[:4]))
	require.Equal(t, disk, asQEMUReads(t, image))

	got, err := file(image)
	require.NoError(t, err)
	assert.Equal(t, disk, got)
	_, err = stream(bytes.NewReader(image))
	assert.ErrorContains(t, err, "out of order")
}

func samples(t testing.TB) (disk []byte, images [][]byte) {
	disk = patched(5*grain+512, 0, 2*grain, 3*grain+9)
	return disk, [][]byte{byHost(t, disk), byQEMU(t, disk, qemutest.StreamOptimized...)}
}

func TestAShortStreamIsNeverAWholeDisk(t *testing.T) {
	disk, images := samples(t)
	for _, image := range images {
		// What qemu-img puts after its last grain is only padding.
		for length := 0; length < len(bytes.TrimRight(image, "\x00")); length += 1 + 511*min(1, 1-length/(128*512)) {
			if length > 128*512 && length%512 > 20 && length%64 != 0 {
				continue
			}
			got, err := stream(bytes.NewReader(image[:length]))
			require.ErrorIs(t, err, vmdk.ErrTruncated, "cut at %d", length)
			require.Less(t, len(got), len(disk), "cut at %d", length)
			_, err = file(image[:length])
			require.Error(t, err, "cut at %d", length)
		}
	}
	broken := errors.New("the connection broke")
	_, err := stream(io.MultiReader(bytes.NewReader(images[0]), iotest.ErrReader(broken)))
	assert.ErrorIs(t, err, broken)
}

func TestDamageIsRefusedOrChangesNothing(t *testing.T) {
	disk, images := samples(t)
	for _, image := range images {
		var telling []int
		for at, b := range image {
			// Nothing but the size that its reader expects vouches for a header's capacity.
			if b != 0 && (at < 12 || at >= 20) || at >= 128*512 && at%512 < 16 && at < 140*512 {
				telling = append(telling, at)
			}
		}
		rapid.Check(t, func(t *rapid.T) {
			damaged := slices.Clone(image)
			if at := rapid.SampledFrom(telling).Draw(t, "at"); rapid.Bool().Draw(t, "wipe its sector") {
				clear(damaged[at&^511:][:512])
			} else {
				damaged[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
			}
			if got, err := stream(bytes.NewReader(damaged)); err == nil {
				require.True(t, bytes.Equal(disk, got))
			}
		})
	}
}

func TestAGrainThatNamesAnotherPlaceIsRefused(t *testing.T) {
	_, images := samples(t)
	for _, image := range images {
		binary.LittleEndian.PutUint64(image[129*512:], 128)
		_, err := stream(bytes.NewReader(image))
		assert.ErrorContains(t, err, "not those that its tables list")
	}
}

func TestASnapshotsDeltaIsRefused(t *testing.T) {
	image := bytes.Replace(byHost(t, noise(512)), []byte("parentCID=ffffffff"), []byte("parentCID=12345678"), 1)
	_, err := stream(bytes.NewReader(image))
	require.ErrorContains(t, err, "snapshot")
	_, err = file(image)
	require.ErrorContains(t, err, "snapshot")
}

type endless []byte

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestAbsurdClaimsAreRefusedInBoundedMemory(t *testing.T) {
	good := byHost(t, patched(2*grain, 0))
	with := func(at int, value any) io.Reader {
		image := slices.Clone(good)
		_, err := binary.Encode(image[at:], binary.LittleEndian, value)
		require.NoError(t, err)
		return bytes.NewReader(image)
	}
	for name, image := range map[string]io.Reader{
		"a huge disk":            with(12, uint64(1)<<62),
		"the largest disk":       with(12, uint64(vmdk.MaxBytes/512)),
		"huge grains":            with(20, uint64(1)<<40),
		"a huge descriptor":      with(36, uint64(1)<<40),
		"huge tables":            with(44, uint32(1)<<31),
		"a huge packed grain":    with(128*512+8, uint32(1)<<31),
		"a grain past its size":  with(20, uint64(8)),
		"endless tables":         io.MultiReader(bytes.NewReader(good[:129*512]), endless(good[129*512:134*512])),
		"endless bytes after it": io.MultiReader(bytes.NewReader(good), endless(good[:512])),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s, err := vmdk.NewStream(image)
		if err == nil {
			_, err = io.Copy(io.Discard, s)
		}
		runtime.ReadMemStats(&after)
		require.Error(t, err, name)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(20<<20), name)
	}
}

// FuzzStream requires that what passes for a whole disk has its size, and that the tables give the same bytes.
// Fuzz it with -fuzzminimizetime 0: shrinking inputs of this size takes all the time otherwise.
func FuzzStream(f *testing.F) {
	_, images := samples(f)
	for _, image := range images {
		f.Add(image[:min(len(image), 150*512)])
	}
	f.Fuzz(func(t *testing.T, image []byte) {
		s, err := vmdk.NewStream(bytes.NewReader(image))
		if err != nil || s.Size() > 4<<20 {
			return
		}
		streamed, err := io.ReadAll(s)
		if err == nil {
			require.Len(t, streamed, int(s.Size()))
		}
		if byTables, tablesErr := file(image); err == nil && tablesErr == nil {
			require.True(t, bytes.Equal(streamed, byTables))
		}
	})
}

func TestDescriptorsGiveTheirExtentsHoweverTheyAreSpelt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		end, gap := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "end"), rapid.SampledFrom([]string{" ", "  ", "\t"}).Draw(t, "gap")
		text := "# Disk DescriptorFile" + end + "parentCID=FFFFFFFF" + end + `ddb.comment = "RW 1 FLAT"` + end
		var want []vmdk.Extent
		for range rapid.IntRange(1, 4).Draw(t, "extents") {
			name, kind := rapid.StringMatching(`[\pL\d =#.-]{1,12}`).Draw(t, "name"), rapid.SampledFrom([]string{"FLAT", "vmfs", "Sparse"}).Draw(t, "kind")
			sectors, offset := rapid.Int64Range(1, 1<<32).Draw(t, "sectors"), rapid.Int64Range(0, 99).Draw(t, "offset")
			text += strings.Join([]string{"", "RW", fmt.Sprint(sectors), kind, `"` + name + `"`, fmt.Sprint(offset), end}, gap)
			want = append(want, vmdk.Extent{File: name, Sparse: kind == "Sparse", Offset: offset * 512, Bytes: sectors * 512})
		}
		got, err := vmdk.ParseDescriptor(text + "\x00\x00")
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestDescriptorsThatWouldGiveAnotherDiskAreRefused(t *testing.T) {
	const good = "RW 8 VMFS \"a-flat.vmdk\"\n"
	for text, says := range map[string]string{
		good + `RW eight VMFS "b-flat.vmdk"`:        "line 2",
		good + `RW -8 VMFS "b=c.vmdk"`:              "line 2",
		good + `NOACCESS 8 VMFS "b-flat.vmdk"`:      "line 2",
		good + "parentCID=0badf00d":                 "snapshot",
		good + `encryptionKeys="vmware:key/list/x"`: "encrypted",
		`RW 8 SESPARSE "a-sesparse.vmdk"`:           "vmkfstools",
		`RW 99999999999999999999 FLAT "a" 0`:        "64 TiB",
		strings.Repeat(good, 40_000):                "limit",
		"createType=\"vmfs\"":                       "no extent",
	} {
		_, err := vmdk.ParseDescriptor(text)
		assert.ErrorContains(t, err, says, "%.60s", text)
	}
}
