package simulate

import (
	"errors"
	"fmt"
)

// Grid is the degrees of 3D parallelism. Ranks count up along Tensor, then Data, then Pipeline.
type Grid struct{ Tensor, Data, Pipeline int }

func (g Grid) String() string { return fmt.Sprintf("%dx%dx%d", g.Tensor, g.Data, g.Pipeline) }

// Groups returns each stage's tensor groups and then its data groups, with that many
// collectives in each. Stages share no collective, and a degree of 1 makes no groups.
func (g Grid) Groups(tensorCollectives, dataCollectives int) ([]Group, error) {
	switch ranks := float64(g.Tensor) * float64(g.Data) * float64(g.Pipeline); {
	case min(g.Tensor, g.Data, g.Pipeline) < 1:
		return nil, errors.New("each degree must be at least 1")
	case ranks > MaxRanks:
		return nil, fmt.Errorf("that is %.0f ranks, and the limit is %d", ranks, MaxRanks)
	case g.Tensor == 1 && g.Data == 1:
		return nil, errors.New("there are no collectives unless the tensor or the data degree is above 1")
	}
	var groups []Group
	add := func(kind string, number, first, size, stride, collectives int) {
		group := Group{Name: fmt.Sprintf("%s group %d", kind, number), Collectives: collectives}
		for seat := range size {
			group.Ranks = append(group.Ranks, first+seat*stride)
		}
		if size > 1 {
			groups = append(groups, group)
		}
	}
	for stage := range g.Pipeline {
		base := stage * g.Tensor * g.Data
		for row := range g.Data {
			add("tensor", stage*g.Data+row, base+row*g.Tensor, g.Tensor, 1, tensorCollectives)
		}
		for column := range g.Tensor {
			add("data", stage*g.Tensor+column, base+column, g.Data, g.Tensor, dataCollectives)
		}
	}
	return groups, nil
}
