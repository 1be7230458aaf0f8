package pump

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	labcdi "github.com/vmferry/vmferry/internal/lab/cdi"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/internal/testkit/qemutest"
)

// halfFull writes a disk on which runs of 16 MiB of data and of zeros take turns. A third of the data is noise and the rest words.
func halfFull(b *testing.B, path string, size int64) {
	const run = 16 << 20
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	words := make([][]byte, 4000)
	for i := range words {
		words[i] = fmt.Appendf(nil, "%x ", random.Uint64()>>random.IntN(56))
	}
	file, err := os.Create(path)
	require.NoError(b, err)
	for at, data := int64(0), make([]byte, 0, run+64); at < size; at, data = at+2*run, data[:0] {
		for len(data) < run {
			if len(data)>>20%3 == 0 {
				data = data[:len(data)+32]
				_, _ = source.Read(data[len(data)-32:])
			} else {
				data = append(data, words[random.IntN(1+random.IntN(len(words)))]...)
			}
		}
		_, err := file.WriteAt(data[:run], at)
		require.NoError(b, err)
	}
	require.NoError(b, errors.Join(file.Truncate(size), file.Close()))
}

func sumOf(b *testing.B, path string) string {
	file, err := os.Open(path)
	require.NoError(b, err)
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	require.NoError(b, errors.Join(err, file.Close()))
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// peakMemory returns by how many MiB the whole process grew while work ran.
func peakMemory(work func()) float64 {
	used := func() float64 {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		metrics.Read(samples)
		return float64(samples[0].Value.Uint64()-samples[1].Value.Uint64()) / (1 << 20)
	}
	runtime.GC()
	debug.FreeOSMemory()
	before, done, peak := used(), make(chan struct{}), make(chan float64)
	go func() {
		for most := before; ; {
			select {
			case <-done:
				peak <- max(most, used())
				return
			case <-time.After(20 * time.Millisecond):
				most = max(most, used())
			}
		}
	}()
	work()
	close(done)
	return <-peak - before
}

// BenchmarkAgainstDownloadConvertUpload moves one disk both ways between the same two TLS servers: one that serves
// a VMDK made by qemu-img, and the lab's copy of CDI's receiver. Both are in this process, and count toward its memory.
func BenchmarkAgainstDownloadConvertUpload(b *testing.B) {
	const size = 4 << 30
	dir := b.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	halfFull(b, in("disk"), size)
	qemutest.Convert(b, in("disk"), in("export.vmdk"), qemutest.StreamOptimized...)
	want := sumOf(b, in("disk"))
	host := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, in("export.vmdk")) }))
	defer host.Close()
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := labcdi.Receive(r.Body, in("volume"), size); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
	defer proxy.Close()
	download := func(use func(io.Reader)) {
		response, err := host.Client().Get(host.URL)
		require.NoError(b, err)
		use(response.Body)
		require.NoError(b, response.Body.Close())
	}
	upload := func(body io.Reader) {
		response, err := proxy.Client().Post(proxy.URL, "application/octet-stream", body)
		require.NoError(b, err)
		require.NoError(b, response.Body.Close())
		require.Equal(b, http.StatusOK, response.StatusCode)
	}
	timed := func(work func()) float64 {
		require.NoError(b, errors.Join(os.RemoveAll(in("staged.vmdk")), os.RemoveAll(in("staged.raw")), os.WriteFile(in("volume"), nil, 0o600)))
		began := time.Now()
		work()
		took := time.Since(began).Seconds()
		require.Equal(b, want, sumOf(b, in("volume")))
		return took
	}
	staged := func() {
		file, err := os.Create(in("staged.vmdk"))
		require.NoError(b, err)
		download(func(image io.Reader) { _, err = io.Copy(file, image) })
		require.NoError(b, errors.Join(err, file.Close()))
		qemutest.Run(b, "convert", "-f", "vmdk", "-O", "raw", in("staged.vmdk"), in("staged.raw"))
		file, err = os.Open(in("staged.raw"))
		require.NoError(b, err)
		upload(file)
	}
	streamed := func() {
		download(func(image io.Reader) {
			disk, err := FromStream(image, size)
			require.NoError(b, err)
			body, to := io.Pipe()
			go func() { to.CloseWithError(Send(b.Context(), to, disk, func() {}, Options{})) }()
			upload(body)
		})
	}
	var stagedTime, streamedTime, memory float64
	for b.Loop() {
		stagedTime += timed(staged)
		streamedTime += timed(func() { memory = max(memory, peakMemory(streamed)) })
	}
	b.ReportMetric(stagedTime/float64(b.N), "staged-s")
	b.ReportMetric(streamedTime/float64(b.N), "direct-s")
	b.ReportMetric(streamedTime/stagedTime, "direct")
	b.ReportMetric(memory, "peak-MiB")
}

type repeating []byte

func (r repeating) Read(p []byte) (int, error) { return copy(p, r), nil }

// BenchmarkMemoryByDiskSize sends disks that have 64 MiB of data, and are otherwise empty, to nowhere.
func BenchmarkMemoryByDiskSize(b *testing.B) {
	for _, gib := range []int64{1, 64} {
		b.Run(fmt.Sprint(gib, "GiB"), func(b *testing.B) {
			var image bytes.Buffer
			content := io.MultiReader(io.LimitReader(repeating("some text, again and again. "), 64<<20), repeating(zeros[:]))
			require.NoError(b, vcenter.WriteVMDK(&image, content, gib<<30, nil))
			b.SetBytes(gib << 30)
			var memory float64
			for b.Loop() {
				memory = peakMemory(func() {
					disk, err := FromStream(bytes.NewReader(image.Bytes()), gib<<30)
					require.NoError(b, err)
					require.NoError(b, Send(b.Context(), io.Discard, disk, func() {}, Options{}))
				})
			}
			b.ReportMetric(memory, "peak-MiB")
		})
	}
}
