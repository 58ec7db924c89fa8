package drive

import (
	"fmt"
	"strconv"

	"dfccl/gocore/simulate"
)

// maxBytes bounds the estimate of the shared memory that a round touches.
const maxBytes = 4 << 30

// chooseKeys returns keys for a group's collectives to take in rotation. A key for each
// would touch gigabytes of sparse memory at 1,024 ranks. The uses of a key match oldest
// first, so two collectives can share one if no rank swaps them.
func chooseKeys(w *simulate.Workload, round simulate.Round) ([]string, error) {
	reach := 0 // The widest gap between two collectives of a group that some rank swaps.
	highest := make([]int, len(w.Groups))
	for _, program := range round {
		clear(highest)
		for _, e := range program {
			highest[e.Group] = max(highest[e.Group], int(e.Index))
			reach = max(reach, highest[e.Group]-int(e.Index))
		}
	}
	// With the margin, a key's last use has usually left the slot that the next one prefers.
	keys := make([]string, reach+2*lead)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}

	bytes := 0
	for _, g := range w.Groups {
		bytes += touchedBytes(len(g.Ranks), min(len(keys), g.Collectives))
	}
	if bytes > maxBytes {
		return nil, fmt.Errorf("dfccl would need about %.1f GiB, and the limit is %d: use less disorder, or fewer or smaller groups",
			float64(bytes)/(1<<30), maxBytes>>30)
	}
	return keys, nil
}
