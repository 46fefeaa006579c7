package host

import (
	"bytes"
	"errors"
	"testing"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/transport"
)

// deviceEnv is as much of an Env as staging needs.
type deviceEnv struct {
	transport.Env
	device *cuda.Device
}

func (e deviceEnv) GPU() (*gpu.Device, error) { return (*gpu.Device)(e.device), nil }

func (deviceEnv) Wake() {}

// A transfer that fails closes its Sink with a copy still queued.
func TestALaneIsReusedOrFreedOnlyAfterItsCopies(t *testing.T) {
	cudatest.Each(t, func(t *testing.T, driver cuda.Driver) {
		must := func(errs ...error) {
			t.Helper()
			if err := errors.Join(errs...); err != nil {
				t.Fatal(err)
			}
		}
		const size, rounds = transport.MaxPayload, 3
		device, err := cuda.Open(driver, 0)
		must(err)
		made, err := NewStaging(MinPinnedBytes)(t.Context(), deviceEnv{device: device})
		must(err)
		s, d := made.(*Staging), (*gpu.Device)(device)
		p, allocErr := d.Alloc(rounds * size)
		dawdler, err := cudatest.NewDawdler(driver, device.Context())
		must(allocErr, err)

		var want []byte
		for round := range rounds {
			sink, err := s.Sink(transport.DeviceBuffer(p+gpu.Ptr(round*size), size))
			must(err)
			must(dawdler.Dawdle(s.up))
			content := bytes.Repeat([]byte{byte(round + 1)}, size)
			_, err = sink.Put(content)
			must(err, sink.Close())
			want = append(want, content...)
		}
		s.pool.Trim()
		if got := s.PinnedStats(); got != (PinnedStats{Peak: laneBytes, Limit: MinPinnedBytes}) {
			t.Errorf("after one lane was used and trimmed, the pool is %+v", got)
		}
		got := make([]byte, len(want))
		must(driver.SyncStream(device.Context(), s.up), gpu.Download(d, got, p), s.Close(), dawdler.Close(), d.Free(p))
		if !bytes.Equal(got, want) {
			t.Error("a lane was refilled before the GPU had read it")
		}
	}, cudatest.DefineDawdle)
}
