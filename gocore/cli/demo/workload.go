package demo

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// keys names the all-reduces, from the smallest to the largest.
const keys = "ABCDEFGH"

var sizes = [len(keys)]int{256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 512 << 10, 1 << 20}

const valueBytes = 4

// span says where an all-reduce's values lie in a buffer that holds those of all.
func span(op int) (start, end int) {
	for _, bytes := range sizes[:op+1] {
		start, end = end, end+bytes/valueBytes
	}
	return start, end
}

func totalValues() int {
	_, end := span(len(keys) - 1)
	return end
}

// shuffles gives each rank an order of the keys that no other has, the same in every run.
func shuffles(ranks int) []string {
	random := rand.New(rand.NewPCG(0, 0))
	var orders []string
	for order := []byte(keys); len(orders) < ranks; {
		if !slices.Contains(orders, string(order)) {
			orders = append(orders, string(order))
		}
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	}
	return orders
}

// terms defines the data: in each round, rank r holds base + r*step at an index. They
// are small enough for float32 to add exactly over any number of ranks, and never 0, so
// that a rank that is left out or counted in place of another shows.
func terms(round, index int) (base, step int32) {
	hash := uint32(round*0x632be5ab+index) * 0x9e3779b1
	return int32(hash>>18) + 1, int32(hash>>8&0x3ff) + 1
}

func fill(values []float32, rank, round int) {
	for i := range values {
		base, step := terms(round, i)
		values[i] = float32(base + int32(rank)*step)
	}
}

// check returns how many sums it found right, and the first that is wrong.
func check(sums []float32, ranks, round int) (checked int, _ error) {
	bases, steps := int32(ranks), int32(ranks*(ranks-1)/2)
	for op := range keys {
		start, end := span(op)
		for i, got := range sums[start:end] {
			base, step := terms(round, start+i)
			if want := float32(bases*base + steps*step); got != want {
				return checked, fmt.Errorf("value %d of all-reduce %c is %v, and should be %v", i, keys[op], got, want)
			}
			checked++
		}
	}
	return checked, nil
}
