package config

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// Setting describes one field of Settings.
type Setting struct {
	Flag     string // gorun's flag, without dashes
	Variable string
	Arg      string // stands for the value in help text
	Switch   bool   // the flag alone means true, and has no Arg
	Help     string
	Allowed  string // completes "want ..."

	keepsCase bool
	parse     func(s *Settings, text string) error // text is trimmed, and in lower case unless keepsCase
	valid     func(s Settings) bool                // nil if every value of the field is
	format    func(s Settings) string
}

// Set gives the field the value that text spells, ignoring surrounding blanks
// and, except in names, case. Otherwise it leaves s alone and returns an error that says
// what is allowed; the caller adds the text and where it came from.
func (t Setting) Set(s *Settings, text string) error {
	changed := *s
	if !t.keepsCase {
		text = strings.ToLower(text)
	}
	if t.parse(&changed, strings.TrimSpace(text)) != nil || !t.allows(changed) {
		return fmt.Errorf("want %s", t.Allowed)
	}
	*s = changed
	return nil
}

// Format returns the field's value as text that Set reads.
func (t Setting) Format(s Settings) string { return t.format(s) }

func (t Setting) allows(s Settings) bool { return t.valid == nil || t.valid(s) }

// FromEnv returns the defaults, changed by the GORUN_* variables that are not
// blank. Its error matches errs.ErrInvalid and names every malformed variable.
func FromEnv() (Settings, error) {
	s := Defaults()
	var malformed []error
	for _, t := range Table() {
		text := os.Getenv(t.Variable)
		if strings.TrimSpace(text) == "" {
			continue
		}
		if err := t.Set(&s, text); err != nil {
			malformed = append(malformed, errs.Invalidf("%s=%q: %w", t.Variable, text, err))
		}
	}
	return s, errors.Join(malformed...)
}

// Check holds values set in code to the rules for flags and variables. Its
// error matches errs.ErrInvalid and names every setting that breaks them.
func (s Settings) Check() error {
	var broken []error
	for _, t := range Table() {
		if !t.allows(s) {
			broken = append(broken, errs.Invalidf("setting %s is %q: want %s", t.Flag, t.Format(s), t.Allowed))
		}
	}
	return errors.Join(broken...)
}
