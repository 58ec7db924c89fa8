package proxy

import (
	"math/bits"
	"sync"
	"unsafe"
)

const (
	leastBlock = 128
	slabBytes  = 2 << 20
)

// Pool is scratch memory, which a process keeps once it has needed it.
type Pool struct {
	// Grow returns more memory, and how far from it a GPU sees it.
	Grow func(bytes uint64) (memory unsafe.Pointer, shift uintptr, err error)

	mu   sync.Mutex
	free [64][]*block // By the logarithm of their size.
}

type block struct {
	memory unsafe.Pointer
	shift  uintptr
	class  int
	holds  int  // Under the pool's lock.
	busy   bool // A job is running in it. Only that job's team looks, while it drives.
}

func (b *block) fits(bytes uint64) bool { return bytes <= 1<<b.class }

func (p *Pool) get(bytes uint64) (*block, error) {
	class := bits.Len64(max(bytes, leastBlock) - 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free[class]) == 0 {
		slab := max(slabBytes, uint64(1)<<class)
		p.mu.Unlock() // To pin memory is a CUDA call, which must not hold up those who give blocks back.
		memory, shift, err := p.Grow(slab)
		if p.mu.Lock(); err != nil {
			return nil, err
		}
		for at := uint64(0); at < slab; at += 1 << class {
			p.free[class] = append(p.free[class], &block{memory: unsafe.Add(memory, at), shift: shift, class: class})
		}
	}
	last := len(p.free[class]) - 1
	b := p.free[class][last]
	p.free[class], b.holds = p.free[class][:last], 1
	return b, nil
}

func (p *Pool) hold(b *block) *block {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.holds++
	return b
}

// put takes nil too.
func (p *Pool) put(b *block) {
	if b == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.holds--; b.holds == 0 {
		p.free[b.class] = append(p.free[b.class], b)
	}
}
