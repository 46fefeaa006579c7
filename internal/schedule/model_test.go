package schedule_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/internal/schedule"
	"github.com/gorun-hpc/gorun/transport"
)

// The model's network: a step takes latency, and then its bytes at a machine's bandwidth.
const (
	ranksPerMachine = 64
	latency         = 10 * time.Microsecond
	bytesPerSecond  = 12.5e9
)

type modelled struct {
	steps, partners, bytes int
}

// model adds up the schedule of rank 0.
func model(p schedule.Problem) (m modelled) {
	var s schedule.Schedule
	partners := map[int]bool{}
	volume := func(messages []schedule.Message) (bytes int) {
		for _, message := range messages {
			bytes += message.Len()
			partners[message.Peer] = true
		}
		return bytes
	}
	for k := range p.Segments() {
		s.Build(&p, k)
		for _, step := range s.Steps {
			if bytes := max(volume(step.Sends), volume(step.Recvs)); bytes > 0 {
				m.steps, m.bytes = m.steps+1, m.bytes+bytes
			}
		}
	}
	m.partners = len(partners)
	return m
}

func TestTheManualsCostModelIsThatOfTheSchedules(t *testing.T) {
	manual, err := os.ReadFile("../../docs/clusters.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, call := range []struct {
		name     string
		kind     transport.Kind
		bytes    int
		order    schedule.Order
		everyone bool // all ranks talk across machines, and not only the leaders
	}{
		{name: "Allreduce, 8 B", kind: transport.Allreduce, bytes: 8},
		{name: "Allreduce, 16 MiB", kind: transport.Allreduce, bytes: 16 << 20},
		{name: "Broadcast, 16 MiB", kind: transport.Broadcast, bytes: 16 << 20},
		{"Reproducible Allreduce, 8 B", transport.Allreduce, 8, schedule.LeftToRight, true},
		{"Reproducible Allreduce, 16 MiB", transport.Allreduce, 16 << 20, schedule.LeftToRight, true},
		{name: "Alltoall, 8 KiB a pair", kind: transport.Alltoall, bytes: 8 << 10, everyone: true},
	} {
		row := "| " + call.name + " |"
		for _, ranks := range []int{1024, 65536} {
			machines, sharing := ranks/ranksPerMachine, 1
			if call.everyone {
				sharing = ranksPerMachine
			}
			m := model(schedule.Problem{Kind: call.kind, Ranks: machines * sharing, Count: call.bytes / 8, Width: 8, Order: call.order})
			if call.bytes > 8 || call.everyone { // it is not the cargo of its own check
				m.steps += model(schedule.Problem{Kind: transport.Allreduce, Ranks: machines, Count: 1, Width: 1}).steps
			}
			took := time.Duration(m.steps)*latency + time.Duration(float64(m.bytes*sharing)/bytesPerSecond*1e9)
			row += fmt.Sprintf(" %d | %d | %.2f |", m.steps, m.partners, took.Seconds()*1e3)
		}
		if !strings.Contains(string(manual), row) {
			t.Errorf("the manual lacks the row\n%s", row)
		}
	}
}
