package collective

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnOpThatIsStuckSaysSo(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	for warnings, pause := range []time.Duration{time.Second, time.Hour} {
		synctest.Test(t, func(*testing.T) {
			NewOp(func(_, _ []byte) { time.Sleep(pause) }, true).combine()(nil, nil)
			time.Sleep(time.Hour)
		})
		if got := strings.Count(log.String(), "NewOp has not returned"); got != warnings {
			t.Errorf("a pause of %v gave %d warnings, want %d", pause, got, warnings)
		}
	}
}
