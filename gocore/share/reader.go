package share

import (
	"slices"
	"sync/atomic"

	"dfccl/gocore/cuda"
)

// tend answers the owners, and ends a closed group once it can. It reports whether there was mail.
func (g *Group) tend() (news bool) {
	state.Lock()
	closed := g.closed
	lends := closed && slices.ContainsFunc(g.loans[:], func(l *Loan) bool { return l != nil })
	state.Unlock()

	mail := g.desks[g.Rank].mail.Load()
	if mail != g.read || closed {
		answered := true
		for owner := range g.desks {
			d := &g.desks[owner]
			for i := range d.used.Load() {
				answered = g.answer(owner, &d.windows[i], closed) && answered
			}
		}
		if news = answered && mail != g.read; answered {
			g.read = mail
		}
	}

	if closed && !lends && g.mappings == 0 {
		state.Lock()
		state.groups = slices.DeleteFunc(state.groups, func(other *Group) bool { return other == g })
		state.Unlock()
		g.Region.Release()
		g.Peers.Release()
	}
	return news
}

// answer maps or unmaps one window, and reports false if that must wait until the context is quiet.
func (g *Group) answer(owner int, w *window, closed bool) bool {
	word, here := &w.readers[g.Rank], g.Here>>owner&1 != 0
	switch seen := word.Load(); {
	case seen == asked && !closed && g.Far>>owner&1 != 0:
		return g.quiet(func() { g.open(owner, w, word) })
	case seen == asked && !closed:
		g.open(owner, w, word)
	case seen > refused && (closed || w.recalled.Load()):
		return g.quiet(func() {
			if !here {
				_ = g.context.CloseImport(cuda.Ptr(seen)) // It fails only in a broken context.
			}
			g.mappings--
			word.Store(refused)
		})
	}
	return true
}

func (g *Group) open(owner int, w *window, word *atomic.Uint64) {
	if !word.CompareAndSwap(asked, opening) {
		return
	}
	address := cuda.Ptr(refused)
	if g.Here>>owner&1 == 0 {
		if mapped, err := g.context.Import(w.handle); err == nil {
			address = mapped
			g.Far &^= 1 << owner // Access to its GPU is enabled now.
		}
	} else if w.context == g.context {
		address = w.start
	}
	if address != refused {
		g.mappings++
	}
	word.Store(uint64(address))
}
