package cudaipc_test

import (
	"testing"

	"github.com/gorun-hpc/gorun/ipccache"
	"github.com/gorun-hpc/gorun/transport/cudaipc"
	"github.com/gorun-hpc/gorun/transport/transporttest"
)

func TestConforms(t *testing.T) {
	transporttest.Run(t, transporttest.Subject{Factory: cudaipc.New(cudaipc.Options{Cache: ipccache.Limits{Entries: 16, Bytes: -1}, BounceBytes: 2 << 20}), Device: true})
}
