package bench

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"dfccl/gocore/elem"
)

// numbers makes random inputs and works out their reduction, with none of the library's
// arithmetic. The inputs are whole, and as large as leaves every partial result exact.
type numbers struct {
	real elem.Type // As elem.Lower gives them.
	op   elem.Op
	// Every whole number from least to most has a value in the type.
	least, most int64
}

func newNumbers(t elem.Type, op elem.Op) numbers {
	var n numbers
	n.real, n.op, _ = elem.Lower(t, op)
	switch {
	case t == elem.Bool:
		n.most = 1
	case n.real.IsFloat():
		n.most = 2 << fractionBits(n.real)
	default:
		n.most = math.MaxInt64 >> (64 - 8*n.real.Size())
	}
	if n.real != elem.Uint8 && n.real != elem.Uint16 && n.real != elem.Uint32 && n.real != elem.Uint64 {
		n.least = -n.most
	}
	return n
}

func fractionBits(t elem.Type) int {
	return [...]int{
		elem.Float32: 23, elem.Float64: 52, elem.Float16: 10, elem.BFloat16: 7, elem.Float8E4M3: 3, elem.Float8E5M2: 2,
	}[t]
}

const maxScale = 2

// scale is a rank's factor in premul_sum.
func scale(rank int) int64 { return 1 + int64(rank%maxScale) }

// generate returns count values for each rank, and their reduction.
func (n numbers) generate(seed uint64, ranks, count int) (inputs [][]byte, reduced []byte) {
	random := rand.New(rand.NewPCG(seed, 0))
	inputs = make([][]byte, ranks)
	column := make([]int64, ranks)
	for range count {
		n.draw(random, column)
		for rank, value := range column {
			inputs[rank] = n.append(inputs[rank], value, 1)
		}
		divisor := int64(1)
		if n.op == elem.Avg {
			divisor = int64(ranks)
		}
		reduced = n.append(reduced, n.fold(column), divisor)
	}
	return inputs, reduced
}

// draw chooses all ranks' values at one index.
func (n numbers) draw(random *rand.Rand, column []int64) {
	within := func(share int64) int64 {
		least, most := n.least/share, n.most/share
		return least + int64(random.Uint64N(uint64(most-least)+1))
	}
	switch n.op {
	case elem.Sum, elem.Avg, elem.PremulSum:
		// A narrow type has no room for a term from every rank, so some give 0.
		terms := min(int64(len(column)), n.most/maxScale)
		clear(column)
		first := random.IntN(len(column))
		for i := range int(terms) {
			column[(first+i)%len(column)] = within(terms * maxScale)
		}
	case elem.Prod:
		for rank := range column {
			column[rank] = max(1-2*random.Int64N(2), n.least|1)
		}
		// Never 0, whose sign a whole number would lose.
		column[random.IntN(len(column))] = within(2) | 1
	default:
		for rank := range column {
			column[rank] = within(1)
		}
	}
}

func (n numbers) fold(column []int64) int64 {
	result := column[0]
	for rank := 1; rank < len(column); rank++ {
		switch value := column[rank]; n.op {
		case elem.Prod:
			result *= value
		case elem.Min:
			result = min(result, value)
		case elem.Max:
			result = max(result, value)
		case elem.And:
			result &= value
		case elem.Or:
			result |= value
		case elem.Xor:
			result ^= value
		case elem.PremulSum:
			result += value * scale(rank)
		default:
			result += value
		}
	}
	return result
}

// append encodes a quotient. An integer is truncated, and a float rounded to nearest even.
func (n numbers) append(to []byte, dividend, divisor int64) []byte {
	code := uint64(dividend / divisor)
	if n.real.IsFloat() && dividend != 0 {
		code = encodeFloat(float64(dividend)/float64(divisor), 8*n.real.Size(), fractionBits(n.real))
	}
	return binary.LittleEndian.AppendUint64(to, code)[:len(to)+n.real.Size()]
}

// encodeFloat takes a value that is normal in the format.
func encodeFloat(value float64, width, fraction int) uint64 {
	significand, exponent := math.Frexp(math.Abs(value))
	bias := 1<<(width-fraction-2) - 1
	// The leading one, and any carry from rounding, add to the exponent's field.
	rounded := uint64(math.RoundToEven(math.Ldexp(significand, fraction+1)))
	sign := math.Float64bits(value) >> 63 << (width - 1)
	return sign | (uint64(exponent-2+bias)<<fraction + rounded)
}
