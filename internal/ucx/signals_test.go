package ucx_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/internal/ucx"
	"github.com/gorun-hpc/gorun/internal/ucx/ucxtest"
)

const childVariable = "GORUN_TEST_UCX_CHILD"

func TestClusterSignalsStayGos(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		useSignals()
	}
	ucxtest.Require(t)
	for name, asked := range map[string][]string{
		"by default":     nil,
		"asked for them": {"UCX_HANDLE_ERRORS=bt", "UCX_ERROR_SIGNALS=SEGV,BUS,FPE,ILL", "UCX_DEBUG_SIGNO=HUP"},
	} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
		child.Env = append(append(os.Environ(), childVariable+"=1", "UCX_WARN_UNUSED_ENV_VARS=n"), asked...)
		output, _ := child.CombinedOutput()
		want := "environment kept: true\nrecovered: runtime error: invalid memory address or nil pointer dereference\nnotified: hangup\n"
		if end := child.ProcessState.String(); string(output) != want || end != "signal: hangup" {
			t.Errorf("%s: the child ended with %s, after printing\n%s", name, end, output)
		}
	}
}

var nowhere *int

func useSignals() {
	before := strings.Join(os.Environ(), "\n")
	if _, err := ucx.Open(ucx.Options{Devices: []string{"lo"}}); err != nil {
		panic(err)
	}
	fmt.Println("environment kept:", strings.Join(os.Environ(), "\n") == before)
	func() {
		defer func() { fmt.Println("recovered:", recover().(runtime.Error)) }()
		*nowhere = 1
	}()

	heard := make(chan os.Signal, 1)
	signal.Notify(heard, syscall.SIGHUP)
	_ = syscall.Kill(os.Getpid(), syscall.SIGHUP)
	select {
	case s := <-heard:
		fmt.Println("notified:", s)
	case <-time.After(10 * time.Second):
	}
	signal.Stop(heard)
	_ = syscall.Kill(os.Getpid(), syscall.SIGHUP)
	time.Sleep(10 * time.Second)
	os.Exit(0)
}
