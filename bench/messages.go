package main

import (
	"context"

	"github.com/gorun-hpc/gorun/collective"
)

// window is how many messages a stream has in flight.
const window = 16

var (
	latency = &pattern{
		name: "latency", about: "time is half a round trip between ranks 0 and 1",
		pair: true, messages: 2, plan: planLatency,
	}
	stream = &pattern{
		name: "stream", about: "time is per message, from rank 0 to rank 1 in windows of 16",
		pair: true, messages: window, blocks: window, plan: planStream,
	}
	halo = &pattern{
		name: "halo", about: "each rank swaps size bytes with each of its two neighbours in a ring",
		blocks: 2, plan: planHalo,
	}
)

func planLatency(ctx context.Context, e *endpoint) part {
	c, send, recv := e.comm, e.send.at(0), e.recv.at(0)
	switch e.rank {
	case 0:
		return part{sends: 1, receives: []origin{{rank: 1}}, call: func() error {
			if err := c.Send(ctx, send, 1, 0); err != nil {
				return err
			}
			_, err := c.Recv(ctx, recv, 1, 0)
			return err
		}}
	case 1:
		return part{sends: 1, receives: []origin{{rank: 0}}, call: func() error {
			if _, err := c.Recv(ctx, recv, 0, 0); err != nil {
				return err
			}
			return c.Send(ctx, send, 0, 0)
		}}
	}
	return idle
}

// planStream ends each window with an empty reply, so that the sender cannot run ahead.
func planStream(ctx context.Context, e *endpoint) part {
	const replyTag = window
	var (
		c          = e.comm
		send, recv [window]collective.Buffer
		origins    [window]origin
		requests   [window]*collective.Request
	)
	for i := range window {
		send[i], recv[i], origins[i] = e.send.at(i), e.recv.at(i), origin{rank: 0, block: i}
	}
	switch e.rank {
	case 0:
		return part{sends: window, call: func() error {
			for i := range window {
				requests[i] = c.Isend(send[i], 1, i)
			}
			if err := collective.Waitall(ctx, requests[:]...); err != nil {
				return err
			}
			_, err := c.Recv(ctx, collective.Buffer{}, 1, replyTag)
			return err
		}}
	case 1:
		return part{receives: origins[:], call: func() error {
			for i := range window {
				requests[i] = c.Irecv(recv[i], 0, i)
			}
			if err := collective.Waitall(ctx, requests[:]...); err != nil {
				return err
			}
			return c.Send(ctx, collective.Buffer{}, 0, replyTag)
		}}
	}
	return idle
}

func planHalo(ctx context.Context, e *endpoint) part {
	// The way that a message travels is both its tag and its block.
	const rightward, leftward = 0, 1
	c := e.comm
	left, right := (e.rank+e.ranks-1)%e.ranks, (e.rank+1)%e.ranks
	toRight, toLeft := e.send.at(rightward), e.send.at(leftward)
	fromLeft, fromRight := e.recv.at(rightward), e.recv.at(leftward)
	return part{sends: 2, receives: []origin{{left, rightward}, {right, leftward}}, call: func() error {
		return collective.Waitall(ctx,
			c.Irecv(fromLeft, left, rightward), c.Irecv(fromRight, right, leftward),
			c.Isend(toRight, right, rightward), c.Isend(toLeft, left, leftward))
	}}
}
