package host_test

import (
	"testing"

	"github.com/gorun-hpc/gorun/transport/host"
	"github.com/gorun-hpc/gorun/transport/transporttest"
)

func TestShmConforms(t *testing.T) {
	transporttest.Run(t, transporttest.Subject{Factory: host.NewShm(host.ShmOptions{SingleCopy: true})})
}

func TestStagingConforms(t *testing.T) {
	transporttest.Run(t, transporttest.Subject{Factory: host.NewStaging(host.MinPinnedBytes), Device: true})
}

func TestTCPConforms(t *testing.T) {
	for name, o := range map[string]host.TCPOptions{"plain": {}, "encrypted": {Encrypt: true}} {
		o.Secret = []byte("the test's")
		t.Run(name, func(t *testing.T) {
			transporttest.Run(t, transporttest.Subject{Factory: host.NewTCP(o), Network: true})
		})
	}
}
