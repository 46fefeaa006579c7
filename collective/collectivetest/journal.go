package collectivetest

import (
	"fmt"
	"os"
	"strings"
)

// A journal is the file in which processes record their events, a line each. All
// append to the one file, so a cause stands before its effects on other ranks.
type journal struct{ *os.File }

const journalLine = "%d %d %q %q\n"

func openJournal(path string) (journal, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	return journal{f}, err
}

// record panics if it cannot write, since a failure might otherwise go unseen.
func (j journal) record(e event) {
	if _, err := fmt.Fprintf(j, journalLine, e.kind, e.rank, e.label, e.text); err != nil {
		panic(fmt.Errorf("collectivetest: %w", err))
	}
}

// events returns what has been recorded, less any line that a death cut short.
func (j journal) events() ([]event, error) {
	text, err := os.ReadFile(j.Name())
	var events []event
	for line := range strings.Lines(string(text)) {
		var e event
		if _, err := fmt.Sscanf(line, journalLine, &e.kind, &e.rank, &e.label, &e.text); err == nil {
			events = append(events, e)
		}
	}
	return events, err
}
