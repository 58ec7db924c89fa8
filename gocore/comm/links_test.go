package comm

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"dfccl/gocore/gpu"
)

func TestWorstLink(t *testing.T) {
	a, b, c := [16]byte{1}, [16]byte{2}, [16]byte{3}
	for name, test := range map[string]struct {
		seats      []seating
		want       gpu.Link
		timeSliced bool
	}{
		"MPS":        {[]seating{{GPU: a, MPS: true}, {GPU: a, MPS: true}}, gpu.SameGPU, false},
		"no MPS":     {[]seating{{GPU: a}, {GPU: a}}, gpu.SameGPU, true},
		"NVLink":     {[]seating{{GPU: a, Linked: [][16]byte{b}}, {GPU: b, NUMA: 1, Linked: [][16]byte{a}}}, gpu.NVLink, false},
		"one bridge": {[]seating{{GPU: a, Linked: [][16]byte{b}}, {GPU: b, Linked: [][16]byte{a}}, {GPU: c}}, gpu.PCIe, false},
		"sockets":    {[]seating{{GPU: a}, {GPU: a}, {GPU: b, NUMA: 1}}, gpu.AcrossHost, true},
	} {
		var greetings []greeting
		for _, seat := range test.seats {
			greetings = append(greetings, greeting{Process: newID(), seating: seat})
		}
		worst, timeSliced := worstLink(greetings)
		assert.Equal(t, test.want, worst, name)
		assert.Equal(t, test.timeSliced, timeSliced, name)
	}
}
