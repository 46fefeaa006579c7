package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

const (
	root        = 0
	reportEvery = 100 // steps
)

// widths are those of the input and of each layer. All layers but the last end in tanh.
var widths = []int{features, 32, 32, 1}

type layer struct {
	weights, gradient matrix // a row for each input, and one of biases
	input, output     matrix // a row for each of this rank's samples
	delta             matrix // the loss's derivative by output, before tanh
}

// A trainer is one rank's copy of the network, with room for its share of a batch.
type trainer struct {
	options
	c       *collective.Comm
	d       device
	layers  []layer
	targets matrix

	allInputs, allTargets, allPredictions matrix // of a whole batch; only root uses them
}

func newTrainer(c *collective.Comm, d device, o options) *trainer {
	share := o.batch / c.Size()
	t := &trainer{
		options: o, c: c, d: d, targets: d.matrix(share, 1),
		allInputs: d.matrix(o.batch, features), allTargets: d.matrix(o.batch, 1), allPredictions: d.matrix(o.batch, 1),
	}
	input := d.matrix(share, features)
	for _, width := range widths[1:] {
		l := layer{
			weights: d.matrix(input.cols+1, width), gradient: d.matrix(input.cols+1, width),
			input: input, output: d.matrix(share, width), delta: d.matrix(share, width),
		}
		t.layers, input = append(t.layers, l), l.output
	}
	return t
}

func (t *trainer) run(ctx context.Context, out *log.Logger) error {
	if err := t.d.err(); err != nil { // from allocating
		return err
	}
	if err := t.broadcastWeights(ctx); err != nil {
		return err
	}
	for step := 0; ; step++ {
		if step%reportEvery == 0 || step == t.steps {
			loss, err := t.evaluate(ctx, heldOut)
			if err != nil {
				return err
			}
			out.Printf("step %6d   held-out loss %.9f", step, loss)
			if step == t.steps && !(loss < math.Inf(1)) {
				return fmt.Errorf("training diverged: try less than --rate %g", t.rate)
			}
		}
		if step == t.steps {
			return nil
		}
		if err := t.forward(ctx, batchID(step)); err != nil {
			return err
		}
		if err := t.descend(ctx); err != nil {
			return err
		}
	}
}

func (t *trainer) broadcastWeights(ctx context.Context) error {
	random := rand.New(rand.NewPCG(1, 1))
	for _, l := range t.layers {
		if t.c.Rank() == root {
			values := make([]float64, l.weights.len())
			for i := range values {
				values[i] = random.NormFloat64() / math.Sqrt(float64(l.weights.rows))
			}
			t.d.write(l.weights, values)
		}
		if err := t.c.Broadcast(ctx, t.d.buffer(l.weights), root); err != nil {
			return err
		}
	}
	return nil
}

// forward scatters a batch, and runs this rank's share through the network.
func (t *trainer) forward(ctx context.Context, id batchID) error {
	c, d := t.c, t.d
	if c.Rank() == root {
		inputs, targets := makeBatch(id, t.batch)
		d.write(t.allInputs, inputs)
		d.write(t.allTargets, targets)
	}
	if err := c.Scatter(ctx, d.buffer(t.allInputs), d.buffer(t.layers[0].input), root); err != nil {
		return err
	}
	if err := c.Scatter(ctx, d.buffer(t.allTargets), d.buffer(t.targets), root); err != nil {
		return err
	}
	for i, l := range t.layers {
		d.forward(l.output, l.input, l.weights, i < len(t.layers)-1)
	}
	return d.err()
}

// descend takes one step down the mean squared error of the batch last run forward.
func (t *trainer) descend(ctx context.Context) (err error) {
	d, last := t.d, t.layers[len(t.layers)-1]
	sums := make([]*collective.Request, len(t.layers))
	// Even after WaitOn, only Wait gives the buffers back.
	defer func() { err = cmp.Or(err, collective.Waitall(ctx, sums...)) }()

	// The mean is over the whole batch, so the ranks' gradients simply add up.
	scale := 2 / float64(t.batch)
	d.combine(last.delta, scale, last.output, -scale, t.targets)
	for i, l := range slices.Backward(t.layers) {
		d.gradient(l.gradient, l.input, l.delta)
		// On a GPU, this starts after the kernel just queued, and runs beside those that follow.
		sums[i] = t.c.Iallreduce(d.buffer(l.gradient), d.buffer(l.gradient), collective.Sum)
		if i > 0 {
			d.backward(t.layers[i-1].delta, l.delta, l.weights, l.input)
		}
	}
	for i, l := range slices.Backward(t.layers) {
		if err := d.follow(ctx, sums[i]); err != nil {
			return err
		}
		d.combine(l.weights, 1, l.weights, -t.rate, l.gradient)
	}
	return d.err()
}

// evaluate gathers the predictions for a batch. Root gets their mean squared error.
func (t *trainer) evaluate(ctx context.Context, id batchID) (loss float64, err error) {
	if err := t.forward(ctx, id); err != nil {
		return 0, err
	}
	mine := t.layers[len(t.layers)-1].output
	if err := t.c.Gather(ctx, t.d.buffer(mine), t.d.buffer(t.allPredictions), root); err != nil || t.c.Rank() != root {
		return 0, err
	}
	_, targets := makeBatch(id, t.batch)
	for i, p := range t.d.read(t.allPredictions) {
		loss += (p - targets[i]) * (p - targets[i])
	}
	return loss / float64(t.batch), t.d.err()
}
