// Package pmi speaks version 1.1 of the Process Management Interface, as MPICH's
// mpiexec and srun --mpi=pmi2 serve it, far enough for one rank to tell the others
// something.
package pmi

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// pieceBytes keeps a request, in hexadecimal, within the one read of 1,024 bytes
	// in which Slurm takes it.
	pieceBytes = 256
	maxPieces  = 256
	// maxLineBytes is well over the longest reply that a launcher's limits allow.
	maxLineBytes = 4096
)

// Client is a rank's connection to its launcher. After an error it is of no more use.
type Client struct {
	conn net.Conn
	in   *bufio.Reader
	job  string
}

// Open greets the launcher on conn. From then until Finalize, mpiexec kills the
// ranks of this host if conn is closed.
func Open(ctx context.Context, conn net.Conn) (*Client, error) {
	c := &Client{conn: conn, in: bufio.NewReaderSize(conn, maxLineBytes)}
	if _, err := c.call(ctx, "init pmi_version=1 pmi_subversion=1", "response_to_init"); err != nil {
		return nil, err
	}
	r, err := c.call(ctx, "get_my_kvsname", "my_kvsname")
	if err != nil {
		return nil, err
	}
	if c.job = r["kvsname"]; c.job == "" {
		return nil, errors.New("PMI: the launcher has no name for the job")
	}
	return c, nil
}

// Job returns the launcher's name for the job.
func (c *Client) Job() string { return c.job }

// Tell passes value to the other ranks, and returns once they have all called Hear.
// One rank of a job may call it, once. The launcher carries value in the clear.
func (c *Client) Tell(ctx context.Context, value []byte) error {
	pieces := slices.Collect(slices.Chunk(value, pieceBytes))
	if len(pieces) > maxPieces {
		return fmt.Errorf("PMI: a value of %d bytes; the most is %d", len(value), maxPieces*pieceBytes)
	}
	for i, piece := range pieces {
		if err := c.put(ctx, strconv.Itoa(i), hex.EncodeToString(piece)); err != nil {
			return err
		}
	}
	if err := c.put(ctx, "pieces", strconv.Itoa(len(pieces))); err != nil {
		return err
	}
	return c.barrier(ctx)
}

// Hear waits until every rank has called it or Tell, and returns what was told.
func (c *Client) Hear(ctx context.Context) (value []byte, err error) {
	if err := c.barrier(ctx); err != nil {
		return nil, err
	}
	count, err := c.get(ctx, "pieces")
	if err != nil {
		return nil, err
	}
	pieces, err := strconv.Atoi(count)
	if err != nil || pieces < 0 || pieces > maxPieces {
		return nil, fmt.Errorf("PMI: a value in %q pieces", count)
	}
	for i := range pieces {
		piece, err := c.get(ctx, strconv.Itoa(i))
		if err != nil {
			return nil, err
		}
		if value, err = hex.AppendDecode(value, []byte(piece)); err != nil {
			return nil, fmt.Errorf("PMI: piece %d of a value: %w", i, err)
		}
	}
	return value, nil
}

// Finalize tells the launcher that the connection may now be closed.
func (c *Client) Finalize(ctx context.Context) error {
	_, err := c.call(ctx, "finalize", "finalize_ack")
	return err
}

func (c *Client) put(ctx context.Context, key, value string) error {
	_, err := c.call(ctx, fmt.Sprintf("put kvsname=%s key=gorun-%s value=%s", c.job, key, value), "put_result")
	return err
}

func (c *Client) get(ctx context.Context, key string) (string, error) {
	r, err := c.call(ctx, fmt.Sprintf("get kvsname=%s key=gorun-%s", c.job, key), "get_result")
	return r["value"], err
}

func (c *Client) barrier(ctx context.Context) error {
	_, err := c.call(ctx, "barrier_in", "barrier_out")
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("not every rank came, and the launcher does not say which: %w", err)
	}
	return err
}

// call makes one request, in one write, and returns the reply.
func (c *Client) call(ctx context.Context, request, want string) (r reply, err error) {
	stop := context.AfterFunc(ctx, func() { _ = c.conn.SetDeadline(time.Unix(1, 0)) })
	var line []byte
	if _, err = c.conn.Write([]byte("cmd=" + request + "\n")); err == nil {
		line, err = c.in.ReadSlice('\n')
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	if err == nil {
		r, err = parseReply(string(line), want)
	}
	if err != nil {
		command, _, _ := strings.Cut(request, " ")
		return nil, fmt.Errorf("PMI %s: %w", command, err)
	}
	return r, nil
}

// A reply holds the key=value pairs of a line.
type reply map[string]string

// parseReply accepts a line that reports the success of command. Launchers add
// keys of their own, and may leave out rc when all is well.
func parseReply(line, command string) (reply, error) {
	r := reply{}
	for field := range strings.FieldsSeq(line) {
		if key, value, ok := strings.Cut(field, "="); ok {
			r[key] = value
		}
	}
	if rc, given := r["rc"]; r["cmd"] != command || given && rc != "0" {
		return nil, fmt.Errorf("the launcher answered %q", strings.TrimSpace(line))
	}
	return r, nil
}
