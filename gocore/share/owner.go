package share

import (
	"slices"

	"dfccl/gocore/cuda"
)

// tend opens and recalls an allocation's windows, and settles its fate once it has none.
func (a *allocation) tend() {
	// A program that frees memory without saying so must not have it kept alive by the readers.
	now, _ := cuda.Locate(a.Start)
	lost := now.ID != a.ID
	if a.handle == nil && !lost {
		handle, err := a.context.Export(a.Start)
		a.handle, lost = &handle, err != nil
	}

	state.Lock()
	if lost && (a.fate != doomed || now.ID != a.ID) {
		a.fate = forgotten
	}
	a.loans = slices.DeleteFunc(a.loans, (*Loan).tend)
	over, frees := len(a.loans) == 0, a.fate == doomed
	state.Unlock()
	if !over || frees && !a.quiet(func() { _ = a.context.Free(a.Start) }) { // Nobody is left to tell.
		return
	}

	state.Lock()
	defer state.Unlock()
	if len(a.loans) > 0 {
		return
	}
	state.active = slices.DeleteFunc(state.active, func(other *allocation) bool { return other == a })
	if a.fate <= evicted {
		a.fate, a.uses = offered, 0
	} else {
		a.drop()
	}
}

// tend reports whether the loan has ended.
func (l *Loan) tend() (ended bool) {
	a, g, w := l.allocation, l.group, l.window()
	if a.fate == offered && !g.closed && (!l.posted || !w.recalled.Load()) {
		l.ask()
		return false
	}
	if l.posted && (l.users.Load() > 0 || !l.recall()) {
		return false
	}
	g.loans[l.index] = nil
	return true
}

func (l *Loan) ask() {
	a, g, w := l.allocation, l.group, l.window()
	if !l.posted {
		w.handle, w.start, w.context, l.posted = *a.handle, a.Start, a.context, true
		w.recalled.Store(false)
		used := &g.desks[g.Rank].used
		used.Store(max(used.Load(), uint32(l.index+1)))
	}
	for rank := range g.Size {
		if l.wanted>>rank&1 != 0 && w.readers[rank].CompareAndSwap(unasked, asked) {
			g.desks[rank].mail.Add(1)
		}
	}
}

// recall reports whether no reader maps the window any more, or ever will.
func (l *Loan) recall() (closed bool) {
	g, w := l.group, l.window()
	first := !w.recalled.Swap(true)
	closed = true
	for rank := range g.Size {
		word := &w.readers[rank]
		switch {
		case word.CompareAndSwap(asked, unasked), word.CompareAndSwap(refused, unasked), word.Load() == unasked:
		case g.Peers.Died(rank):
			word.Store(unasked)
		default:
			if closed = false; first {
				g.desks[rank].mail.Add(1)
			}
		}
	}
	return closed
}
