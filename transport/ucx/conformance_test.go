package ucx_test

import (
	"testing"

	"github.com/gorun-hpc/gorun/transport/transporttest"
	"github.com/gorun-hpc/gorun/transport/ucx"
)

func TestClusterConforms(t *testing.T) {
	onBackEnds(t, func(t *testing.T) {
		transporttest.Run(t, transporttest.Subject{Factory: ucx.New(member), Network: true})
	})
}
