package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// BenchmarkStartToExit times whole jobs that start, run one Allreduce and exit. It also
// reports their CPU time, and the most memory that an idle rank holds.
func BenchmarkStartToExit(b *testing.B) {
	for _, cgo := range []string{"0", "1"} {
		b.Run("cgo="+cgo, func(b *testing.B) {
			program := filepath.Join(b.TempDir(), "sum")
			build := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./testdata/sum")
			build.Env = append(os.Environ(), "CGO_ENABLED="+cgo)
			if out, err := build.CombinedOutput(); err != nil {
				b.Fatalf("%v\n%s", err, out)
			}
			for _, ranks := range []int{64, 256} {
				b.Run(fmt.Sprint("ranks=", ranks), func(b *testing.B) { startToExit(b, program, ranks) })
			}
		})
	}
}

func startToExit(b *testing.B, program string, ranks int) {
	run := func(args ...string) (output string, cpu time.Duration) {
		job := exec.CommandContext(b.Context(), gorunPath, append([]string{"-n", strconv.Itoa(ranks), program}, args...)...)
		out, err := job.CombinedOutput()
		if err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
		return string(out), job.ProcessState.UserTime() + job.ProcessState.SystemTime()
	}
	var total time.Duration
	for b.Loop() {
		_, cpu := run()
		total += cpu
	}
	var rss, pss float64
	output, _ := run("idle")
	must(fmt.Sscan(output, &rss, &pss))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/job")
	b.ReportMetric(total.Seconds()/float64(b.N), "cpu-s/job")
	b.ReportMetric(rss/1024, "RSS-MiB/rank")
	b.ReportMetric(pss/1024, "PSS-MiB/rank")
}
