package gpu

import (
	"unsafe"

	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/plan"
)

// narrowThreads is the block size of a launch that mostly polls. Many such blocks fit on one SM.
const narrowThreads = 128

func (e *Engine) launch(l *abi.Launch, role uint64, blocks, threads int, stream cuda.Stream) error {
	l.Scheduler, l.Mailbox, l.Role = uint64(e.scheduler), uint64(e.mailboxAt), role
	return e.Context.Launch(e.kernel, blocks, threads, stream, unsafe.Pointer(l), e.overlaps && role != abi.RoleDaemon)
}

func (e *Engine) post(l *abi.Launch, stream cuda.Stream) error {
	if l.Op.Flags&abi.FlagCaptured != 0 {
		if err := e.launch(l, abi.RoleSettle, 1, narrowThreads, stream); err != nil {
			return err
		}
	}
	if l.Op.Eager.Program == 0 {
		return e.launch(l, abi.RolePost, 1, narrowThreads, stream)
	}
	return e.launch(l, abi.RolePost, 1, threadsFor(&l.Op), stream)
}

// threadsFor gives a small operation no more warps than it has rows for, since idle ones
// still take issue slots.
func threadsFor(op *abi.Op) int {
	if op.Eager.Program == 0 {
		return abi.Threads
	}
	rows := int(op.Eager.Chunk/plan.Row) * int(max(1, op.Route.Seats-1))
	return min(max(narrowThreads, 32*rows), abi.Threads)
}

// launchBlocking holds a stream until the operation has ended. Behind a gate, a
// large operation waits on one block and then runs on all.
func (e *Engine) launchBlocking(l *abi.Launch, gate, role, volume uint64, stream cuda.Stream) error {
	if volume >= gateVolume {
		if err := e.launch(l, gate, 1, narrowThreads, stream); err != nil {
			return err
		}
	}
	return e.launch(l, role, int(l.Op.Lanes), threadsFor(&l.Op), stream)
}
