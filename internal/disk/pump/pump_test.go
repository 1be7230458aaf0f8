package pump

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/lab/vcenter"
)

// mixed has noise, text and zeros, none of which ends on a block.
func mixed() []byte {
	noise := make([]byte, chunkSize+1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return slices.Concat(noise, make([]byte, 2*chunkSize+77), bytes.Repeat([]byte("some text "), 300_000), make([]byte, 1000))
}

// link keeps each write by itself, and takes a while over it.
type link struct {
	writes [][]byte
	delay  time.Duration
}

func (l *link) Write(p []byte) (int, error) {
	time.Sleep(l.delay)
	l.writes = append(l.writes, slices.Clone(p))
	return len(p), nil
}

func (l *link) carried() []byte { return slices.Concat(l.writes...) }

// unpack reads as CDI does.
func unpack(t *testing.T, body []byte) ([]byte, error) {
	decoder, err := zstd.NewReader(bytes.NewReader(body))
	require.NoError(t, err)
	defer decoder.Close()
	return io.ReadAll(decoder)
}

func plain(data []byte) Disk { return Disk{Bytes: int64(len(data)), Raw: bytes.NewReader(data)} }

func TestADiskArrivesWholeAndIsCompressedOnlyForASlowLink(t *testing.T) {
	disk, sizes := mixed(), map[time.Duration]int{}
	for _, delay := range []time.Duration{0, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			to := &link{delay: delay}
			require.NoError(t, Send(t.Context(), to, plain(disk), func() {}, Options{Seal: func(sum string) error {
				assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(disk)), sum)
				_, err := unpack(t, to.carried())
				assert.Error(t, err, "the stream cannot have ended before it is sealed")
				return nil
			}}))
			got, err := unpack(t, to.carried())
			require.NoError(t, err)
			assert.True(t, bytes.Equal(disk, got))
			for cut := 1; cut < len(to.writes); cut++ {
				_, err := unpack(t, slices.Concat(to.writes[:cut]...))
				require.Error(t, err, "a stream that ends cleanly after %d writes", cut)
			}
			sizes[delay] = len(to.carried())
		})
	}
	assert.Less(t, sizes[time.Second], chunkSize+50_000)
	assert.InDelta(t, chunkSize+3_000_000, sizes[0], 4*blockSize, "all but the zeros")
}

func TestEvenAnEmptyDiskFillsTheHeaderThatCDIReads(t *testing.T) {
	to := &link{}
	require.NoError(t, Send(t.Context(), to, plain(make([]byte, 512)), func() {}, Options{}))
	assert.GreaterOrEqual(t, len(to.carried()), 512)
	got, err := unpack(t, to.carried())
	require.NoError(t, err)
	assert.Equal(t, make([]byte, 512), got)
}

func TestADiskThatIsNotWholeIsNeverSealed(t *testing.T) {
	disk, broken := mixed(), errors.New("broken")
	for says, raw := range map[string]io.Reader{
		"ends after": bytes.NewReader(disk[:len(disk)-1]),
		"is longer":  bytes.NewReader(append(slices.Clone(disk), 0)),
		"broken":     io.MultiReader(bytes.NewReader(disk), iotest.ErrReader(broken)),
	} {
		to := &link{}
		err := Send(t.Context(), to, Disk{Bytes: int64(len(disk)), Raw: raw}, func() {}, Options{Seal: func(string) error { panic("sealed") }})
		require.ErrorContains(t, err, says)
		require.ErrorAs(t, err, new(*ReadError))
		_, err = unpack(t, to.carried())
		require.Error(t, err)
	}
}

func TestAStreamOfAnotherSizeIsRefusedAndALookAlikeGoesUnchanged(t *testing.T) {
	disk := slices.Concat([]byte("QFI\xfb"), mixed())
	var image bytes.Buffer
	require.NoError(t, vcenter.WriteVMDK(&image, bytes.NewReader(disk), int64(len(disk)), nil))
	_, err := FromStream(bytes.NewReader(image.Bytes()), int64(len(disk))+512)
	require.ErrorContains(t, err, "were expected")

	for _, missing := range []int{0, 1024} {
		from, err := FromStream(bytes.NewReader(image.Bytes()[:image.Len()-missing]), int64(len(disk)))
		require.NoError(t, err)
		to, sealed := &link{}, ""
		err = Send(t.Context(), to, from, func() {}, Options{Seal: func(sum string) error { sealed = sum; return nil }})
		if missing > 0 {
			require.ErrorContains(t, err, "ends early")
			assert.Empty(t, sealed)
			continue
		}
		require.NoError(t, err)
		assert.True(t, bytes.Equal(image.Bytes(), to.carried()))
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(disk)), sealed)
	}
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

func TestASilentHostKeepsTheUploadAliveAndDoesNotHideItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, to := mixed(), &link{}
		from, host := io.Pipe()
		go func() {
			_, _ = host.Write(disk[:2*chunkSize])
			time.Sleep(10 * time.Minute)
			_, _ = host.Write(disk[2*chunkSize:])
			_ = host.Close()
		}()
		require.NoError(t, Send(t.Context(), to, Disk{Bytes: int64(len(disk)), Raw: from}, func() {}, Options{}))
		assert.Greater(t, len(to.writes), 30)
		got, err := unpack(t, to.carried())
		require.NoError(t, err)
		assert.True(t, bytes.Equal(disk, got))

		from, _ = io.Pipe()
		refused := errors.New("refused")
		err = Send(t.Context(), writerFunc(func([]byte) (int, error) { return 0, refused }),
			Disk{Bytes: 4 * chunkSize, Raw: io.MultiReader(bytes.NewReader(disk[:chunkSize]), from)}, func() { from.CloseWithError(context.Canceled) }, Options{})
		assert.Equal(t, refused, err)
	})
}

// The clock is synctest's, so this is not a test of speed.
func TestALimitIsSharedByItsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limits Limits
		noise, began := mixed()[:chunkSize], time.Now()
		done := make(chan error)
		go func() {
			_, err := io.Copy(io.Discard, LimitReader(t.Context(), bytes.NewReader(noise), limits.Of("a", 128<<10)))
			done <- err
		}()
		require.NoError(t, errors.Join(Send(t.Context(), io.Discard, plain(noise), func() {}, Options{Limit: limits.Of("a", 128<<10)}), <-done))
		assert.InDelta(t, 16, time.Since(began).Seconds(), 1)
		assert.Nil(t, limits.Of("a", 0))
	})
}
