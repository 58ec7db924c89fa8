package bench

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
	"dfccl/gocore/reduce"
)

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]int{
		"1": 1, "1000 B": 1000, "4k": 4 << 10, "1M": 1 << 20, "1MiB": 1 << 20, " 1 mb ": 1 << 20, "1.5Gi": 3 << 29, "1T": 1 << 40,
	} {
		got, err := parseSize(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "0", "0.5", "-1K", "M", "1iB", "1e3", "1X", "2T", strings.Repeat("9", 400)} {
		_, err := parseSize(text)
		assert.Error(t, err, text)
	}
}

// The reference is written apart from the library's arithmetic, so each vouches for the other.
func TestReferenceAgreesWithTheLibrary(t *testing.T) {
	for _, typ := range below(elem.NumTypes) {
		for _, op := range below(elem.NumOps) {
			if _, _, ok := elem.Lower(typ, op); !ok {
				continue
			}
			for _, ranks := range []int{1, 3, 7, 64} {
				n := newNumbers(typ, op)
				inputs, want := n.generate(1, ranks, 200)
				var sources []unsafe.Pointer
				var scales []float64
				for rank, input := range inputs {
					sources, scales = append(sources, unsafe.Pointer(&input[0])), append(scales, float64(scale(rank)))
				}
				got := make([]byte, len(want))
				reduce.Fold(n.real, n.op, []unsafe.Pointer{unsafe.Pointer(&got[0])}, sources, len(got), scales)
				name := fmt.Sprint(op, " of ", typ, " on ", ranks)
				require.Equal(t, want, got, name)
				require.NotEqual(t, make([]byte, len(want)), inputs[ranks-1], name)
			}
		}
	}
}

func TestWrongValuesAreCounted(t *testing.T) {
	gather := newTrial(Options{Type: elem.Int32}, plan.AllGather, 2, 2*4*(2*period+5))
	d := gather.generate(1)
	output := make([]byte, gather.size())
	first, second := output[:gather.pieceBytes()], output[gather.pieceBytes():]
	d.fill(first, 0)
	d.fill(second, 1)
	assert.Zero(t, d.countWrong(output, 0))
	assert.Equal(t, 2*gather.count, d.countWrong(slices.Concat(second, first), 0))
	assert.Equal(t, 2*gather.count, gather.generate(2).countWrong(output, 0))
	output[0]++
	output[len(output)-1]++
	assert.Equal(t, 2, d.countWrong(output, 0))
}

func TestRowsFollowNCCLTests(t *testing.T) {
	for kind, want := range map[plan.Kind]row{
		plan.AllReduce: {Count: 1000, BusBW: 3}, plan.AllGather: {Count: 250, BusBW: 1.5}, plan.Broadcast: {Count: 1000, BusBW: 2},
	} {
		got := newRow(newTrial(Options{}, kind, 4, 4003), []float64{5e-6, 1e-6, 2e-6}, 0)
		assert.Equal(t, []int{4000, want.Count}, []int{got.Size, got.Count})
		assert.InDeltaSlice(t, []float64{2, 2, 2, want.BusBW}, []float64{got.Time, got.Spread, got.AlgBW, got.BusBW}, 1e-9)
	}
}

func TestProgressAndFailure(t *testing.T) {
	var out strings.Builder
	heard, progress := io.Pipe()
	n := narrator{out: &out, progress: progress}
	reports := make(chan report, 2)
	reports <- report{Row: &row{Wrong: 3}}
	reports <- report{Doing: "something slow"}
	go func() {
		n.listen(reports, time.Millisecond)
		_ = progress.Close()
	}()
	for lines := bufio.NewScanner(heard); lines.Scan() && lines.Text() != "# something slow"; {
	}
	close(reports)
	_, _ = io.Copy(io.Discard, heard)
	assert.ErrorIs(t, n.conclude(), ErrWrong)
	assert.Contains(t, out.String(), "3 values are wrong")
}
