package share

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The tender looks this often for a while after it was roused, then at leisure for as long
	// as anything is mapped, and otherwise not at all.
	hurried   = 2 * time.Millisecond
	leisurely = 25 * time.Millisecond
	hurries   = 50
)

var tender = struct {
	start  sync.Once
	roused atomic.Bool
	wake   chan struct{}
}{wake: make(chan struct{}, 1)}

func rouse() {
	if tender.roused.Load() || tender.roused.Swap(true) {
		return
	}
	tender.start.Do(func() { go tend() })
	select {
	case tender.wake <- struct{}{}:
	default:
	}
}

// tend makes the package's CUDA calls, for the life of the process.
func tend() {
	for left := 0; ; left-- {
		if tender.roused.Swap(false) {
			left = hurries
		}
		state.Lock()
		active, groups := slices.Clone(state.active), slices.Clone(state.groups)
		state.Unlock()
		busy := len(active) > 0
		for _, a := range active {
			a.tend()
		}
		for _, g := range groups {
			if g.tend() {
				left = hurries
			}
			busy = busy || g.mappings > 0
		}
		switch {
		case left > 0:
			time.Sleep(hurried)
		case busy:
			select {
			case <-tender.wake:
			case <-time.After(leisurely):
			}
		default:
			<-tender.wake
		}
	}
}
