package schedule

import "fmt"

// An expr is a way to combine the ranks' inputs. Equal ones have the same number.
type expr int32

// After these come the inputs, from rank 0 on, and then the sums.
const (
	arriving expr = iota - 1 // a receive has been started, and has not finished
	unset
	firstInput
)

// A sum is left ∘ right.
type sum struct {
	left, right expr
	sameFold    bool // left is no result, but the earlier sources of the fold that takes right
}

type exprInfo struct {
	sum
	// The last sum that had this on its left, which spares most look-ups.
	last     sum
	lastExpr expr
	inputs   int // how many ranks judge has found it to be the right sum of
}

type exprs struct {
	ranks int
	info  []exprInfo
	index map[sum]expr
}

func newExprs(ranks int) *exprs {
	return &exprs{ranks: ranks, info: make([]exprInfo, int(firstInput)+ranks), index: map[sum]expr{}}
}

func input(rank int) expr { return firstInput + expr(rank) }

func (x *exprs) isInput(e expr) bool { return e < input(x.ranks) }

func (x *exprs) intern(s sum) expr {
	if left := &x.info[s.left]; left.last == s {
		return left.lastExpr
	}
	e, ok := x.index[s]
	if !ok {
		e = expr(len(x.info))
		x.index[s], x.info = e, append(x.info, exprInfo{sum: s})
	}
	x.info[s.left].last, x.info[s.left].lastExpr = s, e
	return e
}

// judge checks that e combines the inputs of the first n ranks in a way that order allows.
func (x *exprs) judge(e expr, n int, order Order) error {
	if x.info[e].inputs == n {
		return nil
	}
	seen, next, strictest := make([]bool, x.ranks), 0, AtOnce
	for stack := []expr{e}; len(stack) > 0; {
		top := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if !x.isInput(top) {
			s := x.info[top].sum
			if !x.isInput(s.right) {
				strictest = min(strictest, Associative)
			} else if !x.isInput(s.left) && !s.sameFold {
				strictest = min(strictest, LeftToRight)
			}
			stack = append(stack, s.right, s.left)
			continue
		}
		rank := int(top - firstInput)
		if rank >= n || seen[rank] {
			return fmt.Errorf("rank %d contributes too often", rank)
		}
		if rank != next {
			strictest = Commutative
		}
		seen[rank], next = true, next+1
	}
	if next != n {
		return fmt.Errorf("only %d of %d ranks contribute", next, n)
	}
	if strictest < order {
		return fmt.Errorf("folded in order %d, not %d", strictest, order)
	}
	x.info[e].inputs = n
	return nil
}
