package engine_test

import (
	"testing"

	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/transport/transporttest"
)

func TestSchedulerConforms(t *testing.T) {
	transporttest.Run(t, transporttest.Subject{Factory: engine.NewScheduler(true)})
}
