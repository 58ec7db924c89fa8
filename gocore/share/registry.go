package share

import (
	"sync"
	"time"

	"dfccl/gocore/cuda"
	"dfccl/gocore/fault"
)

// patience is how long a call waits for the readers to unmap an allocation.
const patience = 100 * time.Millisecond

type fate int

const (
	offered   fate = iota
	evicted        // It may be offered again, once its windows have closed.
	forgotten      // The program frees it.
	doomed         // The tender frees it.
)

type allocation struct {
	cuda.Pointer
	context cuda.Context
	fate    fate
	handle  *cuda.Handle
	loans   []*Loan
	quiet   Quiet // Of its last loan's group.
	ration
}

// state is what the process shares. Its lock is never held across a CUDA call.
var state = struct {
	sync.Mutex
	byID   map[uint64]*allocation
	active []*allocation // Those with loans, and the doomed.
	groups []*Group
	clock  uint64 // Counts offers.
}{byID: map[uint64]*allocation{}}

func locate(address cuda.Ptr) (*allocation, error) {
	p, context := cuda.Locate(address)
	if p.Kind != cuda.OnDevice || context == (cuda.Context{Ordinal: context.Ordinal}) {
		return nil, fault.New(fault.Invalid, "%#x is not in memory from cudaMalloc", uint64(address))
	}
	return &allocation{Pointer: p, context: context}, nil
}

// Register lets peers map the allocation around an address. If it is only lent, they do so once
// it has been used again and again, and within the limit.
func Register(address cuda.Ptr, lent bool) error {
	a, err := locate(address)
	if err != nil {
		return err
	}
	state.Lock()
	defer state.Unlock()
	switch known := state.byID[a.ID]; {
	case known == nil:
		a.lent, state.byID[a.ID] = lent, a
	case known.fate == doomed:
		return fault.New(fault.Invalid, "%#x has been freed", uint64(address))
	case known.fate == forgotten:
		known.lent, known.fate = lent, evicted
	default:
		known.lent = known.lent && lent
	}
	return nil
}

// Alloc returns registered memory, from the calling thread's context if that is on the device.
func Alloc(bytes uint64, device int) (cuda.Ptr, error) {
	context, err := cuda.On(device)
	if err != nil {
		return 0, fault.New(fault.Invalid, "%v", err)
	}
	const page = 2 << 20 // Peers were seen to be slower on an allocation that ends within one.
	if bytes > page {
		bytes = max(bytes, (bytes+page-1)/page*page)
	}
	address, err := context.Alloc(max(bytes, 1))
	if err != nil {
		return 0, err
	}
	return address, Register(address, false)
}

// Deregister takes an allocation back, and reports whether no peer maps it any more.
func Deregister(address cuda.Ptr) (released bool) {
	p, _ := cuda.Locate(address)
	return recall(p.ID, forgotten)
}

// Free frees an allocation now, or else once no peer maps it.
func Free(address cuda.Ptr) error {
	a, err := locate(address)
	switch {
	case err != nil:
		return err
	case a.Start != address:
		return fault.New(fault.Invalid, "%#x is not the start of its allocation", uint64(address))
	case recall(a.ID, doomed):
		return a.context.Free(address)
	}
	return nil
}

// recall waits briefly for an allocation's loans to end. If they do not, it leaves it to its fate.
func recall(id uint64, otherwise fate) (released bool) {
	state.Lock()
	defer state.Unlock()
	a := state.byID[id]
	if a == nil {
		return true
	}
	var deadline time.Time // One that was waited for already is not waited for again.
	if a.fate < forgotten {
		a.fate, deadline = forgotten, time.Now().Add(patience)
	}
	for len(a.loans) > 0 && time.Now().Before(deadline) {
		rouse()
		state.Unlock()
		time.Sleep(hurried / 2)
		state.Lock()
	}
	if a.fate == doomed || len(a.loans) > 0 {
		a.fate = max(a.fate, otherwise)
		return false
	}
	a.drop()
	return true
}

// drop ends a registration, and spares one that has taken its place while the lock was free.
func (a *allocation) drop() {
	if state.byID[a.ID] == a {
		delete(state.byID, a.ID)
	}
}

// Mapped returns the bytes of this process's allocations that peers map or have been asked to.
func Mapped() (bytes uint64) {
	state.Lock()
	defer state.Unlock()
	for _, a := range state.active {
		bytes += a.Size
	}
	return bytes
}
