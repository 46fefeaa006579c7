package cuda_test

import (
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

func (f fixture) export(a cuda.Allocation) cuda.IPCHandle {
	f.t.Helper()
	h, err := f.ExportMemory(f.c, a.Base)
	must(f.t, err)
	return h
}

func (f fixture) openMemory(h cuda.IPCHandle) cuda.Ptr {
	f.t.Helper()
	p, err := f.OpenMemory(f.c, h)
	must(f.t, err)
	return p
}

func TestMappingSharesBytesUntilTheLastClose(t *testing.T) {
	eachPair(t, 0, func(t *testing.T, owner, peer fixture) {
		data := pattern(1, 2*mib+5)
		a := owner.upload(data)
		h := owner.export(a)
		_, err := owner.OpenMemory(owner.c, h)
		wantCode(t, "opening one's own handle", err, cuda.ErrInvalidContext)

		p := peer.openMemory(h)
		if again := peer.openMemory(owner.export(a)); again != p {
			t.Fatalf("opened at %#x, then at %#x", p, again)
		}
		must(t, peer.CloseMemory(peer.c, p))
		peer.wantBytes(p, data)
		must(t, peer.Upload(peer.c, p+mib, []byte("peer")))
		owner.wantBytes(a.Base+mib, []byte("peer"))
		must(t, peer.CloseMemory(peer.c, p))
	})
}

func TestSmallAllocationsOfOneBlockOpenTogether(t *testing.T) {
	eachPair(t, 0, func(t *testing.T, owner, peer fixture) {
		a, b := owner.upload(pattern(1, 256)), owner.upload(pattern(2, 256))
		if a.Base/(2*mib) != b.Base/(2*mib) {
			t.Fatalf("%#x and %#x do not share a block", a.Base, b.Base)
		}
		pb := peer.openMemory(owner.export(b))
		pa := peer.openMemory(owner.export(a))
		peer.wantBytes(pa, pattern(1, 256))
		peer.wantBytes(pb, pattern(2, 256))
		must(t, peer.CloseMemory(peer.c, pb))
		peer.wantBytes(pa, pattern(1, 256))
		must(t, peer.CloseMemory(peer.c, pa))
	})
}

func TestAddressIsReusedAfterAMappingCloses(t *testing.T) {
	eachPair(t, 0, func(t *testing.T, owner, peer fixture) {
		for _, size := range []int{256, 4 * mib} {
			owner.upload(pattern(0, size)) // a neighbour, which keeps a shared block alive
			var previous cuda.Allocation
			for seed := range byte(3) {
				a := owner.upload(pattern(seed, size))
				if seed > 0 && (a.Base != previous.Base || a.ID == previous.ID) {
					t.Errorf("%+v follows %+v: want the same address and a new id", a, previous)
				}
				p := peer.openMemory(owner.export(a))
				peer.wantBytes(p, pattern(seed, size))
				must(t, peer.CloseMemory(peer.c, p))
				must(t, owner.Free(owner.c, a.Base))
				previous = a
			}
		}
	})
}

// CUDA leaves the rest of this file undefined. It is what driver 580 does, and
// why gorun closes mappings before memory is freed.

func TestMappingOutlivesFree(t *testing.T) {
	eachPair(t, 1, func(t *testing.T, owner, peer fixture) {
		old := owner.upload(pattern(1, 4*mib))
		p := peer.openMemory(owner.export(old))
		must(t, owner.Free(owner.c, old.Base))
		h := owner.export(owner.upload(pattern(2, 4*mib)))
		peer.wantBytes(p, pattern(1, 4*mib))
		must(t, peer.CloseMemory(peer.c, p))

		p = peer.openMemory(h)
		peer.wantBytes(p, pattern(2, 4*mib))
		must(t, peer.CloseMemory(peer.c, p))
	})
}

func TestHandleNamesARangeOfASharedBlock(t *testing.T) {
	eachPair(t, 2, func(t *testing.T, owner, peer fixture) {
		owner.upload(pattern(0, 256)) // keeps the block alive
		old := owner.upload(pattern(1, 256))
		h := owner.export(old)
		p := peer.openMemory(h)
		must(t, owner.Free(owner.c, old.Base))

		same := owner.upload(pattern(2, 256))
		if owner.export(same) != h {
			t.Errorf("%+v and its successor %+v have different handles", old, same)
		}
		peer.wantBytes(p, pattern(2, 256))
		must(t, owner.Free(owner.c, same.Base))

		h = owner.export(owner.upload(pattern(3, 1024)))
		_, err := peer.OpenMemory(peer.c, h)
		wantCode(t, "opening a longer range at the same address", err, cuda.ErrAlreadyMapped)
		must(t, peer.CloseMemory(peer.c, p))
		p = peer.openMemory(h)
		peer.wantBytes(p, pattern(3, 1024))
		must(t, peer.CloseMemory(peer.c, p))
	})
}

func TestExportOfAnInnerPointerGivesTheBase(t *testing.T) {
	eachPair(t, 1, func(t *testing.T, owner, _ fixture) {
		a := owner.upload(pattern(1, 4*mib))
		h, err := owner.ExportMemory(owner.c, a.Base+4096)
		if err != nil || h != owner.export(a) {
			t.Errorf("got %x, %v; want the handle of the base", h, err)
		}
	})
}
