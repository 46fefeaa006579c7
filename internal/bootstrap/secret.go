package bootstrap

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gorun-hpc/gorun/internal/auth"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// minSecretBytes turns away what could be guessed from one overheard handshake.
const minSecretBytes = 16

// A userSecret is what the ranks of a user's jobs have in common before they meet,
// under a launcher that has no private way to give them a secret.
type userSecret struct {
	auth.Key
	source string // for messages
}

func loadSecret() (userSecret, error) {
	text, source := os.Getenv(envSecret), envSecret
	if text == "" {
		var err error
		if source = os.Getenv(envSecretFile); source == "" {
			if source, err = ensureSecretFile(); err != nil {
				return userSecret{}, fmt.Errorf("making a secret for the job (set %s or %s instead): %w", envSecretFile, envSecret, err)
			}
		}
		if text, err = readSecret(source); err != nil {
			return userSecret{}, err
		}
	}
	if text = strings.TrimSpace(text); len(text) < minSecretBytes {
		return userSecret{}, errs.Invalidf("the secret in %s has %d bytes: want at least %d, chosen at random", source, len(text), minSecretBytes)
	}
	return userSecret{auth.NewKey([]byte(text)), source}, nil
}

func readSecret(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Mode().Perm()&0o006 != 0) {
		return "", errs.Invalidf("the secret in %s has mode %v: want a plain file that is not open to all, as after chmod 600", path, info.Mode())
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("reading the job's secret: %w", err)
	}
	return string(text), nil
}

// userDir returns gorun's folder in the user's home, which it makes if need be.
func userDir() (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(home, ".gorun")
	return dir, os.MkdirAll(dir, 0o700)
}

// ensureSecretFile returns the path of the user's secret. If many ranks make it at
// once, one's counts: a link is atomic, on NFS too, and never replaces a file.
func ensureSecretFile() (string, error) {
	dir, err := userDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "secret")
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	if err := install(path, rand.Text()+"\n", os.Link); !errors.Is(err, fs.ErrExist) {
		return path, err
	}
	return path, nil
}

// install writes a file that only its owner can read, and has name give it its
// name once it is whole.
func install(path, content string, name func(from, to string) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), "new-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }() // a rename has removed it already
	_, err = f.WriteString(content)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return name(f.Name(), path)
}
