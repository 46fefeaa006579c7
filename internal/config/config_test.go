package config

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// setEnv makes variables the only settings in the environment.
func setEnv(t *testing.T, variables map[string]string) {
	for _, setting := range Table() {
		t.Setenv(setting.Variable, variables[setting.Variable])
	}
}

func wantInvalid(t *testing.T, err error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, errs.ErrInvalid) {
		t.Fatalf("got %v, want ErrInvalid about %q", err, mentions)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q does not mention %q", err, text)
		}
	}
}

var unusual = Settings{
	GPUMode: Staged, GPUs: []int{2, 0, 2}, IPCCacheEntries: 7, IPCCacheBytes: 2 << 30, PinnedBytes: 4<<20 + 1,
	GPUCollectives: NCCL, PretendGPUPerRank: true, BounceBytes: 0, NCCLComms: 1, Stats: true, Reproducible: true,
	Network: TCP, Interfaces: []string{"enP2s0", "fd00::/8"}, Encrypt: true, PretendMachines: 2,
}

func TestFromEnv(t *testing.T) {
	for name, test := range map[string]struct {
		variables map[string]string
		want      Settings
	}{
		"blank": {map[string]string{"GORUN_GPUS": " ", "GORUN_GPU_MODE": "\t"}, Defaults()},
		"words": {map[string]string{"GORUN_GPUS": "All", "GORUN_IPC_CACHE_BYTES": "AUTO"}, Defaults()},
		"untidy": {map[string]string{
			"GORUN_GPU_MODE": " Staged\n", "GORUN_GPUS": "2, 0 ,2", "GORUN_IPC_CACHE_ENTRIES": " 7",
			"GORUN_IPC_CACHE_BYTES": "2 gib", "GORUN_PINNED_BYTES": "4194305", "GORUN_SINGLE_COPY": "fAlse",
			"GORUN_GPU_COLLECTIVES": "NCCL", "GORUN_PRETEND_GPU_PER_RANK": "1", "GORUN_BOUNCE_BYTES": "0", "GORUN_NCCL_COMMS": "1 ",
			"GORUN_STATS": "True", "GORUN_REPRODUCIBLE": "t",
			"GORUN_NETWORK": "TCP", "GORUN_INTERFACE": " enP2s0, fd00::/8", "GORUN_ENCRYPT": "1", "GORUN_PRETEND_MACHINES": "2",
		}, unusual},
	} {
		setEnv(t, test.variables)
		if got, err := FromEnv(); err != nil || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, test.want)
		}
	}
}

func TestFromEnvRefusesMalformedValues(t *testing.T) {
	malformed := map[string][]string{
		"GORUN_GPU_MODE":             {"fast", "aware,staged"},
		"GORUN_GPUS":                 {"a", "0,", ",", "-1", "0 1", "0-3", "99999999999999999999"},
		"GORUN_IPC_CACHE_ENTRIES":    {"-1", "1K", "1.5", "9223372036854775808"},
		"GORUN_IPC_CACHE_BYTES":      {"-1", "much", "8388608T"},
		"GORUN_PINNED_BYTES":         {"0", "1048575", "auto"},
		"GORUN_SINGLE_COPY":          {"maybe", "2"},
		"GORUN_GPU_COLLECTIVES":      {"staging", "nccl,cudaipc"},
		"GORUN_PRETEND_GPU_PER_RANK": {"2"},
		"GORUN_BOUNCE_BYTES":         {"-1", "1", "1MiB", "auto"},
		"GORUN_NCCL_COMMS":           {"-1", "all"},
		"GORUN_STATS":                {"on"},
		"GORUN_REPRODUCIBLE":         {"exactly"},
		"GORUN_NETWORK":              {"ib"},
		"GORUN_INTERFACE":            {"eth0,", "eth0 eth1", "10.0.0.0/33"},
		"GORUN_ENCRYPT":              {"tls"},
		"GORUN_PRETEND_MACHINES":     {"0", "1025"},
	}
	for _, setting := range Table() {
		if len(malformed[setting.Variable]) == 0 {
			t.Errorf("%s has no malformed value to try", setting.Variable)
		}
		for _, text := range malformed[setting.Variable] {
			setEnv(t, map[string]string{setting.Variable: text})
			got, err := FromEnv()
			wantInvalid(t, err, setting.Variable, strconv.Quote(text), setting.Allowed)
			if !reflect.DeepEqual(got, Defaults()) {
				t.Errorf("%s=%q changed the settings to %+v", setting.Variable, text, got)
			}
		}
	}
}

// A field that has no row, or whose row touches another field, fails here.
func TestTableCarriesEveryField(t *testing.T) {
	if rows, fields := len(Table()), reflect.TypeFor[Settings]().NumField(); rows != fields {
		t.Fatalf("%d rows for %d fields", rows, fields)
	}
	s := Defaults()
	for _, want := range []Settings{unusual, Defaults()} {
		for _, setting := range Table() {
			if err := setting.Set(&s, setting.Format(want)); err != nil {
				t.Errorf("%s: %v", setting.Flag, err)
			}
		}
		if !reflect.DeepEqual(s, want) {
			t.Errorf("got %+v, want %+v", s, want)
		}
	}
}

func TestCheck(t *testing.T) {
	if err := errors.Join(Defaults().Check(), unusual.Check()); err != nil {
		t.Error(err)
	}
	bad := Settings{GPUMode: "fast", GPUs: []int{0, -3}, IPCCacheEntries: -4, IPCCacheBytes: -2, PinnedBytes: 4096}
	wantInvalid(t, bad.Check(), `gpu-mode is "fast"`, `gpus is "0,-3"`, `ipc-cache-entries is "-4"`,
		`ipc-cache-bytes is "-2B"`, `pinned-bytes is "4KiB"`)

	none := Defaults()
	none.GPUs = []int{}
	wantInvalid(t, none.Check(), "gpus")
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "8": 8, "010": 10, "8b": 8, "1K": 1 << 10, "16M": 16 << 20, "1g": 1 << 30, " 512 MiB ": 512 << 20,
		"3kB": 3 << 10, "8388607T": 8388607 << 40, "9223372036854775807": math.MaxInt64,
	} {
		if got, err := ParseBytes(text); got != want || err != nil {
			t.Errorf("ParseBytes(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "K", "-1", "+1", "1.5G", "1X", "1KK", "1iB", "0x10", "1 2", "8388608T", "9223372036854775808"} {
		_, err := ParseBytes(text)
		wantInvalid(t, err, strconv.Quote(text))
	}
}

func TestFormatBytes(t *testing.T) {
	for n, want := range map[int64]string{0: "0B", 1000: "1000B", 1536: "1536B", 1536 << 10: "1536KiB", 64 << 20: "64MiB", 1 << 50: "1024TiB"} {
		if got := FormatBytes(n); got != want {
			t.Errorf("FormatBytes(%d) = %q, want %q", n, got, want)
		}
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		n := rng.Int64N(1<<13) << rng.IntN(51)
		if got, err := ParseBytes(FormatBytes(n)); got != n || err != nil {
			t.Fatalf("%d came back as %d, %v", n, got, err)
		}
	}
}
