package hostfile

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

var good = map[string]string{
	"a\nb\n":                               "[{a 1 1024} {b 1 1024}]",
	"a:4\nb:2":                             "[{a 4 1024} {b 2 1024}]",
	"a\rb\r":                               "[{a 1 1024} {b 1 1024}]",
	"b\na\nB:2\nb slots=03":                "[{b 6 1024} {a 1 1024}]",
	"a slots=2 max_slots=4":                "[{a 2 4}]",
	"a Max-Slots = 4\na:1 max_slots=2":     "[{a 5 6}]",
	"head slots=0\nn-1.x_y.org.":           "[{head 0 1024} {n-1.x_y.org. 1 1024}]",
	"me@a:2\nMe@a\nme@corp.com@10.0.0.1:3": "[{me@a 2 1024} {Me@a 1 1024} {me@corp.com@10.0.0.1 3 1024}]",
	"fd00::1\n[FD00:0::1]:2\n[fd00::1]\nfd00::1:4 slots=2": "[{fd00::1 4 1024} {fd00::1:4 2 1024}]",
	"me@[fe80::1%eth0]:2": "[{me@fe80::1%eth0 2 1024}]",
	"\ufeff# caf\xe9\r\n\r\n \ta\tslots=2\t# two\r\nb\u00a0slots=1#one\r\n": "[{a 2 1024} {b 1 1024}]",
}

var bad = map[string]string{
	"":                                 "no host",
	"# a\nb:0":                         "no host",
	"\xff\xfea\x00":                    "UTF-16",
	"a\r\n\r\n-oProxyCommand=x":        `line 3: "-oProxyCommand=x" is not a host's name`,
	"-l@a":                             `line 1: "-l" is not a user's name`,
	"@a":                               `"" is not a user's name`,
	"me@-a":                            `"-a" is not a host's name`,
	"a;b":                              `"a;b" is not a host's name`,
	"a,b":                              `"a,b" is not a host's name`,
	"n[1-4]":                           `"n[1-4]" is not a host's name`,
	":4":                               `"" is not a host's name`,
	"a:":                               `a has "" slots`,
	"a:-1":                             `a has "-1" slots`,
	"a:1025":                           "from 0 to 1024",
	"a slots=2.5":                      `"2.5" slots`,
	"a slots":                          `"" slots`,
	"a max_slots=99999999999999999999": "max_slots: want a whole number",
	"a:1000\nb\na:25":                  "line 3: a now has 1025 slots",
	"a 4":                              `"4" follows a: want slots=N`,
	"a b":                              `"b" follows a`,
	"a:2 ifhn=a-ib":                    `"ifhn=a-ib" follows a`,
	"a:2 slots=2":                      "slots given twice",
	"a slots=3 max_slots=2":            "more than its max_slots=2",
	"a:2:ib0":                          "neither host:N nor an IPv6 address",
	"[fd00::1":                         "IPv6",
	"[fd00::1]4":                       "IPv6",
	"fe80::1%$(x)":                     "IPv6",
	strings.Repeat("a", 254):           "not a host's name",
}

func TestParse(t *testing.T) {
	for text, want := range good {
		if hosts, err := Parse(strings.NewReader(text)); fmt.Sprint(hosts) != want {
			t.Errorf("%q: got %v, %v; want %s", text, hosts, err, want)
		}
	}
	for text, want := range bad {
		if hosts, err := Parse(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %s", text, hosts, err, want)
		}
	}
}

func TestEndlessInputIsRefused(t *testing.T) {
	if _, err := Parse(rand.NewChaCha8([32]byte{})); err == nil || !strings.Contains(err.Error(), "larger than 4 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestParseList(t *testing.T) {
	for list, want := range map[string]string{
		"a:4, [::1]:2,a": "[{a 5 1024} {::1 2 1024}] <nil>",
		"a,,b":           "[] entry 2: it is empty",
		"a:0":            "[] it names no host with a slot",
	} {
		if got := fmt.Sprint(ParseList(list)); got != want {
			t.Errorf("%q: got %s, want %s", list, got, want)
		}
	}
}

func TestPlace(t *testing.T) {
	for _, test := range []struct {
		list  string
		ranks int
		want  string
	}{
		{"a:4,b:2", 0, "[4 2]"},
		{"a:4,b:2", 3, "[3 0]"},
		{"a:4,b:2", 5, "[4 1]"},
		{"a:4,b:2", 12, "[8 4]"},
		{"a:4,b:4", 11, "[6 5]"},
		{"a,h:0,b", 8, "[4 0 4]"},
		{"a:1 max_slots=2,b", 8, "[2 6]"},
		{"a:1 max_slots=2,h:0,b max_slots=3", 6, "6 ranks are more than the 5"},
		{"a,b", 2049, "more than the 2048"},
		{"a", 65537, "that a job may have"},
	} {
		hosts, _ := ParseList(test.list)
		if got := fmt.Sprint(Place(hosts, test.ranks)); !strings.Contains(got, test.want) {
			t.Errorf("%d on %s: got %s, want %s", test.ranks, test.list, got, test.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, texts := range []map[string]string{good, bad} {
		for text := range texts {
			f.Add(text, uint16(7))
		}
	}
	harmless := regexp.MustCompile(`^[\w:][\w.@:%-]*$`)
	f.Fuzz(func(t *testing.T, text string, ranks uint16) {
		hosts, err := Parse(strings.NewReader(text))
		if err != nil {
			if len(err.Error()) > 1500 {
				t.Errorf("an error of %d bytes", len(err.Error()))
			}
			return
		}
		var saved strings.Builder
		for _, h := range hosts {
			if !harmless.MatchString(h.Name) || h.Slots < 0 || h.Slots > h.MaxSlots || h.MaxSlots > bootstrap.MaxRanks {
				t.Errorf("accepted %+v", h)
			}
			fmt.Fprintf(&saved, "%s slots=%d max_slots=%d\n", h.Name, h.Slots, h.MaxSlots)
		}
		if again, err := Parse(strings.NewReader(saved.String())); !slices.Equal(again, hosts) {
			t.Errorf("%v came back as %v, %v", hosts, again, err)
		}
		counts, err := Place(hosts, int(ranks)+1)
		placed := 0
		for i, n := range counts {
			if placed += n; n > hosts[i].MaxSlots || n > 0 && hosts[i].Slots == 0 {
				t.Errorf("%+v got %d ranks", hosts[i], n)
			}
		}
		if err == nil && placed != int(ranks)+1 {
			t.Errorf("placed %d ranks of %d", placed, int(ranks)+1)
		}
	})
}
