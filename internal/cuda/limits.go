package cuda

// ValidGrid reports whether every supported GPU can launch a grid of d blocks.
func ValidGrid(d Dim) bool { return d.within(Dim{1<<31 - 1, 1<<16 - 1, 1<<16 - 1}) }

// ValidBlock reports whether every supported GPU can run a block of d threads.
func ValidBlock(d Dim) bool { return d.within(Dim{1024, 1024, 64}) && d.X*d.Y*d.Z <= 1024 }

func (d Dim) within(limit Dim) bool {
	return min(d.X, d.Y, d.Z) >= 1 && d.X <= limit.X && d.Y <= limit.Y && d.Z <= limit.Z
}
