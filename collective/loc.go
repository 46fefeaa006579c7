package collective

import "github.com/gorun-hpc/gorun/internal/elem"

// Loc is the element that [MinLoc] and [MaxLoc] reduce:
//
//	struct {
//		Value T
//		Index int // where Value was found: a rank, say, or a cell of a grid
//	}
//
// It takes 16 bytes, aligned to 8, so in a kernel it is struct { T value; int64_t index; }.
// A type defined from a Loc is not an [Element]; an alias is.
type Loc[T float32 | float64 | int32 | int64 | int] = elem.Loc[T]

// MinLoc and MaxLoc pick the [Loc] with the least or the greatest Value, and among
// equals the one with the lowest Index. As in [Min] and [Max], a NaN wins and -0 is
// less than +0.
var MinLoc, MaxLoc = Op{code: elem.MinLoc}, Op{code: elem.MaxLoc}
