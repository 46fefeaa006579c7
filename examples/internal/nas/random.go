package nas

const (
	seed       = 314159265
	multiplier = 1220703125 // 5¹³
	modulus    = 1 << 46    // divides 2⁶⁴, so a product may overflow
)

// Random is the benchmarks' generator: x ← 5¹³·x mod 2⁴⁶.
type Random struct{ x uint64 }

// NewRandom returns a generator that has skipped the first numbers of the sequence.
// That takes logarithmic time, so a rank can start at its own share.
func NewRandom(skip int) *Random {
	x := uint64(seed)
	for power := uint64(multiplier); skip > 0; skip, power = skip/2, power*power {
		if skip%2 == 1 {
			x *= power
		}
	}
	return &Random{x % modulus}
}

// Float64 returns the next number, which is between 0 and 1.
func (r *Random) Float64() float64 {
	r.x = r.x * multiplier % modulus
	return float64(r.x) / modulus
}
