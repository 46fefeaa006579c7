package shmfile

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func create(t *testing.T) (*os.File, Ref) {
	t.Helper()
	f, err := Create("test", 10)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	ref, err := RefTo(f)
	if err != nil {
		t.Fatal(err)
	}
	return f, ref
}

func TestARefOpensTheSameMemory(t *testing.T) {
	f, ref := create(t)
	opened, err := ref.Open()
	if err != nil {
		t.Fatal(err)
	}
	memory, err := Map(opened, 10)
	if err != nil {
		t.Fatal(err)
	}
	_, err = f.WriteAt([]byte("hello"), 5)
	if err != nil || string(memory[5:]) != "hello" {
		t.Errorf("read %q after a write that returned %v", memory, err)
	}
	if err := errors.Join(unix.Munmap(memory), opened.Close()); err != nil {
		t.Error(err)
	}
}

func TestARefDoesNotOpenAnotherFileUnderItsNumber(t *testing.T) {
	_, ref := create(t)
	_, other := create(t)
	ref.FD = other.FD
	if _, err := ref.Open(); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("Open returned %v", err)
	}
}
