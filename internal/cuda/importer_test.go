package cuda_test

import (
	"encoding/gob"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
)

// importerVariable makes the test binary serve as a second process on the GPU.
const importerVariable = "CUDA_TEST_IMPORTER"

func TestMain(m *testing.M) {
	if os.Getenv(importerVariable) == "" {
		os.Exit(m.Run())
	}
	driver, err := cuda.System()
	if err == nil {
		err = serve(driver, os.Stdin, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

type verb int

const (
	openMemory verb = iota
	closeMemory
	download
	upload
)

// message is a request to the importer, which sends it back with the results.
type message struct {
	Verb   verb
	Handle cuda.IPCHandle
	Ptr    cuda.Ptr
	Data   []byte
	Code   cuda.Code
}

func serve(d cuda.Driver, in io.Reader, out io.Writer) error {
	c, err := d.RetainPrimary(0)
	if err != nil {
		return err
	}
	requests, replies := gob.NewDecoder(in), gob.NewEncoder(out)
	for {
		var m message
		if err := requests.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch m.Verb {
		case openMemory:
			m.Ptr, err = d.OpenMemory(c, m.Handle)
		case closeMemory:
			err = d.CloseMemory(c, m.Ptr)
		case download:
			err = d.Download(c, m.Data, m.Ptr)
		case upload:
			err = d.Upload(c, m.Ptr, m.Data)
		}
		m.Code, _ = errors.AsType[cuda.Code](err)
		if err := replies.Encode(m); err != nil {
			return err
		}
	}
}

// importer is the Driver of another process, for the calls that serve knows.
type importer struct {
	cuda.Driver
	requests *gob.Encoder
	replies  *gob.Decoder
}

func (i importer) ask(request message) (reply message, err error) {
	if err := i.requests.Encode(request); err != nil {
		return reply, err
	}
	if err = i.replies.Decode(&reply); err == nil && reply.Code != 0 {
		err = reply.Code
	}
	return reply, err
}

func (i importer) OpenMemory(_ cuda.Context, h cuda.IPCHandle) (cuda.Ptr, error) {
	reply, err := i.ask(message{Verb: openMemory, Handle: h})
	return reply.Ptr, err
}

func (i importer) CloseMemory(_ cuda.Context, p cuda.Ptr) error {
	_, err := i.ask(message{Verb: closeMemory, Ptr: p})
	return err
}

func (i importer) Download(_ cuda.Context, dst []byte, src cuda.Ptr) error {
	reply, err := i.ask(message{Verb: download, Ptr: src, Data: dst})
	copy(dst, reply.Data)
	return err
}

func (i importer) Upload(_ cuda.Context, dst cuda.Ptr, src []byte) error {
	_, err := i.ask(message{Verb: upload, Ptr: dst, Data: src})
	return err
}

func startImporter(t *testing.T) fixture {
	self, err := os.Executable()
	must(t, err)
	child := exec.Command(self)
	child.Env, child.Stderr = append(os.Environ(), importerVariable+"=1"), os.Stderr
	in, err := child.StdinPipe()
	must(t, err)
	out, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	t.Cleanup(func() { must(t, errors.Join(in.Close(), child.Wait())) })
	return fixture{Driver: importer{requests: gob.NewEncoder(in), replies: gob.NewDecoder(out)}, t: t}
}

// eachPair runs test on two processes that share a GPU, simulated and real. The
// simulator must record the given number of faults.
func eachPair(t *testing.T, faults int, test func(t *testing.T, owner, peer fixture)) {
	t.Run("sim", func(t *testing.T) {
		m := cudasim.NewMachine(cudasim.Options{})
		test(t, open(t, m.NewProcess()), open(t, m.NewProcess()))
		if got := m.Faults(); len(got) != faults {
			t.Errorf("got the faults %v, want %d", got, faults)
		}
	})
	t.Run("real", func(t *testing.T) { test(t, open(t, cudatest.Real(t)), startImporter(t)) })
}
