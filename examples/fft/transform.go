package main

import (
	"math"
	"math/bits"
	"math/cmplx"
)

// A direction is the sign of a Fourier transform's exponent.
type direction float64

const (
	forward  direction = -1
	backward direction = +1
)

// transform replaces each line of data along one axis with its discrete Fourier
// transform, unscaled. A line has n cells, a power of two, that are stride apart.
//
// It is Cooley and Tukey's radix-2 algorithm. Lines that lie side by side go through
// it together, as rows of stride cells, so that memory is read in order.
func transform(data []complex128, n, stride int, sign direction) {
	roots := make([]complex128, n/2)
	for k := range roots {
		roots[k] = cmplx.Rect(1, float64(sign)*2*math.Pi*float64(k)/float64(n))
	}
	row := func(i int) []complex128 { return data[i*stride:][:stride] }
	for ; len(data) > 0; data = data[n*stride:] {
		for i := range n {
			if j := reverseBits(i, n); i < j {
				swap(row(i), row(j))
			}
		}
		// Each pass joins pairs of transforms into ones of twice the length.
		for half := 1; half < n; half *= 2 {
			for k := range half {
				root := roots[k*n/(2*half)]
				for i := k; i < n; i += 2 * half {
					butterfly(row(i), row(i+half), root)
				}
			}
		}
	}
}

// reverseBits reads i backwards, as a number of log₂ n bits.
func reverseBits(i, n int) int {
	return int(bits.Reverse(uint(i)) >> bits.LeadingZeros(uint(n-1)))
}

func swap(a, b []complex128) {
	for i := range a {
		a[i], b[i] = b[i], a[i]
	}
}

func butterfly(a, b []complex128, root complex128) {
	for i := range a {
		turned := root * b[i]
		a[i], b[i] = a[i]+turned, a[i]-turned
	}
}
