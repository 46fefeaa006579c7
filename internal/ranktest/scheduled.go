package ranktest

import (
	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/internal/setup"
)

// Scheduled runs all host collectives as messages, as for ranks that share no
// memory. It goes after any WithReproducible.
func Scheduled() collective.Option {
	return func(s *setup.Setup) { s.Transports = append(s.Transports, engine.NewScheduler(s.Reproducible)) }
}
