package main

import (
	"math"
	"math/rand/v2"
)

const features = 3

// A batchID seeds a batch. Training counts them up from 0.
type batchID int

const heldOut batchID = -1

// makeBatch samples the function that the network has to learn, at random points in a cube.
func makeBatch(id batchID, samples int) (inputs, targets []float64) {
	random := rand.New(rand.NewPCG(0, uint64(id)))
	for range samples {
		x, y, z := 2*random.Float64()-1, 2*random.Float64()-1, 2*random.Float64()-1
		inputs, targets = append(inputs, x, y, z), append(targets, math.Sin(3*x)+y*z)
	}
	return inputs, targets
}
