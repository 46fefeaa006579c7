package transporttest

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

// gapsOf returns gaps that differ from rank to rank. Rank 0 has none.
func gapsOf(rank int) ranktest.Gaps {
	return ranktest.Gaps{Run: 21 * rank, Gap: 3 * rank, Rows: rank / 2 * 5, Skip: 4 * rank}
}

// strided checks that a Packer carries strided buffers in the roles it plays, and leaves their gaps alone.
func (l library) strided(subject transport.Transport) ranktest.Func {
	_, isMover := subject.(transport.Mover)
	_, isStager := subject.(transport.Stager)
	_, isOffload := subject.(transport.Offload)
	return func(ctx context.Context, c *collective.Comm) (err error) {
		if isMover || isStager {
			err = l.stridedRing(ctx, c)
		}
		if !isOffload {
			return err
		}
		for _, kind := range ranktest.Kinds {
			call := ranktest.Collective{
				Kind: kind, Type: elem.TypeInt32, Op: elem.Sum, Count: 300, Root: 1, Memory: l.memory(),
				SendGaps: gapsOf(c.Rank()), RecvGaps: gapsOf(2 * c.Rank()),
			}
			err = errors.Join(err, call.Check(ctx, c))
		}
		return errors.Join(err, l.ranCollectives(c))
	}
}

func (l library) stridedRing(ctx context.Context, c *collective.Comm) error {
	content := func(rank int) []byte { return ranktest.Pattern(elem.TypeInt32, 20_001, rank) }
	left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
	send, sendErr := ranktest.NewStridedRegion(c, l.memory(), elem.TypeInt32, content(c.Rank()), false, gapsOf(c.Rank()))
	recv, recvErr := ranktest.NewStridedRegion(c, l.memory(), elem.TypeInt32, content(-1), false, gapsOf(c.Rank()))
	if err := errors.Join(sendErr, recvErr); err != nil {
		return err
	}
	_, err := c.Sendrecv(ctx, send.Buffer, right, 0, recv.Buffer, left, 0)
	if traffic := c.Stats().Transports[l.name]; err == nil && (traffic.Sent == 0 || traffic.Received == 0) {
		err = fmt.Errorf("%s carried no strided message: %+v", l.name, traffic)
	}
	return errors.Join(err, recv.Check(content(left)), send.Check(content(c.Rank())), send.Free(), recv.Free())
}
