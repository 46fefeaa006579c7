package main

import (
	"bytes"
	"crypto/subtle"
	"slices"
	"sync"
)

// period is the number of elements after which a block's values repeat, which
// makes writing and checking as fast as copying. It is prime, so that data
// misplaced by some power of two does not land on equal values.
const period = 8191

// tileBytes is the most that is copied to or from a region at a time.
const tileBytes = 1 << 20

// tiles are reused, or collecting them would take longer than a step of churn.
var tiles = sync.Pool{New: func() any { return new([]byte) }}

func getTile(size int) *[]byte {
	tile := tiles.Get().(*[]byte)
	*tile = slices.Grow((*tile)[:0], size)[:size]
	return tile
}

// A block is the part of a region that one message fills, and what it should hold.
type block struct {
	region       *region
	offset, size int
	cycle        []byte // repeated until the block is full
}

// poisoned returns b with a different value in every element, even if it is a bool.
func (b block) poisoned() block {
	flipped := bytes.Repeat([]byte{1}, len(b.cycle))
	subtle.XORBytes(flipped, flipped, b.cycle)
	b.cycle = flipped
	return b
}

// eachTile calls f with each piece of b's values and its offset in the region.
func (b block) eachTile(f func(offset int, values []byte) error) error {
	room := getTile(min(b.size, tileBytes-tileBytes%len(b.cycle)))
	defer tiles.Put(room)
	tile := *room
	for done := 0; done < len(tile); {
		done += copy(tile[done:], b.cycle)
	}
	for done := 0; done < b.size; done += len(tile) {
		if err := f(b.offset+done, tile[:min(len(tile), b.size-done)]); err != nil {
			return err
		}
	}
	return nil
}

func (b block) write() error { return b.eachTile(b.region.write) }

// countWrong returns how many elements of the given width differ from b's values.
func (b block) countWrong(width int) (wrong int64, err error) {
	scratch := getTile(min(b.size, tileBytes))
	defer tiles.Put(scratch)
	err = b.eachTile(func(offset int, want []byte) error {
		got := (*scratch)[:len(want)]
		if err := b.region.read(offset, got); err != nil || bytes.Equal(got, want) {
			return err
		}
		for i := 0; i < len(want); i += width {
			if !bytes.Equal(got[i:i+width], want[i:i+width]) {
				wrong++
			}
		}
		return nil
	})
	return wrong, err
}
