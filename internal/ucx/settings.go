package ucx

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
)

// UCX reads these variables as it is loaded, and acts on them at once.
var loadVariables = map[string]string{
	// It would take over signals, with handlers that do not run on Go's signal stacks.
	"UCX_HANDLE_ERRORS": "none",
	"UCX_ERROR_SIGNALS": "",
	"UCX_DEBUG_SIGNO":   "0",
	// It would rewrite the code of the C library and of the CUDA driver under running
	// threads, for the sake of caches that are off.
	"UCX_MEM_EVENTS":         "n",
	"UCX_MEM_MMAP_HOOK_MODE": "none",
	"UCX_MEM_CUDA_HOOK_MODE": "none",
	"UCX_MEMTYPE_CACHE":      "n",
	// cma would let any process of the user trace this one. The other two hold GPU memory.
	"UCX_MODULES": "^cma,gdrcopy,gda",
}

// withLoadVariables calls load with loadVariables set, and then puts back what the
// program had, which its children inherit.
func withLoadVariables(load func()) error {
	variables := maps.Clone(loadVariables)
	// It would log to standard output, and report an error whenever it dials a rank
	// that has closed, which is usual at the end of a job.
	variables["UCX_LOG_FILE"] = cmp.Or(os.Getenv("UCX_LOG_FILE"), "stderr")
	variables["UCX_LOG_LEVEL"] = cmp.Or(os.Getenv("UCX_LOG_LEVEL"), "fatal")
	for name, value := range variables {
		if old, had := os.LookupEnv(name); had {
			defer os.Setenv(name, old) //nolint:errcheck // It was valid before.
		} else {
			defer os.Unsetenv(name) //nolint:errcheck // It cannot fail on Unix.
		}
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	load()
	return nil
}

// settings returns what a Worker changes in UCX's configuration.
func (o Options) settings(r Release) map[string]string {
	s := map[string]string{
		// Go gives pages back to the kernel without the C library, so UCX would not
		// hear of it, and a cached registration could name pages that are gone.
		"RCACHE_ENABLE": "n",
		"TLS":           restrict(os.Getenv("UCX_TLS"), o.CUDA),
	}
	tcp := "TCP_"
	if r < 17 {
		tcp = ""
	}
	s[tcp+"CONN_NB"] = "y"
	// An emulated put lands when it is read from its socket, even after its transfer has failed.
	s[tcp+"PUT_ENABLE"] = "n"
	if r < 18 {
		// These releases complain when a transport that they lack is barred.
		s["WARN_INVALID_CONFIG"] = "n"
	}
	if r >= 18 {
		// Earlier releases have no pool of fragments on the device unless asked. It grows by 512 MiB.
		s["RNDV_FRAG_MEM_TYPES"] = "host"
	}
	if os.Getenv("UCX_KEEPALIVE_INTERVAL") == "" {
		// Over RDMA nothing else tells that a silent peer has died.
		s["KEEPALIVE_INTERVAL"] = "1s"
	}
	if o.Devices != nil {
		s["NET_DEVICES"] = strings.Join(o.Devices, ",")
	}
	return s
}

// restrict returns a value of UCX_TLS without cuda_ipc and gdr_copy, whose caches keep
// GPU memory mapped without limit, and unless withCUDA, without cuda_copy either.
func restrict(transports string, withCUDA bool) string {
	barred := []string{"cuda_ipc", "gdr_copy"}
	if !withCUDA {
		barred = append(barred, "cuda_copy")
	}
	names := strings.Split(transports, ",")
	switch {
	case transports == "" || slices.Contains(names, "all"):
		return "^" + strings.Join(barred, ",")
	case transports[0] == '^':
		return strings.Join(append(names, barred...), ",")
	}
	for i, name := range names {
		if name == "cuda" {
			names[i] = "cuda_copy"
		}
	}
	// A backslash only keeps a name from being taken for an alias.
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(barred, strings.TrimPrefix(name, `\`)) })
	return strings.Join(names, ",")
}
