package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/pmi"
	"github.com/gorun-hpc/gorun/internal/reach"
)

// A board is where rank 0 posts its addresses. Others may be able to read it.
type board interface {
	post(ctx context.Context, notice string) error
	// read may fail until the notice is there.
	read(ctx context.Context) (notice string, err error)
	// clear is called by rank 0 when the notice has served.
	clear()
}

// postedVenue is any free port, which the other ranks learn of from a board.
type postedVenue struct {
	sign  sign
	scope reach.Scope
	board board
}

func (v postedVenue) listen(ctx context.Context) (net.Listener, error) {
	l, err := reach.Listen(v.scope, 0)
	if err != nil {
		return nil, err
	}
	var notice strings.Builder
	for _, addr := range l.Addrs {
		fmt.Fprintln(&notice, addr)
	}
	if err := v.board.post(ctx, notice.String()); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return postedListener{l, v.board}, nil
}

type postedListener struct {
	net.Listener
	board board
}

func (l postedListener) Close() error {
	l.board.clear()
	return l.Listener.Close()
}

func (v postedVenue) dial(ctx context.Context) (net.Conn, error) {
	notice, err := v.board.read(ctx)
	if err != nil {
		return nil, err
	}
	var addrs []netip.AddrPort
	for text := range strings.FieldsSeq(notice) {
		addr, err := netip.ParseAddrPort(text)
		if err != nil {
			return nil, fmt.Errorf("its address %q: %w", text, err)
		}
		addrs = append(addrs, addr)
	}
	return v.sign.dial(ctx, addrs)
}

// fileBoard is a file in a home that all hosts share. One that a killed job of the
// same name has left leads nowhere, until rank 0 replaces it.
type fileBoard struct{ dir, name string }

const howToDoWithoutFile = "without a home that all hosts share, set " + envAddress + " to the host of rank 0"

func newFileBoard(s sign) (fileBoard, error) {
	dir, err := userDir()
	if err != nil {
		return fileBoard{}, fmt.Errorf("%w (%s)", err, howToDoWithoutFile)
	}
	return fileBoard{dir, "job-" + s.String()}, nil
}

func (b fileBoard) post(_ context.Context, notice string) error {
	if err := install(filepath.Join(b.dir, b.name), notice, os.Rename); err != nil {
		return fmt.Errorf("%w (%s)", err, howToDoWithoutFile)
	}
	return nil
}

func (b fileBoard) read(context.Context) (string, error) {
	// NFS remembers that a file is missing until its folder is opened again.
	dir, err := os.OpenRoot(b.dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = dir.Close() }()
	notice, err := dir.ReadFile(b.name)
	if err != nil {
		return "", fmt.Errorf("in %s: %w (%s)", b.dir, err, howToDoWithoutFile)
	}
	return string(notice), nil
}

func (b fileBoard) clear() { _ = os.Remove(filepath.Join(b.dir, b.name)) }

// pmiBoard is the launcher's store.
type pmiBoard struct {
	*pmi.Client
	conn  net.Conn
	heard []byte
}

// openPMI takes the launcher's socket, which serves once. The inherited descriptor
// stays open for as long as the process lives, so that a rank that fails to join can
// say why before mpiexec sees it go, and kills it.
func openPMI(ctx context.Context) (*pmiBoard, error) {
	text := os.Getenv(envPMISocket)
	conn, err := takeSocket(envPMISocket)
	if err != nil {
		return nil, errs.Invalidf("%s=%q is not the launcher's socket: a wrapper closed it, an Init has failed already, "+
			"or this process is the child of a rank (%s)", envPMISocket, text, howToRunAlone)
	}
	client, err := pmi.Open(ctx, conn)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w (only one program of a rank can use PMI)", err), conn.Close())
	}
	return &pmiBoard{Client: client, conn: conn}, nil
}

// takeSocket connects through the descriptor in variable, and hides both from children.
func takeSocket(variable string) (net.Conn, error) {
	inherited, err := strconv.Atoi(os.Getenv(variable))
	if err != nil {
		return nil, err
	}
	fd, err := unix.FcntlInt(uintptr(inherited), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), variable)
	defer func() { _ = f.Close() }()
	if err := os.Setenv(variable, "-1"); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(f)
	if err == nil {
		unix.CloseOnExec(inherited)
	}
	return conn, err
}

func (b *pmiBoard) post(ctx context.Context, notice string) error { return b.Tell(ctx, []byte(notice)) }

func (b *pmiBoard) read(ctx context.Context) (_ string, err error) {
	if b.heard == nil {
		if b.heard, err = b.Hear(ctx); err != nil {
			return "", hopeless{err}
		}
	}
	return string(b.heard), nil
}

func (b *pmiBoard) clear() {}
