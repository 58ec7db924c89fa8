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
	return e.Context.Launch(e.kernel, blocks, threads, stream, unsafe.Pointer(l), e.overlaps)
}

func (e *Engine) post(l *abi.Launch, stream cuda.Stream) error {
	if l.Op.Flags&abi.FlagCaptured != 0 {
		if err := e.launch(l, abi.RoleSettle, 1, narrowThreads, stream); err != nil {
			return err
		}
	}
	return e.launch(l, abi.RolePost, int(blocksToPost(&l.Op)), threadsToPost(&l.Op), stream)
}

func (e *Engine) launchDaemon(blocks int) error {
	b := abi.Batch{Scheduler: uint64(e.scheduler), Mailbox: uint64(e.mailboxAt), Role: abi.RoleDaemon}
	return e.Context.Launch(e.batchKernel, blocks, abi.Threads, e.daemon, unsafe.Pointer(&b), false)
}

// launchBatch starts operations side by side, or waits for them all.
func (e *Engine) launchBatch(b *abi.Batch, role uint32, stream cuda.Stream) error {
	b.Scheduler, b.Mailbox, b.Role = uint64(e.scheduler), uint64(e.mailboxAt), role
	var blocks uint32
	var threads int
	for i := range b.Count {
		if op := &b.Ops[i]; role == abi.RolePost {
			blocks, threads = blocks+blocksToPost(op), max(threads, threadsToPost(op))
		} else {
			blocks, threads = blocks+op.Lanes, max(threads, threadsFor(op))
		}
		b.Ends[i] = blocks
	}
	if role == abi.RoleAwait {
		blocks, threads = 1, abi.Threads
	}
	return e.Context.Launch(e.batchKernel, int(blocks), threads, stream, unsafe.Pointer(b), e.overlaps)
}

func isEager(op *abi.Op) bool { return op.First.Program != 0 && op.Flags&abi.FlagDirect == 0 }

// blocksToPost lets every lane push. Other passes are left to a later kernel.
func blocksToPost(op *abi.Op) uint32 {
	if !isEager(op) {
		return 1
	}
	return op.Lanes
}

func threadsToPost(op *abi.Op) int {
	if !isEager(op) {
		return narrowThreads
	}
	return threadsFor(op)
}

// threadsFor gives a small operation no more warps than it has rows for, since idle ones
// still take issue slots.
func threadsFor(op *abi.Op) int {
	if !isEager(op) {
		return abi.Threads
	}
	rows := int(op.First.Chunk/plan.Row) * int(max(1, op.Route.Seats-1))
	return min(max(narrowThreads, 32*rows), abi.Threads)
}

// launchBlocking holds a stream until the operation has ended. Behind a gate, a
// large operation waits on one block and then runs on all.
func (e *Engine) launchBlocking(l *abi.Launch, gate, role, volume uint64, stream cuda.Stream) error {
	if volume >= gateVolume && l.Op.Lanes > 1 {
		if err := e.launch(l, gate, 1, narrowThreads, stream); err != nil {
			return err
		}
	}
	return e.launch(l, role, int(l.Op.Lanes), threadsFor(&l.Op), stream)
}
