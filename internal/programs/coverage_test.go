package programs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// The default seeds have to reach all of this. If a change to the generator loses
// some, pick other seeds.
func TestDefaultSeedsCoverEverything(t *testing.T) {
	onHost, onDevice := []ranktest.Memory{ranktest.Heap, ranktest.Alloc}, []ranktest.Memory{ranktest.Device, ranktest.Pool}
	deviceOnly := slices.Concat(places(onDevice), []string{
		string(onStream0), string(onOwnStream), string(wrongMemory), "plain in managed", "plain in vmm",
		"a message from device true to device false", "a message from device false to device true",
	})
	for _, c := range []struct {
		prefixes []string
		want     []string
	}{
		{[]string{"shm", "two-copies"}, slices.Concat(operations(), places(onHost), sizes(20))},
		{[]string{"schedules", "reproducible"}, slices.Concat(operations(), sizes(22))},
		{[]string{"sim"}, slices.Concat(operations(), deviceOnly, sizes(20), []string{string(late)})},
		{[]string{"real"}, slices.Concat(operations(), deviceOnly, sizes(23))},
		{[]string{"s", "two-copies", "reproducible"}, slices.Concat(reductions(), names(faults))},
	} {
		found := map[string]bool{}
		for _, config := range configurations() {
			if slices.ContainsFunc(c.prefixes, func(prefix string) bool { return strings.HasPrefix(config.name, prefix) }) {
				for _, seed := range config.seeds {
					maps.Copy(found, Generate(seed, config.traits).Features())
				}
			}
		}
		if missing := slices.DeleteFunc(c.want, func(name string) bool { return found[name] }); len(missing) > 0 {
			t.Errorf("the programs of %q lack %q", c.prefixes, missing)
		}
	}
}

func operations() []string {
	want := []string{
		"Dup", "Split", "Close", "goroutines", "Cancel", "AnySource", "AnyTag", "ProcNull",
		"a message to self", "racing senders", "a burst", "truncation", "a receive of the wrong type",
	}
	want = slices.Concat(want, names(ways), names(startingSends), names(blockingSends), names(startingRecvs), names(blockingRecvs))
	for _, k := range kinds {
		want = append(want, k.name+", blocking true", k.name+", blocking false")
		if k != barrier && k.name != "Broadcast" {
			want = append(want, k.name+" in place")
		}
	}
	for _, o := range operators {
		want = append(want, o.name)
	}
	return want
}

func reductions() []string {
	return times(len(elements), func(i int) string { return "reduction of " + elements[i].name })
}

func places(memories []ranktest.Memory) (want []string) {
	for _, memory := range memories {
		for _, f := range []form{plain, strided, box, face} {
			want = append(want, fmt.Sprint(f, " in ", memory))
		}
	}
	return want
}

func sizes(greatest int) (want []string) {
	for _, t := range targetsUpTo(greatest) {
		want = append(want, t.feature("message"), t.feature("collective"))
	}
	return want
}

func names[T ~string](list []T) []string {
	return times(len(list), func(i int) string { return string(list[i]) })
}
