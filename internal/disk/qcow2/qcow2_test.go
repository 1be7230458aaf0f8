package qcow2_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vmferry/vmferry/internal/disk/qcow2"
	"github.com/vmferry/vmferry/internal/testkit/qemutest"
	_ "github.com/vmferry/vmferry/internal/testkit/seeded"
)

// sample has noise, text, a hole and a partial last cluster.
func sample() []byte {
	noise := make([]byte, 70_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	disk := slices.Concat(noise, bytes.Repeat([]byte("some text "), 9000), make([]byte, 200_000), noise)
	return disk[:len(disk)&^511]
}

func convert(t *testing.T, how string) []byte {
	raw := filepath.Join(t.TempDir(), "disk")
	require.NoError(t, os.WriteFile(raw, sample(), 0o600))
	qemutest.Convert(t, raw, raw+".qcow2", strings.Fields("qcow2 "+strings.ReplaceAll(how, "RAW", raw))...)
	image, err := os.ReadFile(raw + ".qcow2")
	require.NoError(t, err)
	return image
}

func read(image []byte) ([]byte, error) {
	f, err := qcow2.Open(io.NewSectionReader(bytes.NewReader(image), 0, int64(len(image))))
	if err != nil {
		return nil, err
	}
	raw, err := f.Raw()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(raw, 1<<20))
}

func TestItReadsWhatQEMUWritesAndRefusesItCutShort(t *testing.T) {
	disk := sample()
	for _, how := range []string{"", "-c", "-c -o compression_type=zstd", "-o compat=0.10", "-c -o cluster_size=512", "-o cluster_size=2M", "-o preallocation=metadata"} {
		image := convert(t, how)
		got, err := read(image)
		require.NoError(t, err, how)
		assert.True(t, bytes.Equal(disk, got), how)
		for length := 0; length < len(bytes.TrimRight(image, "\x00"))-512; length += len(image) / 23 {
			if got, err := read(image[:length]); err == nil {
				assert.True(t, bytes.Equal(disk, got), "%s, cut at %d", how, length)
			}
		}
		_, err = read(image[:len(image)/2])
		require.Error(t, err, how)
	}
}

func TestImagesThatNeedMoreThanTheirFileAreRefused(t *testing.T) {
	for how, says := range map[string]string{"-B RAW -F raw": "backing file", "-o data_file=RAW.data": "external data file", "-o extended_l2=on": "subclusters"} {
		_, err := read(convert(t, how))
		assert.ErrorContains(t, err, says)
	}
}

func TestADamagedImageGivesAnErrorOrTheSizeThatItStates(t *testing.T) {
	image := convert(t, "-c -o cluster_size=4096")
	rapid.Check(t, func(t *rapid.T) {
		damaged := slices.Clone(image)
		at := rapid.SampledFrom([]int{0, 3 * 4096, 4 * 4096}).Draw(t, "table") + rapid.IntRange(0, 111).Draw(t, "at")
		damaged[at] = rapid.Byte().Draw(t, "value")
		if got, err := read(damaged); err == nil && (at < 24 || at >= 32) {
			require.Len(t, got, len(sample()))
		}
	})
}
