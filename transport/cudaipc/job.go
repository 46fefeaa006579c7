package cudaipc

import (
	"errors"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

// A job is work on the transport's stream, with the lease that it needs.
type job struct {
	lease
	// queue puts the work on the stream, given the lease's pointers.
	queue func([]cuda.Ptr) error
	event cuda.Event // follows the work, once it is queued
}

// Poll implements transport.Task.
func (j *job) Poll() (transport.State, error) {
	if j.event == 0 {
		if state, err := j.lease.Poll(); state != transport.Done || err != nil {
			return state, err
		}
		if err := j.start(); err != nil {
			return j.finish(err)
		}
		return transport.Moved, nil
	}
	device := j.transport.device
	if done, err := device.Driver().EventDone(device.Context(), j.event); done || err != nil {
		return j.finish(err)
	}
	return transport.Busy, nil
}

// Event implements transport.Queued.
func (j *job) Event() transport.Event { return transport.Event(j.event) }

func (j *job) start() (err error) {
	t := j.transport
	driver, context := t.device.Driver(), t.device.Context()
	if err := j.queue(j.pointers()); err != nil {
		return err
	}
	if last := len(t.spareEvents) - 1; last >= 0 {
		j.event, t.spareEvents = t.spareEvents[last], t.spareEvents[:last]
	} else if j.event, err = driver.NewEvent(context); err != nil {
		return err
	}
	return driver.RecordEvent(context, j.event, t.stream)
}

func (j *job) finish(err error) (transport.State, error) {
	t := j.transport
	if err != nil {
		// Part of the work may be running, and its buffers are about to be given back.
		if syncErr := t.device.Driver().SyncStream(t.device.Context(), t.stream); syncErr != nil {
			err = errors.Join(err, syncErr)
		}
	}
	if j.event != 0 {
		t.spareEvents, j.event = append(t.spareEvents, j.event), 0
	}
	j.release()
	return transport.Done, err
}

// copy makes j a copy from a to b, or if forth is not set, from b to a.
func (j *job) copy(t *Transport, a, b extent, forth bool) {
	if forth {
		a, b = b, a
	}
	j.copies(t, []extent{a, b})
}

// copies makes j a series of copies. The extents alternate between a destination and its source.
func (j *job) copies(t *Transport, pairs []extent) {
	j.queue = func(pointers []cuda.Ptr) (err error) {
		for i := 0; i < len(pairs) && err == nil; i += 2 {
			err = t.queueCopy(pairs[i].at(pointers[i]), pairs[i+1].at(pointers[i+1]))
		}
		return err
	}
	addresses, gaps := make([]address, len(pairs)), false
	for i := range pairs {
		addresses[i], gaps = pairs[i].address, gaps || pairs[i].layout.Strided()
	}
	if gaps && !t.repack.Loaded() {
		j.alongside(t, t.loadRepack)
	}
	j.request(t, addresses)
}

// copyPairs returns a job's queue function for pointers that alternate between
// a destination and its source.
func (t *Transport) copyPairs(bytes int) func([]cuda.Ptr) error {
	return func(pointers []cuda.Ptr) error {
		for ; len(pointers) > 0; pointers = pointers[2:] {
			if dst, src := pointers[0], pointers[1]; dst != src {
				if err := t.device.Driver().Copy(t.device.Context(), dst, src, bytes, t.stream); err != nil {
					return err
				}
			}
		}
		return nil
	}
}
